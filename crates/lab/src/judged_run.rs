//! What the rules of the service need to know of a run.

use pacegate_analysis::diff::Figures;
use pacegate_frames::gate::Verdict;
use pacegate_frames::outcome::RunOutcome;
use pacegate_plan::plan::Slot;

use crate::ids::RunId;

#[derive(Debug, Clone)]
pub struct JudgedRun {
    /// 0 for a run that is not stored.
    pub id: RunId,
    pub scenario: String,
    pub preset: String,
    pub repeat: u32,
    pub is_baseline: bool,
    /// It came too late to count.
    pub superseded: bool,
    pub crashed: bool,
    pub outcome: RunOutcome,
    pub headline: String,
    /// Whatever its outcome.
    pub is_over_budget: bool,
    /// Its workload and interval source. Figures compare only within one manner.
    pub manner: String,
    pub figures: Figures,
}

impl JudgedRun {
    /// A run that counts, in a job that is no comparison.
    pub fn new(Slot { scenario, preset, repeat }: Slot, verdict: &Verdict) -> Self {
        Self {
            id: RunId(0),
            scenario,
            preset,
            repeat,
            is_baseline: false,
            superseded: false,
            crashed: false,
            outcome: verdict.outcome,
            headline: verdict.headline(),
            is_over_budget: verdict.is_over_budget(),
            manner: String::new(),
            figures: Figures::of(verdict),
        }
    }

    /// A spoiled run is measured again, unless the game crashed in it.
    pub fn fills_its_slot(&self) -> bool {
        !self.superseded && (self.outcome != RunOutcome::Spoiled || self.crashed)
    }

    pub fn slot(&self) -> Slot {
        Slot { scenario: self.scenario.clone(), preset: self.preset.clone(), repeat: self.repeat }
    }
}
