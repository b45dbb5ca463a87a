//! What the runs of a job that compares two commits show so far.

use pacegate_analysis::diff::{self, Figures, Method, Row};
use pacegate_analysis::shift::{self, Direction, LEAST_PAIRS};
use pacegate_frames::outcome::JobOutcome;
use pacegate_frames::text::counted;
use pacegate_plan::plan::Plan;

use crate::judged_run::JudgedRun;

/// One scenario and preset.
pub struct Part {
    rows: Vec<Row>,
    pairs: usize,
    least_pairs: usize,
    /// Why more runs would not help.
    obstacle: Option<String>,
}

impl Part {
    pub fn of(plan: &Plan, runs: &[JudgedRun], part: (&str, &str)) -> Self {
        let method = method(plan);
        let own = runs
            .iter()
            .filter(|run| run.fills_its_slot() && (run.scenario.as_str(), run.preset.as_str()) == part);
        let [before, after] = sides(own.clone());
        let broken = own.clone().find(|run| !run.outcome.is_trustworthy());
        let mut manners = own.clone().filter(|run| run.outcome.is_trustworthy()).map(|run| &run.manner);
        let (first, least_pairs) = (manners.next(), if method == Method::Proof { 1 } else { LEAST_PAIRS });
        if manners.any(|manner| Some(manner) != first) {
            let obstacle =
                "the commits differ in the scenario's command, inputs or interval source; pass --config-ref";
            return Self { rows: Vec::new(), pairs: 0, least_pairs, obstacle: Some(obstacle.to_owned()) };
        }
        Self {
            rows: diff::metric_rows(&before, &after, method),
            pairs: before.len().min(after.len()),
            least_pairs,
            obstacle: broken.map(|run| {
                format!(
                    "a run of the {} is invalid: {}",
                    if run.is_baseline { "baseline" } else { "commit" },
                    run.headline
                )
            }),
        }
    }

    pub fn is_settled(&self) -> bool {
        self.obstacle.is_some()
            || shift::is_settled(&self.rows.iter().map(|row| row.shift).collect::<Vec<_>>(), self.pairs)
    }

    /// Whether it had all the runs that it needed.
    pub fn is_whole(&self) -> bool {
        self.obstacle.is_none() && self.pairs >= self.least_pairs
    }

    pub fn direction(&self) -> Direction {
        match diff::direction_of(&self.rows) {
            Direction::Better | Direction::Same if !self.is_whole() => Direction::Inconclusive,
            direction => direction,
        }
    }

    /// `owner` is what grew.
    pub fn tell(&self, owner: Option<&str>) -> String {
        match &self.obstacle {
            _ if self.is_whole() || self.direction() == Direction::Worse => diff::tell(&self.rows, owner),
            Some(obstacle) => obstacle.clone(),
            None => "There are too few runs to tell".to_owned(),
        }
    }

    pub(crate) fn outcome(&self) -> JobOutcome {
        match self.direction() {
            Direction::Worse => JobOutcome::Fail,
            Direction::Better | Direction::Same => JobOutcome::Pass,
            Direction::Inconclusive => JobOutcome::Inconclusive,
        }
    }

    pub(crate) fn tell_with_runs(&self) -> String {
        match self.obstacle.is_none() || self.direction() == Direction::Worse {
            true => format!("{}, in {} a side", self.tell(None), counted(self.pairs, "run")),
            false => self.tell(None),
        }
    }
}

/// The trustworthy runs of the baseline, and of the commit.
pub fn sides<'r>(runs: impl Iterator<Item = &'r JudgedRun> + Clone) -> [Vec<Figures>; 2] {
    let trusted = runs.filter(|run| run.outcome.is_trustworthy());
    [true, false].map(|side| {
        trusted.clone().filter(|run| run.is_baseline == side).map(|run| run.figures.clone()).collect()
    })
}

/// A bisection's steps have a set length, and others go on until they are settled.
pub fn method(plan: &Plan) -> Method {
    match &plan.pairing {
        Some(pairing) if !pairing.stops_early => Method::Proof,
        _ => Method::Sequential { parts: plan.parts().len() },
    }
}
