//! Runs and their files.

use std::collections::BTreeMap;

use pacegate_analysis::Explanation;
use pacegate_core::envelope::Envelope;
use pacegate_core::fingerprint::Fingerprint;
use pacegate_core::gate::{Check, FrameEvidence, Verdict};
use pacegate_core::git::Sha;
use pacegate_core::metric::Metric;
use pacegate_core::outcome::RunOutcome;
use pacegate_core::profile::Profile;
use pacegate_core::run::RunRecord;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RunSummary {
    pub id: i64,
    pub scenario: String,
    pub preset: String,
    pub repeat: u32,
    pub attempt: i32,
    /// In a comparison, it is a run of `base_sha`.
    #[serde(default)]
    pub is_baseline: bool,
    pub outcome: RunOutcome,
    pub headline: String,
    pub failures: Vec<String>,
    pub summary: pacegate_core::gate::Summary,
    /// It arrived after its lease had ended: kept as evidence, and counted nowhere.
    pub superseded: bool,
}

/// What a check run tells of a run.
#[derive(Debug, Clone, Deserialize)]
pub struct RunFigures {
    pub id: i64,
    pub scenario: String,
    pub preset: String,
    pub checks: BTreeMap<Metric, Check>,
    pub worst_frame: Option<FrameEvidence>,
    pub explanation: Option<Explanation>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: i64,
    pub job_id: i64,
    pub project: String,
    pub sha: Sha,
    pub subject: String,
    pub host: String,
    pub epoch: i32,
    /// That epoch's.
    pub fingerprint: Fingerprint,
    pub profile: Profile,
    pub superseded: bool,
    pub record: RunRecord,
    pub verdict: Verdict,
    pub envelope: Envelope,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Artifact {
    pub id: i64,
    pub run_id: Option<i64>,
    /// Files of all but the job's last attempt lie under `attempt-N/`.
    pub path: String,
    pub size: u64,
    pub sha256: String,
}
