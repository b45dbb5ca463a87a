//! Builds that are made elsewhere, and supplied for a commit.

use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use crate::Submission;

/// It ends the workload of a supplied build's run. Such a build may be made in another way than ours, so their
/// numbers are kept in series of their own.
pub const SUPPLIED_WORKLOAD: &str = "+supplied";

/// Where a project's jobs get their builds, unless they come with one.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum BuildOrigin {
    /// The lab builds each commit.
    #[default]
    Own,
    /// The newest that was supplied for the commit.
    Outside,
}

/// What a submission would measure, which is worth knowing before a long transfer.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BuildCheck {
    pub sha: Sha,
    pub subject: String,
    pub paths: Vec<NeededPath>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NeededPath {
    pub scenario: String,
    /// From the top of the build.
    pub path: String,
    pub role: PathRole,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PathRole {
    Program,
    /// An input, or an interpreter's script.
    File,
    /// The one that the game starts in.
    Folder,
    /// A word of the command, which need not be a path at all.
    Argument,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewBuild {
    /// Of files that have been sent to the project's store.
    pub listing: String,
    /// As its check named it, since the ref may have moved during the transfer.
    pub sha: Sha,
    /// The folder in which it was built, below which its debug information names the sources.
    pub source_root: Option<String>,
    pub submission: Submission,
}

/// Lets a workflow run supply builds of one commit.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SupplierToken {
    pub project: String,
    pub sha: Sha,
    /// It also reads the project, for as long as a workflow can wait.
    pub token: String,
}
