//! Projects, their history and their trends.

use chrono::{DateTime, Utc};
use pacegate_core::fingerprint::Fingerprint;
use pacegate_core::git::{RepoUrl, Revision, Sha};
use pacegate_core::metric::Metric;
use pacegate_core::outcome::RunOutcome;
use pacegate_core::profile::Profile;
use pacegate_core::ruling::Waiver;
use pacegate_core::trigger::Trigger;
use serde::{Deserialize, Serialize};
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
    /// Null leaves it as it is, like the next.
    pub report_only: Option<bool>,
    pub submodules: Option<Vec<String>>,
}

impl Project {
    /// Whether it is of the GitHub repository `owner/name`.
    pub fn is_of(&self, repository: &str) -> bool {
        self.github.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(repository))
    }

    /// Whether the workflow of this file name may make jobs.
    pub fn allows(&self, workflow: &str) -> bool {
        self.workflows.iter().any(|allowed| allowed == workflow)
    }
}

impl NewProject {
    pub fn new(name: String, repo: RepoUrl, github: Option<String>) -> Self {
        Self {
            name,
            repo,
            github,
            workflows: Vec::new(),
            default_branch: None,
            report_only: None,
            submodules: None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub id: i64,
    pub name: String,
    pub repo: RepoUrl,
    pub github: Option<String>,
    pub workflows: Vec<String>,
    pub default_branch: Revision,
    /// The repository's id, once the App has seen it. Only then do its commits get check runs.
    pub github_id: Option<i64>,
    /// Being over budget blocks no merge.
    pub report_only: bool,
    /// The `owner/name` of each private repository that a checkout may also read.
    pub submodules: Vec<String>,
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

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StoredTrigger {
    pub id: i64,
    pub trigger: Trigger,
    /// When a schedule is due.
    pub next_at: Option<DateTime<Utc>>,
    /// The commit that a schedule last asked for.
    pub last_sha: Option<Sha>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StoredWaiver {
    pub id: i64,
    pub waiver: Waiver,
    pub granted_by: String,
}
