//! The supervisor's own side.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pacegate_core::run::Ending;
use pacegate_host::JobUser;
use rustix::process::{Pid, Signal, WaitOptions, getpid, set_child_subreaper, setsid, wait};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{Order, Report, log, process_table};

/// How long a tree has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);

enum Event {
    Ended(Ending),
    NoChildrenLeft,
}

/// The whole life of a supervisor process.
pub fn supervise() -> Result<()> {
    // A session of its own keeps it clear of signals sent to its starter's process group.
    setsid()?;
    // Its name in `top`, which `pkill pacegate` does not match.
    std::fs::write("/proc/self/comm", "pace-supervisor").ok();
    set_child_subreaper(Some(getpid()))?;
    let mut socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut from_starter = BufReader::new(socket.try_clone()?);
    let mut line = String::new();
    from_starter.read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;

    let (events, inbox) = mpsc::channel();
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    end_after(events.clone(), Ending::Interrupted, move || signals.forever().next());
    end_after(events.clone(), Ending::Stopped, move || io::copy(&mut from_starter, &mut io::sink()));

    let report = run(&order, events, &inbox).unwrap_or_else(|error| Report {
        ending: Ending::NotStarted { reason: format!("{error:#}") },
        lived_seconds: None,
    });
    // The starter may be dead, which is no fault of ours.
    writeln!(socket, "{}", serde_json::to_string(&report)?).ok();
    Ok(())
}

fn end_after<T>(events: Sender<Event>, ending: Ending, block: impl FnOnce() -> T + Send + 'static) {
    thread::spawn(move || {
        block();
        events.send(Event::Ended(ending)).ok();
    });
}

fn run(order: &Order, events: Sender<Event>, inbox: &Receiver<Event>) -> Result<Report> {
    let log_file = std::fs::File::options().create(true).append(true).open(&order.log)?;
    let (output, output_writer) = order.user.pipe()?;
    let started = Instant::now();
    let child = spawn(order, output_writer)?;
    let masked = order.masked.clone();
    let (logged, logging) = mpsc::channel();
    thread::spawn(move || logged.send(log::copy(BufReader::new(output), log_file, &masked)));
    thread::spawn(move || reap(child, &events));

    let seconds = order.timeout_seconds.unwrap_or(f64::from(u32::MAX));
    let ending = match inbox.recv_timeout(Duration::from_secs_f64(seconds)) {
        Ok(Event::Ended(ending)) => ending,
        _ => Ending::TimedOut { seconds },
    };
    let lived_seconds = Some(started.elapsed().as_secs_f64());
    end_tree(inbox, &order.user);
    // Bounded, since the pipe may have been handed to a process outside the tree.
    logging.recv_timeout(Duration::from_secs(5)).ok();
    Ok(Report { ending, lived_seconds })
}

fn spawn(order: &Order, output: io::PipeWriter) -> Result<Pid> {
    let (program, arguments) = order.command.split_first().context("the command is empty")?;
    anyhow::ensure!(
        order.user.act(|| order.cwd.is_dir()),
        "the folder {} does not exist",
        order.cwd.display()
    );
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(&order.cwd)
        .envs(&order.env)
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .process_group(0);
    let child = order.user.spawn(&mut command).with_context(|| format!("`{program}`"))?;
    Ok(Pid::from_child(&child))
}

/// Collects the child and every orphan that it leaves, until none is left.
fn reap(child: Pid, events: &Sender<Event>) {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child => {
                let ending = match status.terminating_signal() {
                    Some(signal) => Ending::Signalled { signal },
                    None => Ending::Exited { code: status.exit_status().unwrap_or(-1) },
                };
                events.send(Event::Ended(ending)).ok();
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(_) => break,
        }
    }
    events.send(Event::NoChildrenLeft).ok();
}

/// Returns only when the kernel says that there are no children, however long that takes.
fn end_tree(inbox: &Receiver<Event>, user: &JobUser) {
    let mut signal = Signal::TERM;
    let mut patience = Duration::from_millis(5);
    loop {
        match inbox.recv_timeout(patience) {
            Ok(Event::Ended(_)) => {}
            Ok(Event::NoChildrenLeft) | Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                user.act(|| process_table::signal_descendants(signal));
                patience = if signal == Signal::TERM { GRACE } else { GRACE / 20 };
                signal = Signal::KILL;
            }
        }
    }
}
