//! The protocol between an agent and the server. Every call is safe to repeat.

use pacegate_hardware::calibration::Calibration;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_hardware::needs::Needs;
use pacegate_hardware::profile::Qualification;
use pacegate_plan::git::{RepoUrl, Sha};
use pacegate_plan::plan::{Plan, Slot};
use pacegate_plan::run::Activity;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{AttemptEnding, JobId, LeaseId, ProjectId, Side, StoredBuild};

pub const MAX_LOG_TAIL_BYTES: u64 = 32 << 10;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Identity {
    pub name: String,
    /// Random and kept in the agent's data folder, so that two agents cannot pass for one host.
    pub key: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HostReport {
    pub identity: Identity,
    pub labels: Vec<String>,
    pub agent_version: String,
    pub qualification: Qualification,
    /// Tools that a job has asked for in vain.
    pub missing_tools: Vec<String>,
    /// It builds, and never measures.
    #[serde(default)]
    pub is_builder: bool,
    /// Its agent can send and fetch stored builds.
    #[serde(default)]
    pub moves_builds: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CalibrationReport {
    pub identity: Identity,
    pub figures: Option<Calibration>,
    pub failures: Vec<String>,
}

/// What a host should do next.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Orders {
    /// Nothing came up; ask again.
    Idle,
    /// Probe the machine and report, and calibrate if it keeps its rules.
    Qualify,
    /// Check out, build and measure.
    Measure { assignment: Box<Assignment> },
    /// Check out, build, and store the builds of these recipes.
    Build { assignment: Box<Assignment>, recipes: Sides<String> },
    /// Fetch these builds, and measure them.
    MeasureBuilds { assignment: Box<Assignment>, builds: Box<Sides<BuildToFetch>> },
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Sides<T> {
    pub commit: T,
    pub baseline: Option<T>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BuildToFetch {
    pub build: StoredBuild,
    pub listing: String,
    pub toolchain: Fingerprint,
    pub source_root: Option<String>,
}

/// What a builder would make, or has made, of one of its job's commits.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BuildOffer {
    pub side: Side,
    pub toolchain: Fingerprint,
    pub source_root: String,
    /// Null to ask only whether such a build is stored.
    pub listing: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Assignment {
    pub lease_id: LeaseId,
    pub job_id: JobId,
    pub project: String,
    /// Unlike its name, no later project gets it.
    #[serde(default)]
    pub project_id: ProjectId,
    pub repo: RepoUrl,
    pub sha: Sha,
    /// The commit that it is compared with.
    pub base_sha: Option<Sha>,
    pub config_sha: Option<Sha>,
    /// The commit gets a tree of its own and no secrets.
    pub from_fork: bool,
    pub plan: Plan,
    pub needs: Needs,
    /// Runs that earlier attempts finished.
    pub done: Vec<Slot>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Heartbeat {
    /// Each of these three is null when it has not changed.
    pub phase: Option<String>,
    pub activity: Option<Activity>,
    pub log_tail: Option<String>,
    /// Holds the answer until the job is cancelled or the next beat is due.
    #[serde(default)]
    pub hold: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HeartbeatReply {
    /// The job was cancelled, or the lease is over.
    pub stop: bool,
}

/// Gives back the token that a checkout was lent.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CheckedOut {
    pub token: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Upload {
    pub path: String,
    pub sha256: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Finish {
    pub ending: AttemptEnding,
    pub message: Option<String>,
    /// For an `error`, whose checkout or build it was. Without it, a comparison's error is put down to neither commit.
    pub failed_side: Option<Side>,
    pub log_tail: String,
}

/// What became of results that could not be sent.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum SetAside {
    /// They stay on the host.
    Kept { why: String },
    /// The host deletes them once this is answered.
    Removed { why: String },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Caches {
    pub projects: Vec<String>,
}
