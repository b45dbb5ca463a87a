//! Projects, their history and their trends.

use chrono::{DateTime, Utc};
use pacegate_core::fingerprint::Fingerprint;
use pacegate_core::git::{RepoUrl, Revision, Sha};
use pacegate_core::metric::Metric;
use pacegate_core::outcome::RunOutcome;
use pacegate_core::profile::Profile;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    pub name: String,
    pub repo: RepoUrl,
    /// `owner/name`, for webhooks.
    pub github: Option<String>,
    /// File names of the workflows whose dispatches make jobs. Empty means `frame-pacing.yml`.
    #[serde(default)]
    pub workflows: Vec<String>,
    /// The branch that sets the budgets and the order of trends. Null asks the repository.
    pub default_branch: Option<Revision>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub id: i64,
    pub name: String,
    pub repo: RepoUrl,
    pub github: Option<String>,
    pub workflows: Vec<String>,
    pub default_branch: Revision,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Commit {
    pub sha: Sha,
    pub parents: Vec<String>,
    pub subject: String,
    pub author: String,
    pub committed_at: DateTime<Utc>,
    /// Its place on the default branch's first-parent line, from 0. Null for any other commit.
    pub position: Option<i32>,
}

/// One metric of one scenario and preset on one host, in first-parent order.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Trend {
    pub scenario: String,
    pub preset: String,
    pub host: String,
    pub metric: Metric,
    pub points: Vec<TrendPoint>,
    /// The host's epochs after that of the oldest point, in order.
    pub epochs: Vec<EpochChange>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EpochChange {
    pub number: i32,
    /// What differs from the epoch before.
    pub changes: Vec<String>,
}

/// One run. Values compare only between points of the same `series_id`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TrendPoint {
    pub series_id: i64,
    pub epoch: i32,
    pub profile: Profile,
    /// The versions of the tools that built it.
    pub tools: Fingerprint,
    pub run_id: i64,
    pub repeat: u32,
    pub sha: Sha,
    pub subject: String,
    pub position: i32,
    pub value: f64,
    /// The limit that this run was judged under.
    pub budget: Option<f64>,
    pub budget_description: Option<String>,
    pub outcome: RunOutcome,
    /// The main reason for the outcome, which may concern another metric.
    pub headline: String,
}

/// A webhook call, and what came of it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    /// GitHub's `X-GitHub-Delivery`.
    pub id: String,
    pub event: String,
    pub state: DeliveryState,
    pub message: Option<String>,
    pub job_ids: Vec<i64>,
    pub received_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeliveryState {
    Pending,
    /// It made jobs.
    Accepted,
    /// It asked nothing of us.
    Ignored,
    /// It asked for something that cannot be done.
    Rejected,
    /// Its signature was wrong, so nothing that it says is believed.
    Refused,
}
