//! Which frames are spikes, which of those are saved, and what made them.

use std::collections::{BTreeMap, VecDeque};

use super::frame::Frame;
use crate::{Name, Scene};

/// Also how many frames the median is taken over.
const WARMUP_FRAMES: usize = 120;
const MS: u64 = 1_000_000;
const ALWAYS_ABOVE_NS: u64 = 33 * MS;
const LEAST_EXCESS_NS: u64 = 2 * MS;
const SAVING_PAUSE_NS: u64 = 10_000 * MS;

pub(super) struct Spikes {
    recent_ns: VecDeque<u64>,
    budget_ns: Option<u64>,
    last_saved_ns: Option<u64>,
}

impl Spikes {
    pub(super) fn new(scene: &Scene) -> Self {
        let mut spikes = Self { recent_ns: VecDeque::new(), budget_ns: None, last_saved_ns: None };
        spikes.start_scene(scene);
        spikes
    }

    pub(super) fn start_scene(&mut self, scene: &Scene) {
        self.recent_ns.clear();
        self.budget_ns = scene.budget.map(|budget| budget.as_nanos() as u64);
    }

    /// Call it for every frame, in order.
    pub(super) fn rule_broken_by(&mut self, interval_ns: u64) -> Option<&'static str> {
        let median_ns = (self.recent_ns.len() == WARMUP_FRAMES).then(|| {
            let median_ns = median(self.recent_ns.iter().copied());
            self.recent_ns.pop_front();
            median_ns
        });
        self.recent_ns.push_back(interval_ns);
        let median_ns = median_ns?;
        if interval_ns > median_ns.saturating_mul(5) / 2 && interval_ns > median_ns + LEAST_EXCESS_NS {
            Some("above 2.5 times the median")
        } else if interval_ns > ALWAYS_ABOVE_NS {
            Some("above 33 ms")
        } else {
            self.budget_ns.filter(|&budget_ns| interval_ns > budget_ns).map(|_| "above the scene's budget")
        }
    }

    /// A failed save counts too, so that a bad disk is not tried in every frame.
    pub(super) fn should_save(&mut self, frame: &Frame) -> bool {
        let is_due = frame.broken_rule.is_some()
            && self.last_saved_ns.is_none_or(|last| frame.end_ns >= last + SAVING_PAUSE_NS);
        if is_due {
            self.last_saved_ns = Some(frame.end_ns);
        }
        is_due
    }
}

/// The job whose self time grew most in the last frame, if that accounts for half of the frame's excess.
pub(super) fn cause(frames: &[&Frame]) -> Option<Name> {
    let (spike, before) = frames.split_last()?;
    let usual: Vec<BTreeMap<Name, u64>> =
        before.iter().map(|frame| frame.self_ns_by(|span| span.name)).collect();
    let growth = |(name, self_ns): (Name, u64)| {
        (
            self_ns.saturating_sub(median(usual.iter().map(|times| times.get(&name).copied().unwrap_or(0)))),
            name,
        )
    };
    let (growth_ns, name) = spike.self_ns_by(|span| span.name).into_iter().map(growth).max()?;
    let excess_ns =
        spike.interval_ns().saturating_sub(median(before.iter().map(|frame| frame.interval_ns())));
    (growth_ns > 0 && growth_ns >= excess_ns / 2).then_some(name)
}

fn median(values: impl Iterator<Item = u64>) -> u64 {
    let mut values: Vec<u64> = values.collect();
    let middle = values.len() / 2;
    if values.is_empty() { 0 } else { *values.select_nth_unstable(middle).1 }
}
