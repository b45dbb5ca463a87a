//! Figures that a game worked out itself. They are held against our budget, never against its own.

use std::collections::BTreeMap;

use crate::budget::Budget;
use crate::measurements::Measurements;
use crate::metric::Metric;
use crate::reason::Reason;
use crate::require::Require;

#[derive(Debug, Clone, Default)]
pub struct Reported {
    pub measured: Measurements,
    /// Where the game's hitches begin.
    pub hitch_ms: f64,
    /// The game's own budget.
    pub limits: BTreeMap<Metric, f64>,
    /// What the game says that it had to show. It counts only where there is no scenario to say so.
    pub require: Require,
    /// What the report shows to be wrong with its run, whatever the budget.
    pub objections: Vec<Reason>,
}

impl Reported {
    /// Hitches that the game did not count cannot be found without its frames.
    pub fn doubt(&self, budget: &Budget) -> Option<Reason> {
        (budget.judges_hitches() && self.hitch_ms > budget.hitch_ms)
            .then(|| Reason::bad_evidence(self.hitch_lines(budget)))
    }

    /// Where the game's limits are not ours.
    pub fn differences(&self, budget: &Budget) -> Vec<String> {
        let differing = self.limits.iter().filter(|&(&metric, &theirs)| budget.limit(metric) != Some(theirs));
        let describe = |(&metric, theirs): (&Metric, &f64)| {
            let ours = budget.limit(metric).map_or("none".to_owned(), |limit| limit.to_string());
            format!("the game's own limit on {metric} is {theirs}, and ours is {ours}")
        };
        let stricter = (self.hitch_ms < budget.hitch_ms).then(|| self.hitch_lines(budget));
        differing.map(describe).chain(stricter).collect()
    }

    fn hitch_lines(&self, budget: &Budget) -> String {
        format!(
            "the game counts hitches above {} ms, and the budget above {} ms",
            self.hitch_ms, budget.hitch_ms
        )
    }
}
