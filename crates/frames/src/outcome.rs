//! How runs and jobs end.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

/// Declared in order of precedence: the first that applies wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunOutcome {
    /// The host got in the way.
    Spoiled,
    /// The evidence is not enough.
    Invalid,
    Fail,
    Pass,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobOutcome {
    Pass,
    Fail,
    Inconclusive,
    /// The checkout, the configuration or the build failed.
    Error,
    Cancelled,
}

impl RunOutcome {
    /// Whether the run says something about the code, and so enters a series.
    pub fn is_trustworthy(self) -> bool {
        matches!(self, Self::Pass | Self::Fail)
    }
}

impl JobOutcome {
    /// The outcome of a job that planned `planned` runs. A spoiled run leaves its place empty.
    pub fn of_runs(runs: &[RunOutcome], planned: usize) -> Self {
        let passed = runs.iter().filter(|&&run| run == RunOutcome::Pass).count();
        if runs.contains(&RunOutcome::Fail) {
            Self::Fail
        } else if runs.contains(&RunOutcome::Invalid) || passed < planned.max(1) {
            Self::Inconclusive
        } else {
            Self::Pass
        }
    }

    /// A failed run outranks an error: what was measured stands, whatever went wrong afterwards.
    pub fn after_error(self) -> Self {
        if self == Self::Fail { self } else { Self::Error }
    }

    /// The exit code for several jobs together: a failure outranks an error, which outranks doubt.
    pub fn exit_code(outcomes: &[Self]) -> u8 {
        if outcomes.contains(&Self::Fail) {
            1
        } else if outcomes.contains(&Self::Error) {
            2
        } else if !outcomes.is_empty() && outcomes.iter().all(|&outcome| outcome == Self::Pass) {
            0
        } else {
            3
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RunOutcome::*;
    use super::*;

    #[test]
    fn a_job_passes_only_when_every_planned_run_passed() {
        assert_eq!(JobOutcome::of_runs(&[Pass, Spoiled, Pass], 2), JobOutcome::Pass);
        assert_eq!(JobOutcome::of_runs(&[Pass, Spoiled], 2), JobOutcome::Inconclusive);
        assert_eq!(JobOutcome::of_runs(&[Pass, Pass, Invalid], 2), JobOutcome::Inconclusive);
        assert_eq!(JobOutcome::of_runs(&[], 0), JobOutcome::Inconclusive);
        assert_eq!(JobOutcome::of_runs(&[Invalid, Fail], 3), JobOutcome::Fail);
    }

    #[test]
    fn exit_codes_follow_the_worst_job() {
        use JobOutcome as J;
        let cases: [&[J]; 5] =
            [&[J::Pass], &[J::Error, J::Fail], &[J::Inconclusive, J::Error], &[J::Pass, J::Cancelled], &[]];
        assert_eq!(cases.map(J::exit_code), [0, 1, 2, 3, 3]);
    }
}
