//! What an operator asks of the lab itself: its state, its audit log, its storage, and deleting from it.

use chrono::{DateTime, Utc};
use pacegate_frames::text::{counted, rough_duration};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{AuditId, JobId, Role, RunId, TokenId};

/// Who is answering, and whom it takes the caller for.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub version: String,
    pub time: DateTime<Utc>,
    pub caller: String,
    pub role: Role,
    pub projects: Option<Vec<String>>,
}

/// Something that keeps the lab from measuring.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    /// `Host NAME` or `The queue`.
    pub subject: String,
    pub message: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: AuditId,
    pub at: DateTime<Utc>,
    /// A token's name, or a GitHub login.
    pub actor: String,
    pub token_id: Option<TokenId>,
    pub address: String,
    /// The request's method and path.
    pub action: String,
    /// Null if the request was never answered. It may still have taken effect.
    pub status: Option<u16>,
    pub detail: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub actor: Option<String>,
    /// Only entries with a lower id, for paging.
    pub before: Option<AuditId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Storage {
    /// On disk, with indexes and with space that Postgres will use again.
    pub database_bytes: u64,
    /// Largest first, like the next.
    pub uses: Vec<StorageUse>,
    pub projects: Vec<ProjectFiles>,
    /// When the projects' files were counted. Null if they have yet to be.
    pub counted_at: Option<DateTime<Utc>>,
    /// Null if files are kept for ever.
    pub keep_artifacts_seconds: Option<u64>,
    /// The latest hundred.
    pub pins: Vec<Pin>,
    #[serde(default)]
    pub builds: BuildStorage,
}

/// The store for builds, which lies outside the database.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct BuildStorage {
    pub max_bytes: u64,
    /// Since a build's last use. Null if only the cap removes builds.
    pub keep_seconds: Option<u64>,
    /// Largest first.
    pub projects: Vec<ProjectBuilds>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ProjectBuilds {
    pub project: String,
    /// Equal builds count once.
    pub builds: u64,
    /// As fetched.
    pub bytes: u64,
    /// Compressed, and with each chunk once.
    pub stored_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StorageUse {
    pub name: String,
    pub bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ProjectFiles {
    /// Null for uploads that name none.
    pub project: Option<String>,
    pub files: u64,
    /// As downloaded. They are stored compressed, and equal files once.
    pub bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Pin {
    pub run_id: RunId,
    /// Null for an upload.
    pub job_id: Option<JobId>,
    pub project: Option<String>,
    pub pinned_by: String,
}

/// Where a run stands with retention.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Keeping {
    pub pinned_by: Option<String>,
    /// When its bulky files were removed.
    pub pruned_at: Option<DateTime<Utc>>,
}

/// What retention removed.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Pruned {
    pub files: u64,
    /// As downloaded.
    pub bytes: u64,
    #[serde(default)]
    pub builds: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Confirmation {
    /// The name or number in the path, again. Without it the request is refused, and says what would go.
    pub confirm: Option<String>,
}

/// What a deletion takes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Deletion {
    /// Such as "job 12 of `game`".
    pub subject: String,
    pub jobs: i64,
    pub runs: i64,
    pub files: i64,
}

impl AuditEntry {
    pub fn answer(&self) -> &'static str {
        match self.status {
            None => "unanswered",
            Some(..400) => "accepted",
            Some(400..500) => "refused",
            Some(_) => "error",
        }
    }
}

impl Storage {
    /// How long bulky files are kept.
    pub fn retention(&self) -> String {
        period(self.keep_artifacts_seconds)
    }
}

impl BuildStorage {
    pub fn stored_bytes(&self) -> u64 {
        self.projects.iter().map(|project| project.stored_bytes).sum()
    }

    /// How long a build that nothing uses is kept.
    pub fn retention(&self) -> String {
        period(self.keep_seconds)
    }
}

fn period(seconds: Option<u64>) -> String {
    const DAY: u64 = 86_400;
    match seconds {
        None => "For ever".to_owned(),
        Some(seconds @ DAY..) => counted((seconds / DAY) as usize, "day"),
        Some(seconds) => rough_duration(seconds as f64),
    }
}

impl std::fmt::Display for Deletion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [(self.jobs, "job"), (self.runs, "run"), (self.files, "file")];
        let parts = Vec::from_iter(
            parts.iter().filter(|it| it.0 > 0).map(|&(count, noun)| counted(count as usize, noun)),
        );
        match &parts[..] {
            [] => f.write_str(&self.subject),
            [only] => write!(f, "{}, with {only}", self.subject),
            [first @ .., last] => write!(f, "{}, with {} and {last}", self.subject, first.join(", ")),
        }
    }
}
