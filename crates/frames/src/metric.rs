//! The numbers that the gate measures and a trend follows.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};
use utoipa::ToSchema;

use crate::text::decimal;

/// The eleven checks, in the order in which their failures are listed, and then what only has a trend.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumIter,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Metric {
    UntimedPresentationFrames,
    IntervalP95Ms,
    IntervalP99Ms,
    IntervalMaxMs,
    CpuP95Ms,
    GpuP95Ms,
    UploadMaxBytes,
    PostPlayableAssetWork,
    HitchesPerMinute,
    LongestClusterFrames,
    MissingGpuSampleFraction,
    LoadSeconds,
    DrawsP95,
}

impl Metric {
    pub fn title(self) -> &'static str {
        match self {
            Self::UntimedPresentationFrames => "Untimed frames",
            Self::IntervalP95Ms => "Interval p95",
            Self::IntervalP99Ms => "Interval p99",
            Self::IntervalMaxMs => "Longest interval",
            Self::CpuP95Ms => "CPU p95",
            Self::GpuP95Ms => "GPU p95",
            Self::UploadMaxBytes => "Largest upload",
            Self::PostPlayableAssetWork => "Asset work in play",
            Self::HitchesPerMinute => "Hitches per minute",
            Self::LongestClusterFrames => "Hitches in a row",
            Self::MissingGpuSampleFraction => "Missing GPU samples",
            Self::LoadSeconds => "Load time",
            Self::DrawsP95 => "Draws p95",
        }
    }

    /// Whether a budget can limit it.
    pub fn is_check(self) -> bool {
        !matches!(self, Self::LoadSeconds | Self::DrawsP95)
    }

    /// Checks on the evidence rather than the game: past one of these a run is invalid, not failed.
    pub fn judges_evidence(self) -> bool {
        matches!(self, Self::UntimedPresentationFrames | Self::MissingGpuSampleFraction)
    }

    /// Whether frame intervals are all that it takes to measure this.
    pub fn needs_intervals_only(self) -> bool {
        !matches!(
            self,
            Self::CpuP95Ms
                | Self::GpuP95Ms
                | Self::UploadMaxBytes
                | Self::PostPlayableAssetWork
                | Self::MissingGpuSampleFraction
                | Self::LoadSeconds
                | Self::DrawsP95
        )
    }

    /// The smallest change from `typical` that is worth anyone's attention.
    pub fn least_change(self, typical: f64) -> f64 {
        let (share, least) = match self {
            Self::IntervalP95Ms | Self::CpuP95Ms | Self::GpuP95Ms => (0.02, 0.1),
            Self::IntervalP99Ms => (0.05, 0.5),
            Self::IntervalMaxMs => (0.1, 2.0),
            Self::UploadMaxBytes => (0.1, 65_536.0),
            Self::LoadSeconds => (0.05, 0.1),
            Self::DrawsP95 => (0.05, 2.0),
            Self::MissingGpuSampleFraction => (0.1, 0.01),
            _ => (0.1, 0.5),
        };
        f64::max(share * typical, least)
    }

    pub fn is_interval(self) -> bool {
        matches!(self, Self::IntervalP95Ms | Self::IntervalP99Ms | Self::IntervalMaxMs)
    }

    /// The check that one of a verdict's failures is about.
    pub fn of_failure(failure: &str) -> Option<Self> {
        let on_display =
            || Self::iter().find(|it| failure.starts_with(&format!("{} on the display", it.title())));
        failure.split(' ').next()?.parse().ok().or_else(on_display)
    }

    /// For a count, what one more adds in a run of this length. Otherwise 0.
    pub fn step(self, seconds: f64) -> f64 {
        match self {
            Self::HitchesPerMinute => 60.0 / seconds.max(1e-3),
            Self::UntimedPresentationFrames | Self::PostPlayableAssetWork | Self::LongestClusterFrames => 1.0,
            _ => 0.0,
        }
    }

    /// The unit that people read, and how many stored units make one.
    pub fn display_unit(self) -> (&'static str, f64) {
        match self {
            Self::IntervalP95Ms | Self::IntervalP99Ms | Self::IntervalMaxMs => ("ms", 1.0),
            Self::CpuP95Ms | Self::GpuP95Ms => ("ms", 1.0),
            Self::UploadMaxBytes => ("MiB", 1_048_576.0),
            Self::MissingGpuSampleFraction => ("%", 0.01),
            Self::LoadSeconds => ("s", 1.0),
            _ => ("", 1.0),
        }
    }

    pub fn format(self, value: f64) -> String {
        self.format_to(value, 2)
    }

    /// Formats a value with enough decimals that it differs visibly from a budget that it exceeds.
    pub fn format_against(self, value: f64, budget: Option<f64>) -> String {
        let Some(budget) = budget.filter(|&budget| value > budget) else { return self.format(value) };
        let distinct = |&places: &usize| self.format_to(value, places) != self.format_to(budget, places);
        self.format_to(value, (2..17).find(distinct).unwrap_or(17))
    }

    fn format_to(self, value: f64, places: usize) -> String {
        let (unit, size) = self.display_unit();
        format!("{} {unit}", decimal(value / size, places)).trim_end().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metric_has_one_name_in_json_and_text() {
        for metric in Metric::iter() {
            assert_eq!(serde_json::to_value(metric).unwrap(), metric.to_string());
        }
        assert_eq!(Metric::IntervalP95Ms.to_string(), "interval_p95_ms");
    }

    #[test]
    fn a_failure_on_the_display_is_of_its_check_and_a_freeze_is_of_none() {
        let failures =
            ["interval_p99_ms exceeded budget", "Interval p99 on the display is 33 ms", "the game froze"];
        assert_eq!(
            failures.map(Metric::of_failure),
            [Some(Metric::IntervalP99Ms), Some(Metric::IntervalP99Ms), None]
        );
    }

    #[test]
    fn a_value_just_over_budget_does_not_print_as_the_budget() {
        assert_eq!(Metric::IntervalP95Ms.format_against(18.0004, Some(18.0)), "18.0004 ms");
        assert_eq!(Metric::IntervalP95Ms.format_against(17.9994, Some(18.0)), "18 ms");
    }
}
