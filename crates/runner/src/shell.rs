//! Runs one job's commands under the lock, until they end or the job is cancelled.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use pacegate_core::run::Ending;
use pacegate_host::JobUser;

use crate::MachineLock;
use crate::supervisor::{Order, Report, Supervised};

pub(crate) const POLL: Duration = Duration::from_millis(250);

/// A switch that another thread or a signal handler can throw.
#[derive(Debug, Clone, Default)]
pub struct Cancel(pub Arc<AtomicBool>);

/// The error of work that stopped through no fault of the commit.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Halt {
    #[error("cancelled")]
    Cancelled,
    /// The host broke down, changed or no longer qualifies.
    #[error("{0}")]
    Interrupted(String),
    /// The host would not stay quiet.
    #[error("the host stayed disturbed: {0}")]
    Disturbed(String),
}

pub(crate) struct Shell<'a> {
    pub lock: &'a MachineLock,
    pub cancel: &'a Cancel,
    pub masked: Vec<String>,
    pub user: &'a JobUser,
}

impl Shell<'_> {
    pub(crate) fn start(&self, mut order: Order) -> Result<Supervised> {
        order.masked.extend(self.masked.clone());
        order.user = self.user.clone();
        Supervised::start(order, Some(self.lock))
    }

    /// `attend` says how long it can wait for its next call, or that the command has done its work.
    pub(crate) fn wait(
        &self,
        process: &mut Supervised,
        mut attend: impl FnMut(&Supervised) -> Option<Duration>,
    ) -> Result<Report> {
        let mut patience = Some(POLL);
        loop {
            patience = patience.and_then(|_| attend(process)).filter(|_| self.cancel.check().is_ok());
            if patience.is_none() {
                process.stop();
            }
            let Ok(waited) = process.wait(patience.unwrap_or(POLL)) else {
                // The supervisor was killed, and has left its tree behind.
                self.lock.kill_strays(self.user)?;
                return Ok(Report { ending: Ending::Interrupted, lived_seconds: None });
            };
            if let Some(mut report) = waited {
                if report.ending == Ending::Stopped && self.cancel.check().is_err() {
                    report.ending = Ending::Cancelled;
                }
                return Ok(report);
            }
        }
    }

    /// Runs a command that has to succeed. `name` starts the error's sentence.
    pub(crate) fn require(&self, name: &str, order: Order) -> Result<()> {
        self.cancel.check()?;
        let report = self.wait(&mut self.start(order)?, |_| Some(POLL))?;
        self.cancel.check()?;
        anyhow::ensure!(
            !report.ending.is_hosts_fault(),
            Halt::Interrupted(format!("{name} lost its supervisor"))
        );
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
