//! The supervisor's own side.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use pacegate_host::{JobUser, monotonic_ns};
use pacegate_plan::run::Ending;
use pacegate_processes::tree::signal_descendants;
use pacegate_processes::{Processes, Progress, REMOTE_SILENCE, Resident, Work};
use rustix::process::{Signal, getpid, set_child_subreaper, setsid};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::terminal::{self, Lookout};
use super::{Message, log};
use crate::linux::tree::{self, Tree};
use crate::order::{Order, Report};

/// How long a tree has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
const PROGRESS_CHECKS: Duration = Duration::from_secs(2);

enum Event {
    Ended(Ending),
    NoChildrenLeft,
}

/// The way to our starter, which several threads share.
#[derive(Clone)]
struct Starter(Arc<Mutex<UnixStream>>);

impl Starter {
    fn tell(&self, message: Message) {
        if let (Ok(mut socket), Ok(line)) = (self.0.lock(), serde_json::to_string(&message)) {
            // The starter may be dead, which is no fault of ours.
            socket.write_all((line + "\n").as_bytes()).ok();
        }
    }
}

/// The whole life of a supervisor process.
pub fn supervise() -> Result<()> {
    // A session of its own keeps it clear of signals sent to its starter's process group.
    setsid()?;
    // Its name in `top`, which `pkill pacegate` does not match.
    std::fs::write("/proc/self/comm", "pace-supervisor").ok();
    set_child_subreaper(Some(getpid()))?;
    let socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut from_starter = BufReader::new(socket.try_clone()?);
    let mut line = String::new();
    from_starter.read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;

    let (events, inbox) = mpsc::channel();
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    end_after(events.clone(), Ending::Interrupted, move || signals.forever().next());
    end_after(events.clone(), Ending::Stopped, move || io::copy(&mut from_starter, &mut io::sink()));

    let starter = Starter(Arc::new(Mutex::new(socket)));
    let report = run(&order, &starter, events, &inbox).unwrap_or_else(|error| Report {
        ending: Ending::NotStarted { reason: format!("{error:#}") },
        lived_seconds: None,
    });
    starter.tell(Message::Report(report));
    Ok(())
}

fn end_after<T>(events: Sender<Event>, ending: Ending, block: impl FnOnce() -> T + Send + 'static) {
    thread::spawn(move || {
        block();
        events.send(Event::Ended(ending)).ok();
    });
}

fn run(order: &Order, starter: &Starter, events: Sender<Event>, inbox: &Receiver<Event>) -> Result<Report> {
    let log_file = std::fs::File::options().create(true).append(true).open(&order.log)?;
    let is_stopped = Arc::new(AtomicBool::new(false));
    let mut lookout =
        (!order.watched.is_empty()).then(|| Lookout::new(order.watched.clone(), is_stopped.clone()));
    let (output, output_writer): (Box<dyn Read + Send>, OwnedFd) = if lookout.is_some() {
        let (ours, theirs) = terminal::open(&order.user).context("cannot open a terminal for its output")?;
        (Box::new(ours), theirs)
    } else {
        order.user.pipe().map(|(ours, theirs)| (Box::new(ours) as _, theirs.into()))?
    };
    let Order { command, cwd, env, user, .. } = order;
    let tree = match &order.sandbox {
        Some(sandbox) => sandbox.start(command, cwd, env, output_writer, user)?,
        None => {
            let started_ns = monotonic_ns();
            let command = tree::spawn(command, cwd, env, output_writer, user)?;
            Tree { root: std::process::id(), command, started_ns, endings: Box::new(tree::reaped()) }
        }
    };
    let started = Instant::now();
    starter.tell(Message::Started { root: tree.root, at_ns: tree.started_ns });
    let (masked, told) = (order.masked.clone(), starter.clone());
    let (logged, logging) = mpsc::channel();
    thread::spawn(move || {
        let read = |line: &str| lookout.iter_mut().for_each(|it| it.read(line, |seen| told.tell(seen)));
        let copied = log::copy(BufReader::new(output), log_file, &masked, read);
        lookout.iter().for_each(|lookout| told.tell(lookout.last_lines()));
        logged.send(copied)
    });
    let told = order.may_leave_first.then(|| starter.clone());
    thread::spawn(move || follow(tree, told.as_ref(), &events));

    let ending = wait_for_ending(order, inbox);
    let lived_seconds = Some(started.elapsed().as_secs_f64());
    is_stopped.store(matches!(ending, Ending::Stopped | Ending::TimedOut { .. }), Ordering::Relaxed);
    end_tree(inbox, &order.user);
    largest_mib().inspect(|&mib| starter.tell(Message::Largest { mib }));
    // Bounded, since the pipe may have been handed to a process outside the tree.
    logging.recv_timeout(Duration::from_secs(5)).ok();
    Ok(Report { ending, lived_seconds })
}

/// The peak of the largest process that has been reaped below us. Nothing, if that may be a sandbox's init, or
/// a child that was still a copy of us.
fn largest_mib() -> Option<f64> {
    let ours = Resident::of(&Processes::below("/"), getpid().as_raw_pid())?;
    let mib = getrusage(UsageWho::RUSAGE_CHILDREN).ok()?.max_rss() as f64 / 1024.0;
    (mib > 1.5 * ours.peak_mib).then_some(mib)
}

fn wait_for_ending(order: &Order, inbox: &Receiver<Event>) -> Ending {
    let seconds = order.timeout_seconds.unwrap_or(f64::from(u32::MAX));
    let (deadline, mut progress) = (Instant::now() + Duration::from_secs_f64(seconds), Progress::begin());
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        match inbox.recv_timeout(if order.must_progress { left.min(PROGRESS_CHECKS) } else { left }) {
            Ok(Event::Ended(ending)) => return ending,
            Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {}
            _ => return Ending::TimedOut { seconds },
        }
        if progress.has_stalled(Work::of_our_descendants()) {
            return Ending::TimedOut { seconds: REMOTE_SILENCE.as_secs_f64() };
        }
    }
}

/// Waits until nothing of the tree is left. With a `starter` to tell of each process, a command that
/// succeeds has not ended until they all have.
fn follow(tree: Tree, starter: Option<&Starter>, events: &Sender<Event>) {
    // This stands only if a sandbox's init is killed before it can tell of the command.
    let mut held_back = Some(Ending::Interrupted);
    for (pid, ending) in tree.endings {
        if let Some(starter) = starter {
            starter.tell(Message::Reaped { pid, ending: ending.clone() });
        }
        if pid == tree.command && starter.is_some() && ending.problem().is_none() {
            held_back = Some(ending);
        } else if pid == tree.command {
            held_back = None;
            events.send(Event::Ended(ending)).ok();
        }
    }
    if let Some(ending) = held_back {
        events.send(Event::Ended(ending)).ok();
    }
    tree::reaped().for_each(drop);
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
                user.act(|| signal_descendants(signal));
                patience = if signal == Signal::TERM { GRACE } else { GRACE / 20 };
                signal = Signal::KILL;
            }
        }
    }
}
