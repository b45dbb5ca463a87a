//! The work of one job, fixed when it is submitted. Plans are stored, so new fields need a default.

mod measurable;
mod pairing;
mod recipe;
mod resolve;
#[cfg(test)]
mod tests;
pub mod workload;

use std::collections::{BTreeMap, BTreeSet};

use pacegate_frames::budget::Budget;
use pacegate_frames::category::Categories;
use pacegate_frames::choices::Choices;
use pacegate_frames::metric::Word;
use pacegate_frames::require::Require;
use pacegate_hardware::profile::Rules;
pub use pairing::{InBaseline, Pairing};
pub use resolve::{PlanError, Resolved, ResolvedTarget, resolve, targets_of};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use self::workload::WorkloadChange;
use crate::config::{Build, Cache, CaptureKind, Command, Marker, RelativePath, Tool};

/// What a request asks for. An empty list means all that the project requires.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    pub targets: Vec<String>,
    pub scenarios: Vec<String>,
    pub presets: Vec<String>,
    pub repeats: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub build: Build,
    pub scenarios: Vec<PlannedScenario>,
    /// Less than the matrix that the project requires, so it never stands in for the full check.
    pub partial: bool,
    /// The parts that came from the commit because the default branch does not define them yet.
    pub provisional: Vec<String>,
    pub warnings: Vec<String>,
    /// The commit's own: they shape explanations, and never a verdict.
    #[serde(default, skip_serializing_if = "Categories::is_empty")]
    pub categories: Categories,
    /// The commit is the default branch's, so later builds may start from its `keep` folders.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saves_kept: bool,
    /// Until each is accepted, the job cannot pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workload_changes: Vec<WorkloadChange>,
    /// Set when the job compares its commit with another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pairing: Option<Pairing>,
    /// The id of a build from elsewhere, which is measured in place of one of ours.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supplied_build: Option<i64>,
    /// What any of the commit's scenarios names. Those that exist travel with the build's `outputs`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scenario_files: Vec<RelativePath>,
    /// The target's own, which for a stored build are no tools of the build.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub target_tools: Vec<Tool>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlannedScenario {
    pub name: String,
    pub command: Command,
    pub capture: CaptureKind,
    pub capture_file: Option<RelativePath>,
    #[serde(default)]
    pub read: Choices,
    #[serde(default)]
    pub trace_asset_work: bool,
    pub inputs: BTreeMap<String, RelativePath>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<RelativePath>,
    pub artifacts: Vec<RelativePath>,
    pub budgets: Vec<Budget>,
    pub repeats: u32,
    /// With `end`, the least length, which may be 0.
    pub seconds: f64,
    pub warmup_seconds: f64,
    pub timeout_seconds: f64,
    pub cache: Cache,
    pub require: Require,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fps_limit: Option<f64>,
    /// Whether its stacks are sampled, which by default they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stacks: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Marker>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<Marker>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sections: Vec<PlannedSection>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlannedSection {
    pub name: Word,
    pub start: Marker,
    /// Null if it lasts as long as the run.
    pub end: Option<Marker>,
    /// Null if it has the run's limits on frames.
    pub budget: Option<Budget>,
}

/// One place in the matrix.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Slot {
    pub scenario: String,
    pub preset: String,
    /// From 1.
    pub repeat: u32,
}

impl Selection {
    /// Whether it might ask for less than the full check. Targets do not count, as each has its own verdict.
    pub fn narrows_matrix(&self) -> bool {
        !self.scenarios.is_empty() || !self.presets.is_empty() || self.repeats.is_some()
    }
}

impl Plan {
    /// Scenario outermost, then repeat, then preset, so that drift in the host falls on all presets alike.
    pub fn slots(&self) -> Vec<Slot> {
        let mut slots = Vec::new();
        for scenario in &self.scenarios {
            for repeat in 1..=scenario.repeats {
                slots.extend(scenario.budgets.iter().map(|budget| Slot {
                    scenario: scenario.name.clone(),
                    preset: budget.name.clone(),
                    repeat,
                }));
            }
        }
        slots
    }

    pub fn find(&self, slot: &Slot) -> Option<(&PlannedScenario, &Budget)> {
        let baseline = self.pairing.as_ref().filter(|_| self.is_baseline(slot));
        let scenario = baseline
            .map_or(&self.scenarios, |pairing| &pairing.scenarios)
            .iter()
            .find(|scenario| scenario.name == slot.scenario)?;
        let budget = scenario.budgets.iter().find(|budget| budget.name == slot.preset)?;
        (1..=scenario.repeats).contains(&slot.repeat).then_some((scenario, budget))
    }

