//! The lab's GitHub App, and what a workflow sends and gets.

use chrono::{DateTime, Utc};
use pacegate_lab::merge::Conclusion;
use pacegate_plan::git::{Revision, Sha};
use pacegate_plan::plan::Selection;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Job;

/// An App that exists already. It has no `Debug`, so that its secrets cannot be logged.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewApp {
    /// `https://github.com`, or an Enterprise Server's address.
    pub site: String,
    pub app_id: i64,
    pub private_key: String,
    /// Null if the App has the server's own.
    pub webhook_secret: Option<String>,
    /// Null leaves signing in with GitHub off.
    pub client_secret: Option<String>,
    /// Where people open the dashboard. It is also the audience of Actions tokens.
    pub dashboard_url: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct GitHubStatus {
    /// Null until one is connected.
    pub app: Option<ConnectedApp>,
    pub installations: Vec<Installation>,
    /// Why the installations could not be listed.
    pub problem: Option<String>,
    /// The oldest hundred commits whose check runs are waiting to be sent.
    pub unsent: Vec<Unsent>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ConnectedApp {
    pub site: String,
    pub app_id: i64,
    pub slug: String,
    pub install_url: String,
    pub dashboard_url: String,
    pub signs_in: bool,
    /// When its list of deliveries was last read, and what went wrong since.
    pub polled_at: Option<DateTime<Utc>>,
    pub poll_problem: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Installation {
    pub account: String,
    /// A suspension, or permissions and events that the lab needs and lacks.
    pub problems: Vec<String>,
    pub repositories: Vec<InstalledRepository>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct InstalledRepository {
    /// `owner/name`.
    pub name: String,
    pub private: bool,
    pub project: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Unsent {
    pub project: String,
    pub sha: Sha,
    pub since: DateTime<Utc>,
    pub next_try_at: DateTime<Utc>,
    pub problem: Option<String>,
}

/// One attempt of a run of a GitHub Actions workflow.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkflowRun {
    pub id: i64,
    pub attempt: i32,
}

/// The project and the workflow run come from the Actions token.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionsSubmission {
    /// The run's own commit or an ancestor of it. For a pull request, its head.
    pub sha: Option<Revision>,
    #[serde(default)]
    pub selection: Selection,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ActionsReceipt {
    pub jobs: Vec<Job>,
    /// Reads this project alone, for as long as a workflow can wait. An Actions token lasts only minutes.
    pub token: String,
}

/// What a job's check run says.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobReport {
    /// The outcome after the project's waivers. Null until the end.
    pub conclusion: Option<Conclusion>,
    pub title: String,
    /// Markdown.
    pub summary: String,
}

impl std::fmt::Display for WorkflowRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "workflow run {}, attempt {}", self.id, self.attempt)
    }
}
