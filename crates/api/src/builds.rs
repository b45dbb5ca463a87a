//! Builds that are made once, or supplied, and then sent to every host that measures them.

use pacegate_frames::text::counted;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{BuildId, JobId};

/// A folder that the store has whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StoredFiles {
    /// The hash of the list of its files and their chunks.
    pub listing: String,
    pub files: u64,
    pub bytes: u64,
}

/// The build that a job measures.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StoredBuild {
    pub id: BuildId,
    /// The token or person that brought it from elsewhere. Null for one of ours.
    pub supplied_by: Option<String>,
    /// Where one of ours was made, and the job that has its log, unless that is deleted.
    pub host: Option<String>,
    pub job_id: Option<JobId>,
    pub files: u64,
    pub bytes: u64,
}

impl std::fmt::Display for StoredBuild {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.supplied_by, self.host.as_ref().zip(self.job_id)) {
            (Some(by), _) => write!(f, "supplied by {by}")?,
            (None, Some((host, job_id))) => write!(f, "made on {host} in job {job_id}")?,
            (None, None) => write!(f, "made in a job that is deleted")?,
        }
        write!(f, " ({}, {})", counted(self.files as usize, "file"), bytesize::ByteSize(self.bytes))
    }
}
