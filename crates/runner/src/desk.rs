//! Records one program as its user would start it: in their folder, with their home and environment.

use std::path::Path;

use anyhow::{Context, Result};
use pacegate_hardware::profile::Qualification;
use pacegate_host::Machine;
use pacegate_plan::plan::{PlannedScenario, Slot};
use pacegate_plan::run::{EvidenceKind, RunRecord};
use pacegate_symbols::Search;

use crate::launch::Launch;
use crate::linux::{Closing, Sampler};
use crate::order::{Order, own_environment};
use crate::recording::{Drawer, Recording};
use crate::shell::Shell;
use crate::{Cancel, MachineLock, screenshots};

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
}

impl DeskRecording<'_> {
    /// Cancelling is a good way to end it. `show` is called several times a second once there are frames.
    pub fn run(&self, lock: &MachineLock, cancel: &Cancel, show: impl FnMut(&Drawer)) -> Result<RunRecord> {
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
        let start_sampler = &|supervisor| Some(Sampler::start(scenario, supervisor, user, true));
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
        if let Some(sampler) = sampler.filter(|_| self.capture.exists()) {
            let closing = Closing {
                record: record.clone(),
                // Its warm-up is chosen later, by its length.
                scenario: PlannedScenario { warmup_seconds: 0.0, ..scenario.clone() },
                budget: budget.clone(),
                capture: self.capture.to_owned(),
                stacks: self.stacks.0.to_owned(),
                source_root: std::env::current_dir()?,
                symbols: self.symbols.clone(),
                secrets: Default::default(),
            };
            // `cancel` may be what ended the recording.
            record.observed.sampling = Some(sampler.finish(&closing, &Cancel::default()).sampling);
            record
                .evidence
                .set(EvidenceKind::Stacks, closing.stacks.is_file().then(|| self.stacks.1.to_owned()));
        }
        // Nobody qualified this machine with one device, so only a fall to software counts.
        record.observed.host_gpu.iter_mut().for_each(|gpu| gpu.is_exact = false);
        Ok(record)
    }
}
