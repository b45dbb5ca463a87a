//! Whether a pass has lost most of its headroom. Under a frame cap, that is all the warning there is.

use std::fmt;

use pacegate_frames::metric::Metric;
use pacegate_frames::statistics::upper_median;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const HEADROOMS: [Metric; 2] = [Metric::CPU_HEADROOM, Metric::GPU_HEADROOM];
/// How many of the default branch's runs say what is usual.
pub const RECENT_RUNS: i64 = 15;

/// One series in which a job has less than half the headroom that the default branch's recent runs had.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LostHeadroom {
    pub scenario: String,
    pub preset: String,
    pub metric: Metric,
    /// The median of the job's runs, as a share of a frame's time.
    pub left: f64,
    /// The median of those recent runs.
    pub usual: f64,
    /// The tracked branch that those are of. Null for the default branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

/// Returns what is left and what is usual, if most is gone. Half of next to nothing is only noise.
pub fn loss(metric: Metric, own: &[f64], recent: &[f64]) -> Option<[f64; 2]> {
    let (left, usual) = (upper_median(own.iter().copied())?, upper_median(recent.iter().copied())?);
    let matters = usual - left >= metric.defined_by(None).least_change(usual);
    (usual > 0.0 && left < usual / 2.0 && matters).then_some([left, usual])
}

/// A sentence, with the project's names in backticks.
impl fmt::Display for LostHeadroom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let definition = self.metric.defined_by(None);
        let [left, usual] = [self.left, self.usual].map(|share| definition.format(share));
        let branch = self.branch.as_ref().map_or("the default branch".to_owned(), |name| format!("`{name}`"));
        write!(
            f,
            "{} of `{} / {}` is down to {left}, from {usual} in {branch}'s recent runs.",
            definition.title, self.scenario, self.preset
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loss_of_more_than_half_that_is_no_noise_counts() {
        let loss = |own: &[f64], recent: &[f64]| loss(Metric::CPU_HEADROOM, own, recent);
        assert_eq!(loss(&[0.125], &[0.5, 0.0, 0.5]), Some([0.125, 0.5]));
        assert_eq!(loss(&[-0.125], &[0.5]), Some([-0.125, 0.5]));
        assert_eq!(loss(&[0.25], &[0.5]), None);
        assert_eq!(loss(&[0.5, 0.0, 0.5], &[0.5]), None);
        assert_eq!(loss(&[0.01], &[0.03]), None);
        assert_eq!(loss(&[-0.5], &[-0.1]), None);
        assert_eq!(loss(&[0.1], &[]), None);
    }
}
