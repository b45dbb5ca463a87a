//! Finds processes in `/proc`. One that exits during a scan is simply not found.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use anyhow::{Result, bail};
use rustix::process::{Pid, Signal, getpid, kill_process};

pub(super) fn signal_descendants(signal: Signal) {
    for pid in descendants(getpid()) {
        kill_process(pid, signal).ok();
    }
}

/// Parents come before their children.
pub(crate) fn descendants(root: Pid) -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for (pid, parent) in pids().filter_map(|pid| Some((pid, parent_of(pid)?))) {
        children.entry(parent).or_default().push(pid);
    }
    let (mut found, mut pending) = (Vec::new(), children.remove(&root).unwrap_or_default());
    while let Some(pid) = pending.pop() {
        found.push(pid);
        pending.extend(children.remove(&pid).unwrap_or_default());
    }
    found
}

/// Our number for the process below `root` that knows itself as `own_pid`, as it does in a pid namespace.
pub(crate) fn host_pid(root: u32, own_pid: u32) -> Option<u32> {
    let innermost = |pid: u32| {
        let status = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/status")).ok()?).into_owned();
        let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        pids.map_or(Some(pid), |pids| pids.split_whitespace().last()?.parse().ok())
    };
    let mut tree = descendants(Pid::from_raw(root as i32)?).into_iter().map(|pid| pid.as_raw_pid() as u32);
    tree.find(|&pid| innermost(pid) == Some(own_pid))
}

pub(crate) fn exists(pid: u32) -> bool {
    fs::exists(format!("/proc/{pid}")).unwrap_or(false)
}

/// Kills every process that was started with `NAME=value`, and waits until they are gone.
pub(crate) fn kill_all_with(variable: &str) -> Result<()> {
    let has_variable = |pid: &Pid| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == variable.as_bytes())
    };
    for _ in 0..200 {
        let strays = pids().filter(|&pid| pid != getpid()).filter(has_variable);
        // We may be able to see a job user's processes and not to signal them. That user's rights end those.
        let strays: Vec<Pid> = strays.filter(|&pid| kill_process(pid, Signal::KILL).is_ok()).collect();
        if strays.is_empty() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    bail!("processes of an earlier job are still running and cannot be killed")
}

fn pids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes in brackets and may hold anything; the state and the parent follow it.
    let stat = String::from_utf8_lossy(&stat);
    Pid::from_raw(stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?)
}
