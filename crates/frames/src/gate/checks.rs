//! Numbers against a budget.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Measurements;
use crate::budget::Budget;
use crate::metric::Metric;
use crate::outcome::RunOutcome;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    /// Null when the capture did not measure it.
    pub measured: Option<f64>,
    /// Null when the project turned the check off.
    pub budget: Option<f64>,
    /// Null when the check is off. An unmeasured check that is on does not pass.
    pub passed: Option<bool>,
}

/// A rule of the budget that a run broke. The wording is Standard of Iron's.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Breach {
    #[error("{0} exceeded budget")]
    Exceeded(Metric),
    #[error("{0} has a budget but was not measured")]
    Unmeasured(Metric),
    #[error("requires at least {frames} frames and {seconds} seconds")]
    TooShort { frames: usize, seconds: f64 },
}

impl Breach {
    /// The metric, if this is a limit on the intervals themselves.
    pub(super) fn of_pacing(&self) -> Option<Metric> {
        let Self::Exceeded(metric) = *self else { return None };
        (metric.needs_intervals_only() && !metric.judges_evidence()).then_some(metric)
    }

    pub fn outcome(&self) -> RunOutcome {
        match self {
            Self::Exceeded(metric) if !metric.judges_evidence() => RunOutcome::Fail,
            _ => RunOutcome::Invalid,
        }
    }
}

/// Applies every limit, with no tolerance.
pub fn check(measured: &Measurements, budget: &Budget) -> (BTreeMap<Metric, Check>, Vec<Breach>) {
    let mut checks = BTreeMap::new();
    let mut breaches = Vec::new();
    for (&metric, &limit) in &budget.limits {
        let value = measured.metrics.get(&metric).copied();
        let passed = limit.map(|limit| value.is_some_and(|value| value <= limit));
        checks.insert(metric, Check { measured: value, budget: limit, passed });
        if passed == Some(false) {
            breaches.push(if value.is_some() {
                Breach::Exceeded(metric)
            } else {
                Breach::Unmeasured(metric)
            });
        }
    }
    if measured.frames < budget.min_frames || measured.elapsed_ms < budget.min_seconds * 1000.0 {
        // Standard of Iron lists the length rule just before the last check.
        let last = Breach::Exceeded(Metric::MissingGpuSampleFraction);
        let place = breaches.iter().position(|breach| *breach == last).unwrap_or(breaches.len());
        breaches.insert(place, Breach::TooShort { frames: budget.min_frames, seconds: budget.min_seconds });
    }
    (checks, breaches)
}
