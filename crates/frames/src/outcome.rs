//! How runs and jobs end.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

/// Declared in order of precedence: the first that applies wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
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
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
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

/// Gives the outcome of a job that consists of this one run.
impl From<RunOutcome> for JobOutcome {
    fn from(run: RunOutcome) -> Self {
        match run {
            RunOutcome::Pass => Self::Pass,
            RunOutcome::Fail => Self::Fail,
            RunOutcome::Invalid | RunOutcome::Spoiled => Self::Inconclusive,
        }
    }
}

impl JobOutcome {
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
    use super::*;

    #[test]
    fn exit_codes_follow_the_worst_job() {
        use JobOutcome as J;
        let cases: [&[J]; 5] =
            [&[J::Pass], &[J::Error, J::Fail], &[J::Inconclusive, J::Error], &[J::Pass, J::Cancelled], &[]];
        assert_eq!(cases.map(J::exit_code), [0, 1, 2, 3, 3]);
    }
}
