//! A plan that runs two commits in turn. Its repeats go baseline, commit, commit, baseline, so that drift
//! in the host falls on both alike.

use pacegate_frames::budget::Budget;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Plan, PlannedScenario, Slot};
use crate::config::{Build, RelativePath};

/// Added to an error when it is the baseline that could not be checked out or built.
#[derive(Debug, thiserror::Error)]
#[error("in the baseline")]
pub struct InBaseline;

/// The baseline's half of the plan, and how the two are run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pairing {
    pub build: Build,
    pub scenarios: Vec<PlannedScenario>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saves_kept: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supplied_build: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scenario_files: Vec<RelativePath>,
    /// Neither build starts from kept folders.
    pub is_clean: bool,
    /// A scenario and preset gets no more runs once its answer is clear.
    pub stops_early: bool,
}

impl Plan {
    /// Keeps the scenarios and presets that both commits can run, with up to `pairs` runs of each.
    pub fn paired_with(mut self, mut baseline: Self, pairs: u32) -> Result<Self, String> {
        let mut theirs = Vec::new();
        self.scenarios.retain_mut(|own| {
            let Some(other) = baseline.scenarios.iter().find(|other| other.name == own.name) else {
                return false;
            };
            // Either commit may define metrics that the default branch lacks, and both are measured by this one's.
            let is_like = |own: &Budget, other: &Budget| {
                *own == Budget { metrics: own.metrics.clone(), ..other.clone() }
            };
            own.budgets.retain(|budget| other.budgets.iter().any(|it| is_like(budget, it)));
            (own.repeats, own.trace_asset_work) = (2 * pairs, false);
            let other = PlannedScenario {
                budgets: own.budgets.clone(),
                repeats: own.repeats,
                trace_asset_work: false,
                ..other.clone()
            };
            theirs.extend((!own.budgets.is_empty()).then_some(other));
            !own.budgets.is_empty()
        });
        if theirs.is_empty() {
            return Err("the two commits have no scenario and preset in common; pass --config-ref".to_owned());
        }
        self.borrow_outputs(&baseline);
        baseline.borrow_outputs(&self);
        let pairing = Pairing {
            scenario_files: baseline.scenario_files,
            build: baseline.build,
            scenarios: theirs,
            saves_kept: baseline.saves_kept,
            supplied_build: baseline.supplied_build,
            is_clean: false,
            stops_early: true,
        };
        // Its runs are held against each other, and not against the default branch.
        Ok(Self { pairing: Some(pairing), workload_changes: Vec::new(), ..self })
    }

    /// Both commits are built in the same way, even if only one names `outputs`.
    fn borrow_outputs(&mut self, other: &Self) {
        if self.build.outputs.is_empty() {
            (self.build.outputs, self.scenario_files) =
                (other.build.outputs.clone(), other.scenario_files.clone());
        }
    }

    pub fn is_baseline(&self, slot: &Slot) -> bool {
        self.pairing.is_some() && slot.repeat % 4 < 2
    }

    /// The baseline's half, as a plan by itself.
    pub fn of_baseline(&self) -> Option<Self> {
        let Pairing { build, scenarios, saves_kept, supplied_build, scenario_files, .. } =
            self.pairing.clone()?;
        Some(Self {
            build,
            scenarios,
            saves_kept,
            supplied_build,
            scenario_files,
            warnings: Vec::new(),
            ..self.clone()
        })
    }

    /// Lists each pair of a scenario and a preset.
    pub fn parts(&self) -> Vec<(&str, &str)> {
        let parts = self
            .scenarios
            .iter()
            .flat_map(|it| it.budgets.iter().map(|budget| (it.name.as_str(), budget.name.as_str())));
        parts.collect()
    }
}
