//! What an operator asks of the lab itself: its state, its audit log and its storage.

use chrono::{DateTime, Utc};
use pacegate_frames::text::{counted, rough_duration};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Role;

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
    pub id: i64,
    pub at: DateTime<Utc>,
    /// A token's name, or a GitHub login.
    pub actor: String,
    pub token_id: Option<i64>,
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
    pub before: Option<i64>,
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
    pub run_id: i64,
    /// Null for an upload.
    pub job_id: Option<i64>,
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
        const DAY: u64 = 86_400;
        match self.keep_artifacts_seconds {
            None => "For ever".to_owned(),
            Some(seconds @ DAY..) => counted((seconds / DAY) as usize, "day"),
            Some(seconds) => rough_duration(seconds as f64),
        }
    }
}
