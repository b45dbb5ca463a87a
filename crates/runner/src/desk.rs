//! Records one program as its user would start it: in their folder, with their home and environment.

use std::path::Path;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use pacegate_hardware::profile::Qualification;
use pacegate_host::Machine;
use pacegate_plan::plan::{PlannedScenario, Slot};
use pacegate_plan::run::RunRecord;
use pacegate_symbols::Search;

use crate::launch::Launch;
use crate::linux::{Account, Closing, Effort, Sampler};
use crate::order::{Order, own_environment};
use crate::recording::{Drawer, Recording};
use crate::shell::Shell;
use crate::{Cancel, MachineLock, screenshots};

#[derive(Clone)]
pub struct DeskRecording<'a> {
    /// Its command is taken as it is, with no placeholders.
    pub scenario: &'a PlannedScenario,
    pub machine: &'a Machine,
    pub host: &'a Qualification,
    pub capture: &'a Path,
    pub log: &'a Path,
    /// The folder for screenshots, and the name by which the record lists it.
    pub screenshots: (&'a Path, &'a str),
    /// The same for the file of its stacks.
    pub stacks: (&'a Path, &'a str),
    pub symbols: Search,
    pub effort: Effort,
}

impl DeskRecording<'_> {
    /// Cancelling is a good way to end it. `show` is called several times a second once there are frames.
    ///
    /// If a run that fails could not be sampled, `may_launch_again` is asked whether to do that in another launch.
    pub fn run(
        &self,
        lock: &MachineLock,
        cancel: &Cancel,
        show: impl FnMut(&Drawer),
        may_launch_again: impl FnOnce() -> bool,
    ) -> Result<RunRecord> {
        let (mut record, account) = self.launch(lock, cancel, show)?;
        if account.has_missed && cancel.check().is_ok() && may_launch_again() {
            // The recording stands without them.
            self.sample_again(lock, cancel, &mut record).ok();
        }
        Ok(record)
    }

    fn sample_again(&self, lock: &MachineLock, cancel: &Cancel, judged: &mut RunRecord) -> Result<()> {
        let folder =
            tempfile::TempDir::with_prefix_in("again-", self.capture.parent().unwrap_or(self.capture))?;
        let [capture, log, screenshots, stacks] =
            ["trace", "log", "screenshots", "stacks"].map(|name| folder.path().join(name));
        let again = DeskRecording {
            capture: &capture,
            log: &log,
            screenshots: (&screenshots, ""),
            stacks: (&stacks, ""),
            effort: Effort::OtherLaunch,
            ..self.clone()
        };
        let (other, account) = again.launch(lock, cancel, |_| {})?;
        if account.improves_on(judged) {
            std::fs::rename(&stacks, self.stacks.0)?;
            judged.take_stacks_of(other, self.stacks.1.to_owned());
        }
        Ok(())
    }

    fn launch(
        &self,
        lock: &MachineLock,
        cancel: &Cancel,
        show: impl FnMut(&Drawer),
    ) -> Result<(RunRecord, Account)> {
        let (scenario, user) = (self.scenario, &self.machine.user);
        let mut order = Order {
            command: scenario.command.words().to_vec(),
            cwd: std::env::current_dir()?,
            env: own_environment().into_iter().chain(self.machine.session.env.clone()).collect(),
            log: self.log.to_owned(),
            watched: scenario.watched_texts(),
            ..Order::default()
        };
        // With no set length, a person may pause the game, or leave it for another window.
        let is_patient = scenario.end.is_some();
        let recording = Recording::set_up(scenario, is_patient, self.capture.to_owned(), user, &mut order)?;
        let budget = scenario.budgets.first().context("the scenario has no budget")?;
        let mut record = RunRecord::begun(Slot {
            scenario: scenario.name.clone(),
            preset: budget.name.clone(),
            repeat: 1,
        });
        let shell = Shell::new(lock, cancel, user);
        let start_sampler = &|supervisor| Some(Sampler::start(scenario, supervisor, user, self.effort));
        let launch = Launch {
            shell: &shell,
            machine: self.machine,
            host: self.host,
            playing_seconds: 0.0,
            start_sampler,
        };
        let camera = screenshots::for_judged_launch(scenario, self.machine);
        let (album, sampler) =
            launch.play(order, recording.map(Recording::ended_by_hand), camera, &mut record, show)?;
        album.keep(self.screenshots.0, self.screenshots.1, &mut record);
        // Nobody qualified this machine with one device, so only a fall to software counts.
        record.observed.host_gpu.iter_mut().for_each(|gpu| gpu.is_exact = false);
        let mut account = Account::default();
        if let Some(sampler) = sampler.filter(|_| self.capture.exists()) {
            let closing = Closing {
                record: record.clone(),
                // Its warm-up is chosen later, by its length.
                scenario: PlannedScenario { seconds: 0.0, warmup_seconds: 0.0, ..scenario.clone() },
                budget: budget.clone(),
                capture: self.capture.to_owned(),
                stacks: self.stacks.0.to_owned(),
                source_root: std::env::current_dir()?,
                symbols: self.symbols.clone(),
                secrets: Default::default(),
                profile: self.host.profile,
                is_compared: false,
            };
            // Ctrl-C may be what ended the recording. A second one ends the wait for symbols.
            let was_cancelled = cancel.0.swap(false, Ordering::SeqCst);
            account = sampler.finish(&closing, cancel, &mut record, self.stacks.1.to_owned());
            cancel.0.fetch_or(was_cancelled, Ordering::SeqCst);
        }
        Ok((record, account))
    }
}
