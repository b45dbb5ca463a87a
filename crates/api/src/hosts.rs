//! The lab's machines.

use chrono::{DateTime, Utc};
use pacegate_core::fingerprint::Fingerprint;
use pacegate_core::profile::Profile;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Host {
    pub name: String,
    pub labels: Vec<String>,
    pub profile: Profile,
    pub health: Health,
    /// Why it is unqualified, and what to do about it.
    pub failures: Vec<String>,
    pub job_id: Option<i64>,
    /// What it is doing for that job.
    pub phase: Option<String>,
    pub epoch: Epoch,
    pub agent_version: String,
    pub last_seen_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    Qualified,
    Unqualified,
    Offline,
}

/// A stretch in which a host's fingerprint did not change.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Epoch {
    /// From 1, for each host.
    pub number: i32,
    pub fingerprint: Fingerprint,
    /// What differs from the epoch before.
    pub changes: Vec<String>,
    pub started_at: DateTime<Utc>,
}
