//! Records one program as its user would start it: in their folder, with their home and environment.

use std::path::Path;

use anyhow::{Context, Result};
use pacegate_hardware::profile::Qualification;
use pacegate_host::Machine;
use pacegate_plan::plan::{PlannedScenario, Slot};
use pacegate_plan::run::{EvidenceKind, RunRecord};
use pacegate_symbols::Search;

use crate::launch::Launch;
use crate::linux::{Closing, Effort, Sampler};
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
        let (mut record, has_missed) = self.launch(lock, cancel, show)?;
        if has_missed && cancel.check().is_ok() && may_launch_again() {
            let folder = tempfile::TempDir::with_prefix("pacegate-")?;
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
            let (other, _) = again.launch(lock, cancel, |_| {})?;
            if std::fs::copy(&stacks, self.stacks.0).is_ok() {
                record.take_stacks_of(other, self.stacks.1.to_owned());
            }
        }
        Ok(record)
    }

    fn launch(
        &self,
        lock: &MachineLock,
        cancel: &Cancel,
        show: impl FnMut(&Drawer),
    ) -> Result<(RunRecord, bool)> {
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
        let mut has_missed = false;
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
            // `cancel` may be what ended the recording.
            let account = sampler.finish(&closing, &Cancel::default());
            (record.observed.sampling, has_missed) = (Some(account.sampling), account.has_missed);
            record
                .evidence
                .set(EvidenceKind::Stacks, closing.stacks.is_file().then(|| self.stacks.1.to_owned()));
        }
        Ok((record, has_missed))
    }
}
