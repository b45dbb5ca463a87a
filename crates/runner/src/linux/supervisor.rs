//! Every build step and game runs below a supervisor: a process of our own that adopts orphans, keeps
//! the deadline and the lock, and ends the whole tree when its work ends or its starter dies.
//!
//! Its standard input is the lock file, and its standard output a socket. It reads one `Order` from the
//! socket, treats the socket's end as "stop", and answers with `Message`s, of which the `Report` is the last.

mod log;
mod process;
mod terminal;

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pacegate_host::capabilities;
use pacegate_plan::run::Ending;
pub use process::supervise;
use serde::{Deserialize, Serialize};

use super::tree::own_program;
use crate::MachineLock;
use crate::order::{Order, Report};

/// The hidden subcommand under which the `pacegate` binary calls [`supervise`].
pub const SUPERVISE_COMMAND: &str = "supervise";

#[derive(Serialize, Deserialize)]
enum Message {
    Started { root: u32, at_ns: u64 },
    Printed { text: String, at_ns: u64 },
    Reaped { pid: u32, ending: Ending },
    LastLines(Vec<String>),
    Largest { mib: f64 },
    Report(Report),
}

/// What the supervisor has told of the command so far.
#[derive(Debug, Default)]
pub(crate) struct News {
    /// The process of ours that the command's whole tree lies below, once it has started.
    pub root: Option<u32>,
    pub started_ns: Option<u64>,
    /// The peak resident memory of the largest process in the tree, once they have all ended.
    pub largest_mib: Option<f64>,
    pub log_times: BTreeMap<String, Vec<u64>>,
    /// With `may_leave_first`, of the command and of the orphans that it left, by the pids that they knew.
    pub endings: BTreeMap<u32, Ending>,
    /// With `watched`, once the command has ended.
    pub last_lines: Vec<String>,
}

/// Dropping it ends the process tree.
#[derive(Debug)]
pub(crate) struct Supervised {
    supervisor: Child,
    socket: BufReader<UnixStream>,
    answer: Vec<u8>,
    pub news: News,
}

impl Supervised {
    pub(crate) fn start(order: Order, lock: Option<&MachineLock>) -> Result<Self> {
        Ok(Self::start_after(order, lock, |_| ())?.0)
    }

    /// `prepare` is given the supervisor's pid, before that has started anything.
    pub(crate) fn start_after<T>(
        mut order: Order,
        lock: Option<&MachineLock>,
        prepare: impl FnOnce(u32) -> T,
    ) -> Result<(Self, T)> {
        order.env.extend(lock.map(MachineLock::mark));
        let (mut ours, theirs) = UnixStream::pair()?;
        let mut command = own_program(SUPERVISE_COMMAND);
        command
            .stdin(lock.map(MachineLock::share).transpose()?.map_or(Stdio::null(), Stdio::from))
            .stdout(OwnedFd::from(theirs));
        let supervisor =
            if order.user.is_another() { capabilities::pass_on(|| command.spawn()) } else { command.spawn() };
        // It holds the other end of the socket, whose closing tells us of the supervisor's death.
        drop(command);
        let supervisor = supervisor.context("cannot start a supervisor")?;
        let prepared = prepare(supervisor.id());
        writeln!(ours, "{}", serde_json::to_string(&order)?)?;
        Ok((
            Self { supervisor, socket: BufReader::new(ours), answer: Vec::new(), news: News::default() },
            prepared,
        ))
    }

    /// The report, if the whole tree is gone within `patience`.
    pub(crate) fn wait(&mut self, patience: Duration) -> Result<Option<Report>> {
        let deadline = Instant::now() + patience;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(None);
            }
            self.socket.get_ref().set_read_timeout(Some(left))?;
            match self.socket.read_until(b'\n', &mut self.answer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                read => read?,
            };
            match serde_json::from_slice(&std::mem::take(&mut self.answer)).context("the supervisor died")? {
                Message::Started { root, at_ns } => {
                    (self.news.root, self.news.started_ns) = (Some(root), Some(at_ns))
                }
                Message::Printed { text, at_ns } => self.news.log_times.entry(text).or_default().push(at_ns),
                Message::Reaped { pid, ending } => drop(self.news.endings.insert(pid, ending)),
                Message::LastLines(lines) => self.news.last_lines = lines,
                Message::Largest { mib } => self.news.largest_mib = Some(mib),
                Message::Report(report) => return Ok(Some(report)),
            }
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.supervisor.id()
    }

    pub(crate) fn stop(&self) {
        // This fails only if the supervisor has already gone.
        self.socket.get_ref().shutdown(Shutdown::Write).ok();
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        // Or it could wait for ever to tell us something.
        self.socket.get_ref().shutdown(Shutdown::Both).ok();
        self.supervisor.wait().ok();
    }
}