    /// Returns a key that partial plans of the same scenarios and presets share, or `None` for a full plan.
    pub fn part(&self) -> Option<String> {
        let first_repeats = self.slots().into_iter().filter(|slot| slot.repeat == 1);
        self.partial
            .then(|| first_repeats.map(|slot| format!("{}/{} ", slot.scenario, slot.preset)).collect())
    }

    /// Whether the host that measures is sent the build, and does not make it.
    pub fn uses_stored_build(&self) -> bool {
        self.supplied_build.is_some() || !self.build.outputs.is_empty()
    }

    /// What must be installed on a host that builds and measures.
    pub fn programs(&self) -> Vec<String> {
        BTreeSet::from_iter([self.build_programs(), self.measuring_programs()].concat()).into_iter().collect()
    }

    pub fn build_programs(&self) -> Vec<String> {
        let tools = self.build.tools.iter().filter(|_| self.supplied_build.is_none());
        tools.map(|tool| tool.program().to_owned()).collect()
    }

    pub fn measuring_programs(&self) -> Vec<String> {
        let uses_mangohud = self.scenarios.iter().any(|scenario| scenario.capture == CaptureKind::Mangohud);
        let tools = self.target_tools.iter().map(Tool::program).chain(uses_mangohud.then_some("mangohud"));
        tools.map(String::from).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// How long the game will be running in all.
    pub fn playing_seconds(&self) -> f64 {
        self.scenarios.iter().map(|scenario| scenario.launches() * scenario.total_seconds()).sum()
    }

    /// How long the build, the waits and the runs could take before their time-outs end them.
    pub fn longest_seconds(&self, rules: &Rules) -> f64 {
        let longest_runs = |scenario: &PlannedScenario| {
            let launches = scenario.launches() + f64::from(scenario.trace_asset_work);
            launches * (scenario.timeout_seconds + rules.settle_seconds)
        };
        let runs: f64 = self.scenarios.iter().map(longest_runs).sum();
        let other_build = self.pairing.as_ref().map_or(0.0, |pairing| pairing.build.timeout_seconds());
        // Each side fills caches of its own.
        let runs = if self.pairing.is_some() { 2.0 * runs } else { runs };
        self.build.timeout_seconds() + other_build + runs * f64::from(1 + rules.retries)
    }
}

impl PlannedScenario {
    pub fn is_sampled(&self) -> bool {
        self.stacks != Some(false)
    }

    pub fn total_seconds(&self) -> f64 {
        // Rounded, or 0.1 + 0.2 would reach the game with seventeen digits.
        ((self.seconds + self.warmup_seconds) * 1e6).round() / 1e6
    }

    /// The hash is equal for runs that did the same work. `input_hashes` maps each input to its SHA-256.
    /// Stored series are keyed by this, so what goes into it must not change.
    pub fn workload_identity(&self, input_hashes: &BTreeMap<String, String>) -> String {
        let mut parts = serde_json::json!([
            self.command,
            self.env,
            self.cwd,
            self.seconds,
            self.warmup_seconds,
            self.cache,
            input_hashes
        ]);
        let later_keys = (&self.program, self.fps_limit, &self.start, &self.end);
        if later_keys != (&None, None, &None, &None) {
            parts = serde_json::json!([parts, later_keys]);
        }
        hex::encode(Sha256::digest(parts.to_string()))
    }

    /// Its own `start` and `end`, and those of its sections.
    pub fn markers(&self) -> impl Iterator<Item = &Marker> {
        let of_sections = self.sections.iter().flat_map(|it| [&it.start].into_iter().chain(&it.end));
        self.start.iter().chain(&self.end).chain(of_sections)
    }

    /// How to read its captures for this budget.
    pub fn choices(&self, budget: &Budget) -> Choices {
        budget.metrics.choices(&self.read)
    }

    /// The texts to look for in the game's output.
    pub fn watched_texts(&self) -> BTreeSet<String> {
        let markers = self.markers().filter_map(Marker::log_text);
        markers.map(String::from).chain(self.require.log.iter().cloned()).collect()
    }

    fn launches(&self) -> f64 {
        self.budgets.len() as f64 * f64::from(self.repeats + u32::from(self.cache == Cache::Warm))
    }
}

impl Slot {
    /// Where a run's files lie in an artifact set. `retry` counts the spoiled tries before it.
    pub fn folder(&self, retry: u32) -> String {
        let suffix = if retry == 0 { String::new() } else { format!("-retry{retry}") };
        format!("runs/{}/{}-{}{suffix}", self.scenario, self.preset, self.repeat)
    }
}

impl std::fmt::Display for Slot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} / {} / repeat {}", self.scenario, self.preset, self.repeat)
    }
}
