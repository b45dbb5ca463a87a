//! Captures that pacegate measured, and that lie beside its account of their run.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use pacegate_analysis::Setting;
use pacegate_frames::capture::Capture;
use pacegate_frames::choices::Choices;
use pacegate_frames::gate::Verdict;
use pacegate_frames::sampling::Gap;
use pacegate_frames::stacks::Stacks;
use pacegate_hardware::profile::{Profile, Qualification};
use pacegate_plan::config::Config;
use pacegate_plan::criteria::Criteria;
use pacegate_plan::plan::Plan;
use pacegate_plan::run::{Circumstances, EvidenceKind, MANIFEST_FILE, RECORD_FILE, RunRecord};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub struct MeasuredRun {
    pub record: RunRecord,
    /// Nothing for `record`, and for a run that was copied out of its job's folder.
    pub(crate) manifest: Option<Manifest>,
}

#[derive(Deserialize)]
pub(crate) struct Manifest {
    pub plan: Plan,
    host: Qualification,
}

/// Where `record` keeps its account of a trace.
pub fn record_file_of(trace: &Path) -> PathBuf {
    trace.with_added_extension(RECORD_FILE)
}

/// Reads the stacks that lie beside a run's capture, which is `file`. If they are damaged, its record then says so.
pub fn read_stacks(record: &mut RunRecord, file: &Path) -> Option<Stacks> {
    let name = Path::new(record.evidence.path_of(EvidenceKind::Stacks)?).file_name()?;
    let read =
        File::open(file.with_file_name(name)).map_err(Into::into).and_then(pacegate_capture::stacks::read);
    let gaps = &mut record.observed.sampling.get_or_insert_default().gaps;
    read.map_err(|error| gaps.push(Gap::Unreadable { error: error.to_string() })).ok()
}

impl MeasuredRun {
    /// `file` is as [`file_of_run`] gives it. Disturbances count unless they are allowed, whatever the
    /// profile made of them then.
    pub fn of(file: &Path, allows_disturbance: bool) -> Option<Self> {
        let file = std::path::absolute(file).ok()?;
        let folder = file.parent()?;
        let (mut record, manifest): (RunRecord, _) = match parse(&record_file_of(&file)) {
            Some(record) => (record, None),
            None => {
                let record = record_in(folder).filter(|record| file_of_run(folder, record) == file)?;
                (record, folder.ancestors().nth(3).and_then(manifest_in))
            }
        };
        record.timeline.iter_mut().for_each(|timeline| timeline.enforced = !allows_disturbance);
        Some(Self { record, manifest })
    }

    /// Its scenario and preset.
    pub(crate) fn part(&self) -> Option<String> {
        let (slot, side) = (&self.record.slot, if self.record.is_baseline { " (baseline)" } else { "" });
        self.manifest.as_ref().map(|_| format!("{} / {}{side}", slot.scenario, slot.preset))
    }

    /// The scenario's, unless others are given.
    pub fn choices(&self, given: &Choices) -> Choices {
        let planned = self.manifest.as_ref().and_then(|it| it.plan.find(&self.record.slot));
        let Some((scenario, budget)) = planned else { return given.clone() };
        budget.metrics.choices(if *given == Choices::default() { &scenario.read } else { given })
    }

    /// As when it was measured, but for what `criteria` say.
    pub fn judge(&mut self, criteria: &Criteria, config: &Config, capture: &Capture) -> Verdict {
        let read = self.record.evidence.capture().is_some().then(|| Ok(capture.clone()));
        self.record.align(read.as_ref());
        let planned =
            self.manifest.as_ref().and_then(|it| Some((it.plan.find(&self.record.slot)?, it.host.profile)));
        let Some(((scenario, budget), profile)) = planned else {
            let mut verdict = criteria.judge_despite(self.record.objections(), config, capture).0;
            verdict.add_screenshot_notes(self.record.screenshot_notes());
            return verdict;
        };
        let (scenario, budget) = criteria.applied_to(config, scenario, budget);
        Circumstances { record: &self.record, scenario: &scenario, budget: &budget, profile }
            .judge(read.as_ref())
    }

    pub(crate) fn setting(self, verdict: Verdict, config: &Config) -> Setting {
        let is_software_host = self.manifest.as_ref().is_some_and(|it| it.host.profile == Profile::Software);
        let own = self.manifest.map(|it| it.plan.categories).filter(|_| config.categories.is_empty());
        let categories = own.unwrap_or_else(|| config.categories.clone());
        let (timeline, sampling) = (self.record.timeline, self.record.observed.sampling);
        Setting { verdict, categories, timeline, is_software_host, sampling }
    }
}

pub(crate) fn manifest_in(folder: &Path) -> Option<Manifest> {
    parse(&folder.join(MANIFEST_FILE))
}

pub(crate) fn record_in(folder: &Path) -> Option<RunRecord> {
    parse(&folder.join(RECORD_FILE))
}

/// Its capture, or if it left none its record.
pub(crate) fn file_of_run(folder: &Path, record: &RunRecord) -> PathBuf {
    let capture = record.evidence.capture().and_then(|path| Path::new(path).file_name());
    folder.join(capture.unwrap_or(RECORD_FILE.as_ref()))
}

/// Whether a later try has taken this one's place.
pub(crate) fn was_repeated(folder: &Path, record: &RunRecord) -> bool {
    let next = PathBuf::from(record.slot.folder(record.retry.saturating_add(1)));
    let is_of_earlier_attempt = folder.ancestors().nth(3).is_some_and(is_earlier_attempt);
    next.file_name().is_some_and(|name| folder.with_file_name(name).is_dir())
        || (is_of_earlier_attempt && record.needs_repeating())
}

pub(crate) fn is_earlier_attempt(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("attempt-"))
}

/// Nothing for another program's file of that name.
fn parse<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_reader(BufReader::new(file.is_file().then(|| File::open(file))?.ok()?)).ok()
}
