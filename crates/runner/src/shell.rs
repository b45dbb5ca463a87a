//! Runs one job's commands under the lock, until they end or the job is cancelled.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use pacegate_core::run::Ending;

use crate::MachineLock;
use crate::supervisor::{Order, Report, Supervised};

const POLL: Duration = Duration::from_millis(250);

/// A switch that another thread or a signal handler can throw.
#[derive(Debug, Clone, Default)]
pub struct Cancel(pub Arc<AtomicBool>);

/// The error of work that stopped through no fault of the commit.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Halt {
    #[error("cancelled")]
    Cancelled,
    #[error("interrupted by the host")]
    Interrupted,
}

pub(crate) struct Shell<'a> {
    pub lock: &'a MachineLock,
    pub cancel: &'a Cancel,
    pub masked: Vec<String>,
}

impl Shell<'_> {
    /// Stops the command early once `is_done` says so.
    pub(crate) fn run(&self, order: Order, mut is_done: impl FnMut() -> bool) -> Result<Report> {
        let mut process = Supervised::start(Order { masked: self.masked.clone(), ..order }, Some(self.lock))?;
        loop {
            let Ok(waited) = process.wait(POLL) else {
                // The supervisor was killed, and has left its tree behind.
                self.lock.kill_strays()?;
                return Ok(Report { ending: Ending::Interrupted, lived_seconds: None });
            };
            if let Some(mut report) = waited {
                if report.ending == Ending::Stopped && self.cancel.check().is_err() {
                    report.ending = Ending::Cancelled;
                }
                return Ok(report);
            }
            if self.cancel.check().is_err() || is_done() {
                process.stop();
            }
        }
    }

    /// Runs a command that has to succeed. `name` starts the error's sentence.
    pub(crate) fn require(&self, name: &str, order: Order) -> Result<()> {
        self.cancel.check()?;
        let report = self.run(order, || false)?;
        self.cancel.check()?;
        anyhow::ensure!(!report.ending.is_hosts_fault(), Halt::Interrupted);
        report.ending.problem().map_or(Ok(()), |problem| Err(anyhow::anyhow!("{name} {problem}")))
    }
}

/// The named variables of our own environment, where they are set.
pub(crate) fn inherited(names: &[&str]) -> BTreeMap<String, String> {
    names.iter().filter_map(|&name| Some((name.to_owned(), std::env::var(name).ok()?))).collect()
}

impl Cancel {
    pub fn trigger(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn check(&self) -> Result<(), Halt> {
        if self.0.load(Ordering::SeqCst) { Err(Halt::Cancelled) } else { Ok(()) }
    }
}
