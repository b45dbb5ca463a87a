//! Projects and their history.

use chrono::{DateTime, Utc};
use pacegate_lab::merge::{Gate, Waiver};
use pacegate_lab::tracking;
use pacegate_lab::trigger::Trigger;
use pacegate_plan::git::{RepoUrl, Revision, Sha};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{BuildOrigin, Job, ProjectId, TriggerId, WaiverId};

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
    /// Null leaves it as it is, like all that follow.
    pub report_only: Option<bool>,
    pub submodules: Option<Vec<String>>,
    pub gate: Option<Gate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub builds: Option<BuildOrigin>,
    pub compares_pull_requests: Option<bool>,
    pub bisect_minutes: Option<u32>,
    pub max_jobs: Option<u32>,
    /// Patterns for the branches that have a gate, trends and regressions of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub track: Option<Vec<String>>,
    /// A webhook that hears of each regression, as Slack's do. An empty text removes it. It is never shown again.
    pub notify_url: Option<String>,
    /// Whether that webhook gets a readiness report each week. Removing it turns this off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weekly_report: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewName {
    pub name: String,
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

    /// Whether a branch of this name is to have a gate of its own, as far as the limit allows.
    pub fn tracks(&self, branch: &str) -> bool {
        !tracking::matching(&self.track, self.default_branch.as_str(), [branch]).is_empty()
    }

    /// For a push to `branch`, or a pull request into it. A trigger that names none covers each one that has a gate.
    pub fn is_covered_by(&self, trigger: &Trigger, branch: &str) -> bool {
        trigger.covers_branch(branch, &self.default_branch)
            || trigger.branches.is_empty() && self.tracks(branch)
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
            gate: None,
            builds: None,
            compares_pull_requests: None,
            bisect_minutes: None,
            max_jobs: None,
            track: None,
            notify_url: None,
            weekly_report: None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub id: ProjectId,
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
    #[serde(default)]
    pub gate: Gate,
    #[serde(default)]
    pub builds: BuildOrigin,
    /// Each is compared with its merge base. A gate on regressions does so regardless.
    #[serde(default)]
    pub compares_pull_requests: bool,
    /// The host time that a new regression's bisection may take. With 0, none starts by itself.
    #[serde(default)]
    pub bisect_minutes: u32,
    /// How many open jobs it may have.
    #[serde(default)]
    pub max_jobs: u32,
    /// It has a `notify_url`.
    #[serde(default)]
    pub notifies: bool,
    #[serde(default)]
    pub weekly_report: bool,
    /// Patterns for the branches that have a gate, trends and regressions of their own.
    #[serde(default)]
    pub track: Vec<String>,
    /// How many branches match, and are not tracked because the limit is reached.
    #[serde(default)]
    pub branches_left_out: u32,
}

/// Where a branch stands under its own gate.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BranchStanding {
    pub name: Revision,
    pub is_default: bool,
    /// For each target, the job of its newest judged commit.
    pub jobs: Vec<Job>,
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

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StoredTrigger {
    pub id: TriggerId,
    pub trigger: Trigger,
    /// When a schedule is due.
    pub next_at: Option<DateTime<Utc>>,
    /// The commit that a schedule last asked for.
    pub last_sha: Option<Sha>,
    /// When the remote last listed its branches, for a push trigger that polls it.
    pub polled_at: Option<DateTime<Utc>>,
    /// Why it has not since.
    pub poll_problem: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StoredWaiver {
    pub id: WaiverId,
    pub waiver: Waiver,
    pub granted_by: String,
}
