//! How much a host's own noise moves a fixed workload.

use pacegate_frames::statistics::percentile;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::profile::Rules;

/// The width from the 10th to the 90th percentile of a normal distribution, in standard deviations.
const CENTRAL_WIDTH: f64 = 2.563;
/// (1.96 + 0.84) × √(2 ÷ 3): three runs against three, found four times in five at the 5% level.
const DETECTABLE_DEVIATIONS: f64 = 2.286;

/// Calibrations are stored, so new fields need a default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Calibration {
    /// The median time of the CPU-bound work.
    pub cpu_ms: f64,
    pub cpu_spread_percent: f64,
    pub memory_ms: f64,
    pub memory_spread_percent: f64,
    /// How late a sleeping thread wakes, at the 99th percentile.
    pub wake_lateness_ms: f64,
    /// Null where the display server does not report its refreshes.
    pub presentation_spread_ms: Option<f64>,
    /// A floor: a game adds noise of its own.
    pub smallest_regression_percent: f64,
}

/// The times of each repetition, in milliseconds.
#[derive(Debug, Default)]
pub struct Timings {
    pub cpu: Vec<f64>,
    pub memory: Vec<f64>,
    pub wake_lateness: Vec<f64>,
    pub presentation_intervals: Vec<f64>,
}

impl Calibration {
    /// Returns `None` unless all the work was timed.
    pub fn of(mut timings: Timings) -> Option<Self> {
        let (cpu_ms, memory_ms) = (percentile(&mut timings.cpu, 50)?, percentile(&mut timings.memory, 50)?);
        let cpu_spread_percent = deviation(&mut timings.cpu)? / cpu_ms * 100.0;
        let memory_spread_percent = deviation(&mut timings.memory)? / memory_ms * 100.0;
        (cpu_ms > 0.0 && memory_ms > 0.0).then_some(Self {
            cpu_ms,
            cpu_spread_percent,
            memory_ms,
            memory_spread_percent,
            wake_lateness_ms: percentile(&mut timings.wake_lateness, 99)?,
            presentation_spread_ms: deviation(&mut timings.presentation_intervals),
            smallest_regression_percent: cpu_spread_percent.max(memory_spread_percent)
                * DETECTABLE_DEVIATIONS,
        })
    }

    /// Each says how to fix it.
    pub fn failures(&self, rules: &Rules) -> Vec<String> {
        let mut failures = Vec::new();
        let mut check = |what: &str, value: Option<f64>, (limit, unit): (f64, &str), remedy: &str| {
            failures.extend(value.filter(|&value| rules.enforce && value > limit).map(|value| {
                format!("calibration: {what} {value:.2}{unit}, over the limit of {limit}{unit}; {remedy}")
            }));
        };
        let (cpu, memory) = (Some(self.cpu_spread_percent), Some(self.memory_spread_percent));
        let limit = (rules.max_spread_percent, "%");
        check("fixed CPU work varies by", cpu, limit, "check the cooling and the governor");
        check("fixed memory work varies by", memory, limit, "stop what shares the memory bus");
        let (lateness, limit) = (Some(self.wake_lateness_ms), (rules.max_wake_lateness_ms, " ms"));
        check("threads wake late by", lateness, limit, "stop other work, and check power saving");
        let (spread, limit) = (self.presentation_spread_ms, (rules.max_presentation_spread_ms, " ms"));
        check("the display's refreshes vary by", spread, limit, "check the compositor and variable refresh");
        failures
    }
}

/// An estimate of the standard deviation that one stall does not move.
fn deviation(values: &mut [f64]) -> Option<f64> {
    Some((percentile(values, 90)? - percentile(values, 10)?) / CENTRAL_WIDTH)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Profile;

    fn with_cpu(cpu: Vec<f64>) -> Calibration {
        let timings =
            Timings { cpu, memory: vec![8.0; 20], wake_lateness: vec![0.1; 20], ..Timings::default() };
        Calibration::of(timings).unwrap()
    }

    #[test]
    fn one_stall_is_no_noise_and_a_wide_spread_is() {
        let reference = Profile::Reference.into();
        let stalled = with_cpu([vec![10.0; 19], vec![90.0]].concat());
        assert_eq!((stalled.smallest_regression_percent, stalled.failures(&reference)), (0.0, vec![]));

        let noisy = with_cpu([10.0, 12.563].repeat(10));
        assert_eq!(format!("{:.2}", noisy.smallest_regression_percent), "22.86");
        assert!(noisy.failures(&reference)[0].starts_with("calibration: fixed CPU work varies by 10.00%"));
        assert!(noisy.failures(&Rules { enforce: false, ..reference }).is_empty());
        assert_eq!(Calibration::of(Timings::default()), None);
    }
}
