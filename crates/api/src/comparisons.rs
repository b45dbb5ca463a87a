//! Two commits, side by side.

use pacegate_analysis::diff::Diff;
use pacegate_analysis::shift::{Direction, LEAST_PAIRS};
use pacegate_frames::outcome::RunOutcome;
use pacegate_plan::git::{Revision, Sha};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Job, JobId};

/// An empty list asks for all that the project requires.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewComparison {
    #[serde(rename = "ref")]
    pub git_ref: Revision,
    /// By default the merge base with the default branch, or the parent of a commit on that branch.
    pub base: Option<Revision>,
    /// Takes `pacegate.toml` and the inputs of both from here.
    pub config_ref: Option<Revision>,
    #[serde(default)]
    pub targets: Vec<String>,
    #[serde(default)]
    pub scenarios: Vec<String>,
    #[serde(default)]
    pub presets: Vec<String>,
    /// The most runs a side, from 4 to 12, which is the default.
    pub max_repeats: Option<u32>,
    pub priority: Option<i32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub job_id: JobId,
    pub base_sha: Sha,
    pub sha: Sha,
    /// One metric that is worse outweighs the rest, and then one that is unclear.
    pub direction: Direction,
    /// Why the job ended as it did.
    pub headline: String,
    /// One for each scenario and preset.
    pub parts: Vec<ComparedPart>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ComparedPart {
    pub direction: Direction,
    /// What moved, or why that is not known.
    pub summary: String,
    #[serde(flatten)]
    pub diff: Diff,
}

impl Comparison {
    /// Whether each part has enough runs for an answer, and none of the job's is invalid.
    pub fn has_enough_runs(&self, job: &Job) -> bool {
        let is_enough =
            |it: &Diff| !it.metrics.is_empty() && it.before.runs.min(it.after.runs) >= LEAST_PAIRS;
        self.parts.iter().all(|part| is_enough(&part.diff))
            && job.runs.iter().all(|run| run.superseded || run.outcome != RunOutcome::Invalid)
    }
}

/// Two commits that have been measured.
#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    #[param(value_type = String)]
    pub before: Revision,
    #[param(value_type = String)]
    pub after: Revision,
    pub scenario: Option<String>,
    pub preset: Option<String>,
    pub host: Option<String>,
}
