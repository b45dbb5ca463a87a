//! Every run of a job, one at a time, each tried again if the host spoils it.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pacegate_hardware::timeline::{Cause, Disturbance, Start};
use pacegate_host::free_mib;
use pacegate_plan::config::Cache;
use pacegate_plan::plan::Slot;
use pacegate_plan::run::{Activity, Ending, RunRecord};

use crate::game::{Built, Game, Primed};
use crate::linux::flush_disk_of;
use crate::screenshots::Album;
use crate::shell::Shell;
use crate::standard_of_iron::tracing;
use crate::{Halt, Job, Observer, Quiet, Settling, Stage};

/// With less than this free, a game's last writes may have failed.
const FULL_DISK_MIB: f64 = 1.0;

struct Matrix<'a> {
    job: &'a Job<'a>,
    built: &'a Built,
    baseline: Option<&'a Built>,
    shell: &'a Shell<'a>,
    observer: &'a mut dyn Observer,
    had_display: bool,
    /// By scenario, preset and side, with the screenshots of that launch.
    primed: HashMap<(String, String, bool), Album>,
    /// The last wait ran out, so the next is not worth as long again.
    is_restless: bool,
}

pub(crate) fn measure(
    job: &Job,
    built: &Built,
    baseline: Option<&Built>,
    shell: &Shell,
    observer: &mut dyn Observer,
) -> Result<()> {
    let had_display = job.machine.display_answers();
    let mut matrix = Matrix {
        job,
        built,
        baseline,
        shell,
        observer,
        had_display,
        primed: HashMap::new(),
        is_restless: false,
    };
    if job.host.rules.enforce {
        // Or the kernel would write out the build's files in the middle of a run.
        flush_disk_of(shell.user.act(|| fs::File::open(built.tree.join(".")))?).ok();
        matrix.settle(Start::AfterBuild)?;
    }
    let slots = job.plan.slots();
    let stops_early = job.plan.pairing.as_ref().is_some_and(|pairing| pairing.stops_early);
    let mut settled = HashSet::new();
    for (slot, number) in slots.iter().zip(1..).filter(|(slot, _)| !job.done.contains(slot)) {
        let part = (&slot.scenario, &slot.preset);
        if settled.contains(&part)
            || (stops_early && slot.repeat % 2 == 1 && !matrix.observer.is_unclear(slot))
        {
            settled.insert(part);
            continue;
        }
        matrix.fill(
            slot,
            &format!("run {number} of {}{}", if stops_early { "at most " } else { "" }, slots.len()),
        )?;
    }
    // Last, so that it can bear on no measurement. What goes wrong with it bears on no verdict either.
    if let Some(slot) = tracing::first_with_asset_work(job)
        && matrix.observer.may_enter(Stage::Run).is_ok()
    {
        matrix.announce(&format!(
            "Tracing asset work in {} / {}, outside the verdict",
            slot.scenario, slot.preset
        ));
        // Past every real try, so that a cold scenario gets an empty home again.
        let home = matrix.home(&slot, u32::MAX)?;
        let told = matrix.game(&slot, 0, &home).and_then(|game| tracing::run(&game));
        job.artifacts
            .log(&told.unwrap_or_else(|error| format!("The traced run gave no creation sites: {error:#}")));
    }
    Ok(shell.cancel.check()?)
}

impl<'a> Matrix<'a> {
    fn fill(&mut self, slot: &Slot, place: &str) -> Result<()> {
        let (job, mut retry) = (self.job, 0);
        loop {
            self.shell.cancel.check()?;
            self.observer.may_enter(Stage::Preparation)?;
            job.disk_failure().map_or(Ok(()), |failure| Err(Halt::Interrupted(failure)))?;
            let (mut record, lacks_stacks) = self.launch(slot, retry, place)?;
            let trouble = self.inspect_host(&mut record);
            if lacks_stacks && trouble.is_none() && !record.needs_repeating() {
                self.sample_again(&mut record).unwrap_or_else(|error| {
                    job.artifacts.log(&format!("No other launch gave stacks: {error:#}"))
                });
            }
            let spoiler =
                record.timeline.iter().find_map(|timeline| Some(timeline.tell(timeline.spoilers().next()?)));
            record.ending.problem().inspect(|problem| job.artifacts.log(&format!("The game {problem}")));
            spoiler.as_ref().inspect(|spoiler| job.artifacts.log(&format!("Spoiled: {spoiler}")));
            // A full disk must not cost the run: the observer can still send it.
            let written = job.artifacts.write_record(&record);
            self.observer.run_ended(&record)?;
            written?;
            trouble.map_or(Ok(()), |trouble| Err(Halt::Interrupted(trouble)))?;
            match spoiler.filter(|_| record.needs_repeating()) {
                None => return Ok(()),
                Some(spoiler) if self.is_restless || retry == job.host.rules.retries => {
                    self.shell.cancel.check()?;
                    return Err(Halt::Disturbed(spoiler).into());
                }
                Some(_) => retry += 1,
            }
        }
    }

