//! Trying a budget on stored runs, and suggesting one.

use std::collections::BTreeMap;

use pacegate_frames::metric::Metric;
use pacegate_frames::outcome::RunOutcome;
use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::RunId;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetProposal {
    /// A `pacegate.toml`, or only its `[budget.NAME]` tables. Runs of other presets are left out. It can limit
    /// the default branch's metrics without defining them again.
    pub config: String,
    /// How many of the latest runs: 100 by default, and at most 1000.
    pub last: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BudgetTrial {
    /// How many were judged again.
    pub runs: usize,
    /// Newest first.
    pub flips: Vec<Flip>,
}

/// The stored verdict stays as it is.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Flip {
    pub run_id: RunId,
    pub sha: Sha,
    pub scenario: String,
    pub preset: String,
    pub was: RunOutcome,
    pub would_be: RunOutcome,
    pub why: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SuggestedBudget {
    pub preset: String,
    /// How many runs it rests on, and how many of them are within its limits.
    pub runs: usize,
    pub within: usize,
    /// Empty, with fewer than five runs of any series.
    pub limits: BTreeMap<Metric, f64>,
    /// Those whose limit is the least that passes, since higher is better.
    #[serde(default)]
    pub floors: Vec<Metric>,
    /// As its latest run was judged under, like the next two.
    pub hitch_ms: f64,
    pub min_seconds: f64,
    pub min_frames: usize,
}
