//! Numbers against a budget.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::budget::{Budget, MAX_MISSING_SAMPLE_FRACTION};
use crate::measurements::Measurements;
use crate::metric::{Better, Metric, ProjectMetrics};
use crate::reason::Reason;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    /// Null when the capture did not measure it.
    pub measured: Option<f64>,
    /// Null when the project turned the check off.
    pub budget: Option<f64>,
    /// Null when the check is off. An unmeasured check that is on does not pass.
    pub passed: Option<bool>,
}

impl Check {
    pub fn new(measured: Option<f64>, budget: Option<f64>, better: Better) -> Self {
        let passed = budget.map(|limit| measured.is_some_and(|value| better.meets(value, limit)));
        Self { measured, budget, passed }
    }

    /// The limit, if the value was measured and misses it.
    pub fn exceeded_limit(&self) -> Option<f64> {
        self.budget.filter(|_| self.passed == Some(false) && self.measured.is_some())
    }

    /// Returns the reason why the check did not pass, if it did not.
    pub fn reason(&self, metric: Metric, own: &ProjectMetrics) -> Option<Reason> {
        (self.passed == Some(false)).then(|| match self.measured.zip(self.budget) {
            Some((measured, limit)) => Reason::OverBudget {
                metric,
                measured,
                limit,
                definition: own.get(metric).cloned().map(Box::new),
            },
            None => Reason::Unmeasured { metric, why: None },
        })
    }
}

/// Applies every limit, and gives the rules of the budget that were broken.
pub fn check(measured: &Measurements, budget: &Budget) -> (BTreeMap<Metric, Check>, Vec<Reason>) {
    let apply = |(&metric, &limit)| {
        let better = budget.metrics.definition(metric).better;
        (metric, Check::new(measured.metrics.get(&metric).copied(), limit, better))
    };
    let checks: BTreeMap<_, _> = budget.limits.iter().map(apply).collect();
    let mut broken: Vec<_> =
        checks.iter().filter_map(|(&metric, it)| it.reason(metric, &budget.metrics)).collect();
    if measured.frames < budget.min_frames || measured.elapsed_ms < budget.min_seconds * 1000.0 {
        // Standard of Iron lists the length rule just before its last check.
        let is_last = |reason: &Reason| reason.exceeded_check() == Some(Metric::MISSING_GPU_SAMPLE_FRACTION);
        let place = broken.iter().position(is_last).unwrap_or(broken.len());
        broken.insert(place, Reason::TooShort { frames: budget.min_frames, seconds: budget.min_seconds });
    }
    (checks, broken)
}

/// Says so if a limit rests on the CPU times of too few frames. `cpu` is the run's metric of them, or a section's.
pub(super) fn missing_cpu(measured: &Measurements, budget: &Budget, cpu: Metric) -> Option<String> {
    let headroom = cpu.section().map_or(Metric::CPU_HEADROOM, |name| Metric::CPU_HEADROOM.in_section(name));
    let is_judged =
        budget.limit(cpu).or(budget.limit(headroom)).is_some() && measured.metrics.contains_key(&cpu);
    (is_judged && measured.missing_cpu_fraction > MAX_MISSING_SAMPLE_FRACTION).then(|| {
        format!("cpu_ms is missing from {:.1}% of the frames", measured.missing_cpu_fraction * 100.0)
    })
}
