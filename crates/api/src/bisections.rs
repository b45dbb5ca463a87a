//! The search for the commit that made a metric worse.

use chrono::{DateTime, Utc};
use pacegate_analysis::Finding;
use pacegate_analysis::diff::{BlamedFunction, StackDiff};
use pacegate_frames::metric::{Definition, Metric, ProjectMetric};
use pacegate_frames::text::excerpt;
pub use pacegate_lab::regression::BisectionOutcome;
use pacegate_plan::git::{Revision, Sha};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{BisectionId, JobId, RegressionId};

/// A scenario, preset or target may be left out where the project has only one.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBisection {
    pub good: Revision,
    pub bad: Revision,
    /// By default, the one that is most clearly worse.
    pub metric: Option<Metric>,
    pub scenario: Option<String>,
    pub preset: Option<String>,
    pub target: Option<String>,
    pub config_ref: Option<Revision>,
    /// Of host time, builds included: 60 by default.
    pub minutes: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Bisection {
    pub id: BisectionId,
    pub project: String,
    pub regression_id: Option<RegressionId>,
    pub requested_by: String,
    pub scenario: String,
    pub preset: String,
    pub target: String,
    /// Null until its first job has begun.
    pub host: Option<String>,
    /// Null until its first job has chosen one.
    pub metric: Option<Metric>,
    /// The metric's `[metric.NAME]` table. Null for a built-in one.
    #[serde(default)]
    pub defined_as: Option<ProjectMetric>,
    pub good: Sha,
    pub bad: Sha,
    /// The first-parent commits after `good`, up to `bad`.
    pub suspects: usize,
    pub minutes: u32,
    pub spent_seconds: f64,
    pub runs: usize,
    pub steps: Vec<BisectionStep>,
    /// Null until the end.
    pub outcome: Option<BisectionOutcome>,
    /// The answer in words, or what is holding it up.
    pub message: Option<String>,
    /// Who cancelled it, or its last job.
    pub cancelled_by: Option<String>,
    pub culprit: Option<Culprit>,
    /// For `range`, the first and last commits that it could be.
    pub range: Option<[Sha; 2]>,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BisectionStep {
    pub job_id: JobId,
    /// `reproduce`, `probe` or `verify`.
    pub kind: String,
    pub sha: Sha,
    pub base_sha: Option<Sha>,
    /// The job's state, or why it gave no numbers.
    pub status: String,
    #[serde(default)]
    pub has_ended: bool,
    pub cancelled_by: Option<String>,
    /// The metric in each run of `sha`, and of `base_sha`.
    pub values: Vec<f64>,
    pub base_values: Vec<f64>,
}

/// Verified against its parent, from clean builds.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Culprit {
    pub sha: Sha,
    pub subject: String,
    pub author: String,
    /// The comparison that shows it.
    pub job_id: JobId,
    /// Those that it made worse.
    pub metrics: Vec<Metric>,
    /// The job or span that grew.
    pub owner: Option<String>,
    pub finding: Option<Finding>,
    /// That of a new stutter, or else the one that grew most.
    #[serde(default)]
    pub function: Option<BlamedFunction>,
    /// The functions that grew against its parent. Only its comparison has the flame graph.
    #[serde(default)]
    pub stacks: Option<StackDiff>,
}

impl Culprit {
    /// Its function with the file and line, or else its job or span, as they stand in a sentence.
    pub fn place(&self) -> Option<String> {
        let function = self.function.as_ref().map(|it| it.place.to_string());
        function.or_else(|| Some(format!("`{}`", excerpt(self.owner.as_ref()?, 80).replace('`', "'"))))
    }
}

impl Bisection {
    pub fn status(&self) -> String {
        self.outcome.map_or("running".to_owned(), |outcome| outcome.to_string())
    }

    pub fn exit_code(&self) -> u8 {
        match self.outcome {
            None | Some(BisectionOutcome::Culprit) => 0,
            Some(BisectionOutcome::Error) => 2,
            Some(_) => 3,
        }
    }

    pub fn definition(&self) -> Option<Definition> {
        self.metric.map(|metric| metric.defined_by(self.defined_as.as_ref()))
    }

    /// A step's values, as people read them.
    pub fn tell(&self, step: &BisectionStep) -> String {
        let Some(definition) = self.definition().filter(|_| !step.values.is_empty()) else {
            return step.status.clone();
        };
        let list =
            |values: &[f64]| Vec::from_iter(values.iter().map(|&value| definition.format(value))).join(", ");
        match step.base_sha {
            Some(_) => format!("{} → {}", list(&step.base_values), list(&step.values)),
            None => list(&step.values),
        }
    }
}
