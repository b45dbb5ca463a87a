//! Finds and ends the processes of a job.

use std::collections::HashMap;
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Process, Processes};

pub fn signal_descendants(signal: Signal) {
    for process in descendants(std::process::id()) {
        send(signal, &process);
    }
}

/// Parents come before their children.
pub fn descendants(root: u32) -> Vec<Process> {
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    for process in Processes::below("/").all() {
        children.entry(process.parent).or_default().push(process);
    }
    let (mut found, mut pending) = (Vec::new(), children.remove(&(root as i32)).unwrap_or_default());
    while let Some(process) = pending.pop() {
        pending.extend(children.remove(&process.pid).unwrap_or_default());
        found.push(process);
    }
    found
}

/// Our number for the process below `root` that knows itself as `own_pid`, as it does in a pid namespace.
pub fn host_pid(root: u32, own_pid: u32) -> Option<u32> {
    descendants(root).iter().map(|process| process.pid as u32).find(|&pid| own_id(pid, pid) == Some(own_pid))
}

/// The number by which a thread knows itself, which in a pid namespace is not ours for it. Nothing if it has gone.
pub fn own_id(pid: u32, tid: u32) -> Option<u32> {
    let status =
        String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/task/{tid}/status")).ok()?).into_owned();
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
    ids.map_or(Some(tid), |ids| ids.split_whitespace().last()?.parse().ok())
}

pub fn exists(pid: u32) -> bool {
    fs::exists(format!("/proc/{pid}")).unwrap_or(false)
}

/// Kills every process that was started with `NAME=value`, and waits until they are gone.
pub fn kill_all_with(variable: &str) -> io::Result<()> {
    let is_stray = |process: &Process| {
        let environment = fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
        process.pid as u32 != std::process::id()
            && environment.split(|&byte| byte == 0).any(|entry| entry == variable.as_bytes())
    };
    for _ in 0..200 {
        let strays = Processes::below("/").all().into_iter().filter(is_stray);
        // We may be able to see a job user's processes and not to signal them. That user's rights end those.
        if strays.filter(|stray| send(Signal::KILL, stray)).count() == 0 {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Err(io::Error::other("processes of an earlier job are still running and cannot be killed"))
}

fn send(signal: Signal, process: &Process) -> bool {
    Pid::from_raw(process.pid).is_some_and(|pid| kill_process(pid, signal).is_ok())
}
