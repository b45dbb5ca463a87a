//! When a host has spoiled so many runs that it must qualify again.

use pacegate_frames::outcome::RunOutcome;

pub const RECENT_RUNS: usize = 5;
const TOO_MANY: usize = 3;

/// Takes the outcomes of its runs since its last calibration, newest first.
pub fn reason_to_distrust(outcomes: &[RunOutcome]) -> Option<String> {
    let spoiled = outcomes.iter().take(RECENT_RUNS).filter(|&&it| it == RunOutcome::Spoiled).count();
    (spoiled >= TOO_MANY).then(|| format!("{spoiled} of its latest runs were spoiled"))
}

#[cfg(test)]
mod tests {
    use RunOutcome::*;

    use super::*;

    #[test]
    fn three_of_the_last_five_runs_are_too_many() {
        let reason = reason_to_distrust(&[Spoiled, Pass, Spoiled, Pass, Spoiled]);
        assert_eq!(reason.as_deref(), Some("3 of its latest runs were spoiled"));
        assert_eq!(reason_to_distrust(&[Spoiled, Pass, Spoiled, Pass, Pass, Spoiled]), None);
        assert_eq!(reason_to_distrust(&[Spoiled, Invalid, Spoiled, Fail]), None);
    }
}
