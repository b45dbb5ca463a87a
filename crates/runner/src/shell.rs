//! Runs one job's commands under the lock, until they end or the job is cancelled.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::Timeline;
use pacegate_host::{JobUser, Machine, Watch, free_mib};
use pacegate_plan::run::Ending;

use crate::linux::Supervised;
use crate::order::{Order, Report};
use crate::{Cancel, Halt, MachineLock, Sandbox};

const POLL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Shell<'a> {
    pub lock: &'a MachineLock,
    pub cancel: &'a Cancel,
    pub masked: Vec<String>,
    pub user: &'a JobUser,
    pub sandbox: Option<Sandbox>,
    /// A command is stopped when the disk of one of these folders has less free, in MiB.
    pub reserves: Vec<(PathBuf, f64)>,
}

impl<'a> Shell<'a> {
    /// For a person's own commands, which nothing masks, confines or stops.
    pub fn new(lock: &'a MachineLock, cancel: &'a Cancel, user: &'a JobUser) -> Self {
        Self { lock, cancel, masked: Vec::new(), user, sandbox: None, reserves: Vec::new() }
    }

    pub(crate) fn start(&self, order: Order) -> Result<Supervised> {
        Ok(self.start_after(order, |_| ())?.0)
    }

    /// `prepare` is given the supervisor's pid, before the command starts.
    pub(crate) fn start_after<T>(
        &self,
        mut order: Order,
        prepare: impl FnOnce(u32) -> T,
    ) -> Result<(Supervised, T)> {
        order.sandbox = self.sandbox.clone().map(|sandbox| sandbox.with(std::mem::take(&mut order.opened)));
        order.masked.extend(self.masked.clone());
        order.user = self.user.clone();
        Supervised::start_after(order, Some(self.lock), prepare)
    }

    /// `attend` says how long it can wait for its next call, or that the command has done its work.
    pub(crate) fn wait(
        &self,
        process: &mut Supervised,
        mut attend: impl FnMut(&Supervised) -> Option<Duration>,
    ) -> Result<Report> {
        let (mut patience, mut is_disk_full) = (Some(POLL), false);
        loop {
            is_disk_full |=
                self.reserves.iter().any(|(folder, mib)| free_mib(folder).is_ok_and(|free| free < *mib));
            patience = patience.filter(|_| !is_disk_full);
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
                } else if is_disk_full {
                    report.ending = Ending::DiskFull;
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
            report.ending != Ending::DiskFull,
            Halt::Interrupted(format!("{name} was stopped, since the disk is full"))
        );
        anyhow::ensure!(
            !report.ending.is_hosts_fault(),
            Halt::Interrupted(format!("{name} lost its supervisor"))
        );
        report.ending.problem().map_or(Ok(()), |problem| Err(anyhow::anyhow!("{name} {problem}")))
    }

    /// Runs a game that records itself and plays for its last `seconds`, with the host watched.
    pub fn watch(
        &self,
        order: Order,
        machine: &Machine,
        rules: &Rules,
        seconds: f64,
    ) -> Result<(Ending, Timeline)> {
        let mut watch = Watch::start(machine, rules);
        let mut process = self.start(order)?;
        watch.follow(process.pid());
        watch.expect_play(seconds);
        let report = self.wait(&mut process, |_| Some(watch.tick()))?;
        Ok((report.ending, watch.finish(seconds)))
    }

    /// Whether the shell's commands could read this file themselves, were it not for its mode.
    pub(crate) fn can_read(&self, path: &Path) -> bool {
        self.sandbox.as_ref().is_none_or(|sandbox| sandbox.can_read(path))
    }
}
