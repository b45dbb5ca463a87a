//! What someone asks to have measured.

use pacegate_plan::git::Revision;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use crate::WorkflowRun;

pub const PRIORITIES: std::ops::RangeInclusive<i32> = -100..=100;

/// An empty list asks for all that the project requires.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    #[serde(rename = "ref")]
    pub git_ref: Revision,
    /// The branch that the commit is to be merged into, whose gate then judges it. One that is not tracked means the
    /// default branch. Null goes by where `ref` lies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub into: Option<Revision>,
    /// Makes it a backfill of first-parent commits up to `ref`, which waits behind other work.
    pub range: Option<Range>,
    /// Takes `pacegate.toml` and the inputs from here, for commits older than they are.
    pub config_ref: Option<Revision>,
    #[serde(default)]
    pub targets: Vec<String>,
    #[serde(default)]
    pub scenarios: Vec<String>,
    #[serde(default)]
    pub presets: Vec<String>,
    pub repeats: Option<u32>,
    /// From -100 to 100; higher goes first. By default 0, and -1 for a backfill.
    pub priority: Option<i32>,
    /// The same request from the same run gets the same jobs, and cancelling the run withdraws it.
    pub workflow_run: Option<WorkflowRun>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Range {
    /// Leaves out this commit and its ancestors, as git's `A..B` does.
    pub after: Option<Revision>,
    /// Only the newest so many.
    pub last: Option<u32>,
    /// Only every n-th, counting back from the newest.
    pub every: Option<u32>,
}

/// What someone asked for.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Request {
    pub source: RequestSource,
    pub requested_by: String,
    #[serde(rename = "ref")]
    pub git_ref: String,
    pub sha_origin: ShaOrigin,
    pub workflow_run: Option<WorkflowRun>,
    pub pull_request: Option<i32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum RequestSource {
    Webhook,
    Api,
    Backfill,
    Push,
    PullRequest,
    /// A merge queue.
    MergeGroup,
    Schedule,
    /// A workflow, with its Actions token.
    Actions,
    /// A check run's button.
    CheckRun,
    Bisection,
    /// A host's.
    NewEpoch,
    /// pacegate's own, for a commit that its series' host has not measured.
    Gap,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum ShaOrigin {
    /// The request named the commit.
    Given,
    /// The ref's tip when the request arrived, which may be newer than when it was sent.
    TipAtReceipt,
    /// The commit that its workflow run began on.
    WorkflowRun,
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, by {}", self.requested_by, self.source.to_string().replace('_', " "))?;
        self.workflow_run.map_or(Ok(()), |run| write!(f, " ({run})"))
    }
}
