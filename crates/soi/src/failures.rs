//! What is wrong with a report, in the words and the order of the game's own runner.

use pacegate_frames::budget::Budget;
use pacegate_frames::capture::Capture;
use pacegate_frames::gate::check;
use pacegate_frames::metric::Metric;
use pacegate_frames::outcome::RunOutcome;
use pacegate_frames::reason::Reason;
use pacegate_frames::reported::Reported;
use pacegate_plan::standard_of_iron::INTERVAL_SOURCE;
use serde_json::Value;

use crate::read_report;
use crate::report::{
    BAD_CLUSTER, INVALID, NO_BARRIER, NO_SOLDIERS, UNPACED, UNTIMED, exceeded_name, has_soldiers,
    is_about_a_limit, own_failures,
};

/// What a run was asked to be.
pub struct Expectation<'a> {
    pub preset: &'a str,
    pub budget: &'a Budget,
    pub seconds: f64,
    /// Whether the game's stricter limits give way to the budget too.
    pub overrules_game: bool,
    pub camera_cycle: bool,
    /// The action fixture's, if there is one.
    pub required_coverage: Option<&'a [String]>,
}

#[derive(Debug, Default)]
pub struct Assessment {
    /// Each with what it makes of the run.
    pub failures: Vec<(RunOutcome, String)>,
    pub notes: Vec<String>,
}

impl Expectation<'_> {
    pub fn assess(&self, report: &Value) -> Assessment {
        let mut found = Assessment::default();
        let pacing = &report["frame_pacing"];
        let Ok(Capture { reported: Some(reported), flaws, .. }) = read_report(report) else {
            found.doubt(true, if report["valid"] == true { UNPACED } else { INVALID });
            return found;
        };
        found.doubt(!has_soldiers(report), NO_SOLDIERS);
        // A run of another preset has failed already, and our limits were not meant for it.
        let ours = Some(&reported).filter(|_| pacing["preset"] == self.preset);
        found.doubt(ours.is_none(), "measured preset does not match requested preset");
        found.notes.extend(ours.into_iter().flat_map(|reported| reported.differences(self.budget)));
        let (checks, broken) = ours.map(|it| check(&it.measured, self.budget)).unwrap_or_default();
        let is_overruled = self.overrules_game && ours.is_some();
        found.failures.extend(self.budget_failures(pacing, ours, broken, is_overruled));

        let has_failed = |metric: Metric| {
            let games_own = !is_overruled && pacing["checks"][metric.to_string()]["passed"] != true;
            games_own || checks.get(&metric).is_some_and(|check| check.passed == Some(false))
        };
        found.doubt(report["asset_counters"]["load_barrier_marked"] != true, NO_BARRIER);
        found.doubt(
            pacing["interval_source"] != INTERVAL_SOURCE || has_failed(Metric::UNTIMED_PRESENTATION_FRAMES),
            UNTIMED,
        );
        if has_failed(Metric::POST_PLAYABLE_ASSET_WORK) {
            found
                .failures
                .push((RunOutcome::Fail, "post-playable asset work failed or was not measured".to_owned()));
        }
        let completed_cycles = &report["presentation_cycle"]["completed_cycles"];
        found.doubt(self.camera_cycle && !has_happened(completed_cycles), "camera cycle did not complete");
        self.required_coverage.inspect(|required| found.check_coverage(report, required));
        found.doubt(flaws.iter().any(|flaw| flaw == BAD_CLUSTER), BAD_CLUSTER);
        let covered = reported.measured.elapsed_ms / 1000.0;
        found.notes.extend(
            (covered < self.seconds)
                .then(|| format!("the report covers {covered:.1} s of the {} s asked for", self.seconds)),
        );
        found
    }

    /// Lists the game's own failures, and then those that it should have listed.
    fn budget_failures(
        &self,
        pacing: &Value,
        ours: Option<&Reported>,
        broken: Vec<Reason>,
        is_overruled: bool,
    ) -> Vec<(RunOutcome, String)> {
        let mut failures: Vec<_> = own_failures(pacing).map(|it| (outcome_of(&it), it)).collect();
        let is_unexplained = pacing["passed"] != true && failures.is_empty();
        failures.retain(|(_, failure)| !(is_overruled && is_about_a_limit(failure)));
        for reason in broken.into_iter().chain(ours.and_then(|it| it.doubt(self.budget))) {
            let failure = (reason.outcome(), reason.to_string());
            if !failures.contains(&failure) {
                failures.push(failure);
            }
        }
        if is_unexplained || !failures.is_empty() {
            failures.insert(0, (RunOutcome::Fail, "frame-pacing budget failed".to_owned()));
        }
        failures
    }
}

/// What one of the game's own failures makes of the run.
fn outcome_of(failure: &str) -> RunOutcome {
    let is_over = match exceeded_name(failure) {
        Some(name) => !name.parse().is_ok_and(Metric::judges_evidence),
        None => failure.ends_with("budget failed"),
    };
    if is_over { RunOutcome::Fail } else { RunOutcome::Invalid }
}

impl Assessment {
    fn doubt(&mut self, applies: bool, failure: &str) {
        self.failures.extend(applies.then(|| (RunOutcome::Invalid, failure.to_owned())));
    }

    fn check_coverage(&mut self, report: &Value, required: &[String]) {
        let (fixture, observed) = (&report["action_fixture"], &report["presentation_coverage"]);
        if !fixture.is_object() {
            return self.doubt(true, "the action fixture did not report its coverage");
        }
        self.doubt(!has_happened(&fixture["actions_executed"]), "the action fixture executed no actions");
        if !observed.is_object() {
            return self.doubt(true, "presentation coverage was not measured");
        }
        for event in required {
            self.doubt(
                !has_happened(&observed[event]),
                &format!("required behaviour was never observed: {event}"),
            );
        }
    }
}

/// A count must be a whole number, so `3.0` and `true` do not qualify.
fn has_happened(count: &Value) -> bool {
    count.as_u64().is_some_and(|count| count >= 1)
}