    fn home(&self, slot: &Slot, retry: u32) -> Result<PathBuf> {
        let is_warm = self.job.plan.find(slot).is_some_and(|(scenario, _)| scenario.cache == Cache::Warm);
        let shared = if self.job.plan.is_baseline(slot) { "baseline-home" } else { "home" };
        let home = self.job.scratch.join(if is_warm { shared.to_owned() } else { slot.folder(retry) });
        self.shell.user.act(|| fs::create_dir_all(&home))?;
        Ok(home)
    }

    fn game<'g>(&self, slot: &'g Slot, retry: u32, home: &'g Path) -> Result<Game<'g>>
    where
        'a: 'g,
    {
        let (scenario, budget) = self.job.plan.find(slot).context("the plan lacks one of its own slots")?;
        let built = self.baseline.filter(|_| self.job.plan.is_baseline(slot)).unwrap_or(self.built);
        Ok(Game { job: self.job, built, shell: self.shell, scenario, budget, slot, retry, home })
    }

    /// The host has been inspected by now, so nothing that this launch does can bear on the run.
    fn sample_again(&mut self, record: &mut RunRecord) -> Result<()> {
        self.job.artifacts.write_record(record)?;
        self.observer.may_enter(Stage::Run)?;
        let (slot, home) = (record.slot.clone(), self.home(&record.slot, record.retry)?);
        self.announce(&format!("Sampling the stacks of {slot} in one more launch, outside the verdict"));
        self.game(&slot, record.retry, &home)?.sample_again(record)
    }

    /// Also returns whether the run lacks stacks that another launch could give.
    fn launch(&mut self, slot: &Slot, retry: u32, place: &str) -> Result<(RunRecord, bool)> {
        let home = self.home(slot, retry)?;
        let game = self.game(slot, retry, &home)?;
        let caches = (slot.scenario.clone(), slot.preset.clone(), self.job.plan.is_baseline(slot));
        if game.scenario.cache == Cache::Warm && !self.primed.contains_key(&caches) {
            self.announce(&format!("Filling the caches for {} / {}", slot.scenario, slot.preset));
            let album = match game.prime()? {
                Primed::Filled(album) => album,
                Primed::EndedBadly(record) => return Ok((*record, false)),
            };
            self.shell.cancel.check()?;
            self.primed.insert(caches.clone(), album);
        }
        let _quiet = self.settle(Start::BetweenRuns)?;
        self.shell.cancel.check()?;
        self.observer.may_enter(Stage::Run)?;
        let again = if retry == 0 { String::new() } else { format!(", try {}", retry + 1) };
        self.announce(&format!("Measuring {slot} ({place}{again})"));
        game.measure(self.primed.get(&caches))
    }

    /// When the time runs out the run goes ahead, and the watch decides.
    fn settle(&mut self, start: Start) -> Result<Quiet> {
        let rules = &self.job.host.rules;
        let settling = Settling { machine: self.job.machine, rules, cancel: self.shell.cancel };
        let seconds = if self.is_restless { 0.0 } else { rules.settle_seconds };
        let quiet = settling.wait(start, seconds, |phase| self.announce(phase))?;
        self.is_restless = quiet.obstacle.is_some();
        if let Some(obstacle) = &quiet.obstacle {
            self.job
                .artifacts
                .log(&format!("The host did not settle in {} s: {obstacle}", rules.settle_seconds));
        }
        Ok(quiet)
    }

    /// Blames the host for what it did to the run, and says why no other can follow, if so.
    fn inspect_host(&self, record: &mut RunRecord) -> Option<String> {
        let Job { host, machine, .. } = self.job;
        let went_wrong = record.ending.problem().is_some() || record.evidence.capture().is_none();
        if record.ending == Ending::Cancelled {
            return None;
        } else if self
            .job
            .written_folders()
            .flat_map(|folder| free_mib(&folder))
            .any(|free| free < if went_wrong { host.rules.min_free_mib } else { FULL_DISK_MIB })
        {
            record.ending = Ending::DiskFull;
        } else if record.ending.problem().is_some() && self.had_display && !machine.display_answers() {
            record.ending = Ending::DisplayLost;
        }
        if record.ending.is_hosts_fault() {
            return record.ending.problem().map(|problem| format!("the game {problem}"));
        }

        let now = host.rules.qualify(machine.fingerprint());
        let changes = now.fingerprint.changes_since(&host.fingerprint);
        let detail = match now.failures.first().filter(|_| host.qualified) {
            _ if !changes.is_empty() => format!("the host changed ({})", changes.join("; ")),
            Some(failure) => format!("the host no longer qualified afterwards ({failure})"),
            None => return None,
        };
        if let Some(timeline) = &mut record.timeline {
            let to_seconds = record.lived_seconds.unwrap_or_default();
            let (cause, detail) = (Cause::HostChanged, detail.clone());
            timeline.disturbances.insert(
                0,
                Disturbance { cause, detail, from_seconds: 0.0, to_seconds, culprits: Vec::new() },
            );
        }
        Some(detail)
    }

    fn announce(&mut self, phase: &str) {
        self.job.announce(self.observer, Activity::Measuring, phase);
    }
}
