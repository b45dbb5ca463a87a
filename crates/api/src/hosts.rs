//! The lab's machines.

use chrono::{DateTime, Utc};
use pacegate_hardware::calibration::Calibration;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_hardware::needs::{Needs, Offer};
use pacegate_hardware::profile::{Profile, Rules};
use pacegate_hardware::timeline::Cause;
use pacegate_lab::building::Candidate;
use pacegate_plan::run::Activity;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};
use utoipa::ToSchema;

use crate::{Event, JobId, RunId};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Host {
    pub name: String,
    pub labels: Vec<String>,
    /// It builds, and never measures.
    #[serde(default)]
    pub is_builder: bool,
    /// Its agent can send and fetch stored builds.
    #[serde(default)]
    pub moves_builds: bool,
    /// The built-in profile that its own is based on.
    pub profile: Profile,
    /// Null until its agent has reported them.
    pub rules: Option<Rules>,
    pub health: Health,
    /// Its agent is silent. For a drained host, `health` does not say so.
    pub offline: bool,
    /// Its agent's token is no longer in force.
    #[serde(default)]
    pub revoked: bool,
    pub activity: Activity,
    /// Why it is unqualified, and what to do about it.
    pub failures: Vec<String>,
    /// Who took it out of service, and why.
    pub drained: Option<String>,
    /// Why it has to qualify again.
    pub recheck: Option<String>,
    /// A qualification is waiting for its agent, or going on.
    pub qualifying: bool,
    /// Tools that a job has asked for in vain.
    pub missing_tools: Vec<String>,
    pub job_id: Option<JobId>,
    /// What it is doing for that job.
    pub phase: Option<String>,
    /// As last probed. The epoch's also remembers facts that are unknown at the moment.
    pub fingerprint: Fingerprint,
    pub epoch: Epoch,
    /// The latest of this epoch.
    pub calibration: Option<CalibrationRecord>,
    pub calibrated_until: Option<DateTime<Utc>>,
    pub agent_version: String,
    pub last_seen_at: DateTime<Utc>,
}

/// Only a qualified host gets jobs.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display, EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum Health {
    Unqualified,
    Offline,
    /// It has to qualify before anything else.
    Unknown,
    Maintenance,
    Qualified,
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

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CalibrationRecord {
    pub at: DateTime<Utc>,
    pub epoch: i32,
    /// Null if the workload could not run.
    pub figures: Option<Calibration>,
    pub failures: Vec<String>,
}

/// A host with what it has done lately.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HostStatus {
    #[serde(flatten)]
    pub host: Host,
    #[serde(flatten)]
    pub record: TrackRecord,
    /// The queued jobs that suit it, in order.
    pub queue: Vec<JobId>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct TrackRecord {
    /// In the last 30 days, like the next two.
    pub runs: usize,
    pub spoiled_runs: usize,
    /// The ten most frequent, including those that a trial host only noted.
    pub culprits: Vec<UsualCulprit>,
    /// The share of the time in which it had a job.
    pub utilisation_day: f64,
    pub utilisation_week: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UsualCulprit {
    pub cause: Cause,
    pub program: Option<String>,
    pub runs: usize,
    pub last_run_id: RunId,
}

/// Each list holds the latest hundred, newest first.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HostDetail {
    #[serde(flatten)]
    pub status: HostStatus,
    pub epochs: Vec<Epoch>,
    pub calibrations: Vec<CalibrationRecord>,
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Drain {
    pub reason: Option<String>,
}

impl Host {
    /// What it has at this moment.
    pub fn offer(&self) -> Offer<'_> {
        Offer {
            labels: &self.labels,
            fingerprint: &self.fingerprint,
            missing_tools: &self.missing_tools,
            is_builder: self.is_builder,
            moves_builds: self.moves_builds,
        }
    }

    /// What it has when its probes work.
    pub fn usual_offer(&self) -> Offer<'_> {
        Offer { fingerprint: &self.epoch.fingerprint, ..self.offer() }
    }

    pub fn candidate(&self) -> Candidate<'_> {
        Candidate {
            name: &self.name,
            offer: self.usual_offer(),
            is_retired: self.drained.is_some() || self.revoked,
            is_qualified: self.health == Health::Qualified,
            is_busy: self.job_id.is_some(),
        }
    }

    pub fn can_take(&self, needs: &Needs) -> bool {
        self.health == Health::Qualified && needs.are_met_by(self.offer())
    }

    pub fn profile_name(&self) -> String {
        self.rules.as_ref().map_or(self.profile.to_string(), |rules| rules.name.clone())
    }

    /// Whether contention and a poor calibration have any effect on it.
    pub fn is_enforcing(&self) -> bool {
        self.rules.as_ref().is_none_or(|rules| rules.enforce)
    }

    pub fn smallest_regression_percent(&self) -> Option<f64> {
        Some(self.calibration.as_ref()?.figures.as_ref()?.smallest_regression_percent)
    }

    /// Why it gets no jobs, and what to do about it. Empty for a qualified host.
    pub fn why_not(&self) -> Vec<String> {
        let first = match self.health {
            Health::Qualified | Health::Unqualified | Health::Offline => None,
            Health::Unknown => {
                self.recheck.as_ref().map(|why| format!("{why}; it qualifies before it takes a job"))
            }
            Health::Maintenance => self
                .drained
                .as_ref()
                .map(|why| format!("{why}; `pacegate host resume {}` brings it back", self.name)),
        };
        let absence = self.offline.then(|| match self.revoked {
            true => format!("its token was revoked; `pacegate host enrol {}` makes another", self.name),
            false => "its agent has stopped answering; start `pacegate agent` on it".to_owned(),
        });
        first.into_iter().chain(absence).chain(self.failures.clone()).collect()
    }
}

impl TrackRecord {
    /// Nothing, if it has had no runs.
    pub fn spoiled_percent(&self) -> Option<f64> {
        (self.runs > 0).then(|| self.spoiled_runs as f64 / self.runs as f64 * 100.0)
    }
}
