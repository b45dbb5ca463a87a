//! One launch of the game.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use pacegate_core::budget::Budget;
use pacegate_core::config::{CaptureKind, Placeholder, expand};
use pacegate_core::plan::{PlannedScenario, Slot};
use pacegate_core::run::{Ending, MAX_ARTIFACT_BYTES, RunRecord};

use crate::Evidence;
use crate::build::working_folder;
use crate::mangohud::Recording;
use crate::manifest::ScenarioFiles;
use crate::shell::{Shell, inherited};
use crate::supervisor::Order;

const LOG_FILE: &str = "game.log";
const TRACE_FILE: &str = "capture.jsonl";
const MANGOHUD_FILE: &str = "capture.csv";

pub(crate) struct Game<'a> {
    pub scenario: &'a PlannedScenario,
    pub budget: &'a Budget,
    pub files: &'a ScenarioFiles,
    pub tree: &'a Path,
    pub home: &'a Path,
    /// The graphical session's variables and the operator's.
    pub host_env: &'a BTreeMap<String, String>,
    pub lost_display: &'a dyn Fn() -> bool,
    pub shell: &'a Shell<'a>,
    pub evidence: &'a Evidence,
}

impl Game<'_> {
    /// Runs the game unjudged to fill its caches, and keeps only the log. If that launch ends badly it
    /// stands as the slot's run and is returned, since launching again would be retrying a crash.
    pub(crate) fn prime(&self, slot: &Slot) -> Result<Option<RunRecord>> {
        let (record, recording) = self.launch(slot)?;
        if record.ending.problem().is_some() {
            return self.collect(record, recording).map(Some);
        }
        let folder = self.evidence.path(&slot.folder());
        let log = format!("priming/{}/{}.log", slot.scenario, slot.preset);
        self.evidence.keep(&folder.join(LOG_FILE), &folder, &log)?;
        fs::remove_dir_all(folder)?;
        Ok(None)
    }

    pub(crate) fn measure(&self, slot: &Slot) -> Result<RunRecord> {
        let (record, recording) = self.launch(slot)?;
        self.collect(record, recording)
    }

    fn launch(&self, slot: &Slot) -> Result<(RunRecord, Option<Recording>)> {
        let folder = slot.folder();
        let (order, mut recording) = self.prepare(&folder)?;
        let capture = format!("{folder}/{}", if recording.is_some() { MANGOHUD_FILE } else { TRACE_FILE });
        // Written first as interrupted, which is the truth if we never get to write it again.
        let mut record = RunRecord {
            slot: slot.clone(),
            command: order.command.clone(),
            env: order.env.clone(),
            workload: self.scenario.workload_identity(&self.files.input_hashes()),
            started_at: chrono::Utc::now(),
            lived_seconds: None,
            ending: Ending::Interrupted,
            capture: Some(capture),
        };
        self.evidence.write_record(&record)?;

        let report = self.shell.run(order, || recording.as_mut().is_some_and(Recording::is_complete))?;
        let died = report.ending.problem().is_some() && report.ending != Ending::Cancelled;
        record.ending = if died && (self.lost_display)() { Ending::DisplayLost } else { report.ending };
        record.lived_seconds = report.lived_seconds;
        Ok((record, recording))
    }

    /// Gathers what the launch left, and writes its final record.
    fn collect(&self, mut record: RunRecord, recording: Option<Recording>) -> Result<RunRecord> {
        if let Some((recording, capture)) = recording.zip(record.capture.as_ref())
            && let Some(log) = recording.log()
            && let Err(error) = self.evidence.keep(&log, recording.folder(), capture)
        {
            self.evidence.log(&format!("MangoHud's log was left out: {error}"));
        }
        let files = format!("{}/files", record.slot.folder());
        self.evidence.keep_matching(self.tree, &self.scenario.artifacts, &files, &self.shell.masked);
        record.capture.take_if(|name| !self.is_usable(name));
        self.evidence.write_record(&record)?;
        Ok(record)
    }

    fn is_usable(&self, capture: &str) -> bool {
        let Ok(metadata) = fs::symlink_metadata(self.evidence.path(capture)) else { return false };
        if metadata.len() > MAX_ARTIFACT_BYTES {
            self.evidence.log(&format!("The capture is larger than {} GiB", MAX_ARTIFACT_BYTES >> 30));
        }
        metadata.is_file() && metadata.len() <= MAX_ARTIFACT_BYTES
    }

    fn prepare(&self, folder: &str) -> Result<(Order, Option<Recording>)> {
        let scenario = self.scenario;
        let folder = self.evidence.path(folder);
        fs::create_dir_all(&folder)?;
        let uses_mangohud = scenario.capture == CaptureKind::Mangohud;
        let recording = uses_mangohud.then(|| Recording::new(scenario.total_seconds())).transpose()?;
        let seconds =
            recording.as_ref().map_or(scenario.total_seconds(), Recording::game_seconds).to_string();
        let capture = folder.join(TRACE_FILE).display().to_string();
        let fill = |template: &String| {
            let value = |placeholder: Placeholder| match placeholder {
                Placeholder::Preset => Some(self.budget.game_preset.clone()),
                Placeholder::Seconds => Some(seconds.clone()),
                Placeholder::Capture => Some(capture.clone()),
                Placeholder::Input(name) => {
                    Some(self.evidence.path(&self.files.inputs.get(name)?.path).display().to_string())
                }
            };
            expand(template, value).map_err(|problem| anyhow!(problem))
        };

        let mut env = inherited(&["PATH", "USER", "LANG"]);
        for (name, template) in &scenario.env {
            env.insert(name.clone(), fill(template)?);
        }
        env.extend(self.host_env.clone());
        env.insert("HOME".to_owned(), self.home.display().to_string());
        env.insert("PACEGATE_CAPTURE".to_owned(), capture.clone());
        env.insert("PACEGATE_SECONDS".to_owned(), seconds.clone());
        // MangoHud's slack is our own doing, and must not count against the scenario's time-out.
        let slack =
            recording.as_ref().map_or(0.0, |recording| recording.game_seconds() - scenario.total_seconds());
        let mut order = Order {
            command: scenario.command.words().iter().map(fill).collect::<Result<_>>()?,
            cwd: working_folder(self.tree, scenario.cwd.as_ref()),
            env,
            log: folder.join(LOG_FILE),
            timeout_seconds: Some(scenario.timeout_seconds + slack),
            ..Order::default()
        };
        if let Some(recording) = &recording {
            recording.wrap(&mut order);
        }
        Ok((order, recording))
    }
}
