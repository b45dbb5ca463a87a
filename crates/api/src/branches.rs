//! Branches that have a gate, trends and regressions of their own.

use pacegate_plan::git::{Revision, Sha};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::BranchId;

/// One that is tracked, or was.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Branch {
    pub id: BranchId,
    pub name: Revision,
    pub tip: Sha,
    /// The last position that it shares with the default branch, or -1.
    pub fork: i32,
    /// False once it is deleted or no longer matches.
    pub is_tracked: bool,
}

/// The `pacegate.toml` that set a job's budgets.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobGate {
    pub branch: String,
    /// The branch's tip when the job was asked for.
    pub sha: Sha,
    pub is_default: bool,
    /// The project tracks no branches, and this is its default one.
    pub is_the_only: bool,
}

/// With the names in backticks.
impl std::fmt::Display for JobGate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` at `{}`", self.branch, self.sha.short())
    }
}
