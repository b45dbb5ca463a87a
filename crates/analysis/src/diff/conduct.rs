//! Whether two runs played the same: their states, inputs and events.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::CaptureSummary;
use crate::Trace;
use crate::figures::quoted;

/// A game that takes several ticks in a slow frame shows only some of its states.
const STATES_SKIPPED: usize = 30;
const MAX_EVENT_KINDS: usize = 200;
const MAX_EVENTS_OF_A_KIND: usize = 10_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Conduct {
    /// It begins with the game's first frame.
    is_whole: bool,
    seed: Option<String>,
    /// A state or an input is kept only if it differs from the one before.
    states: Vec<(u32, u64)>,
    inputs: Vec<(u32, u64)>,
    /// The frames in which each happened, with how often.
    events: BTreeMap<String, Vec<(u32, f32)>>,
}

impl Conduct {
    pub(super) fn of(trace: &Trace) -> Self {
        let changes = |all: &[(u32, u64)]| all.iter().copied().dedup_by(|a, b| a.1 == b.1).collect();
        let mut events = BTreeMap::<String, Vec<_>>::new();
        for frame in 0..trace.frames() {
            for (name, times) in trace.capture.events.of_frame(frame).filter(|it| it.1 > 0.0) {
                if events.len() < MAX_EVENT_KINDS || events.contains_key(name) {
                    let own = events.entry(name.to_owned()).or_default();
                    own.extend((own.len() < MAX_EVENTS_OF_A_KIND).then_some((frame as u32, times as f32)));
                }
            }
        }
        Self {
            is_whole: trace.detail.start_seconds.is_none() && trace.detail.spike_frame.is_none(),
            seed: trace.capture.details.get("seed").cloned(),
            states: changes(&trace.detail.states),
            inputs: changes(&trace.detail.inputs),
            events,
        }
    }

    /// From the first to the last frame whose state `other` has in `frames`.
    pub(super) fn frames_within(&self, other: &Self, frames: Range<usize>) -> Option<Range<usize>> {
        let wanted: HashSet<u64> =
            other.states.iter().filter(|it| frames.contains(&(it.0 as usize))).map(|it| it.1).collect();
        let mut shared = (0..self.states.len()).filter(|&place| wanted.contains(&self.states[place].1));
        let (first, last) = shared.next().zip(shared.next_back())?;
        Some(
            self.states[first].0 as usize
                ..self.states.get(last + 1).map_or(usize::MAX, |next| next.0 as usize),
        )
    }

    fn shares_states_with(&self, other: &Self) -> bool {
        self.frames_within(other, 0..usize::MAX).is_some()
    }

    fn state_divergence(&self, other: &Self) -> Option<String> {
        let (own, others) = (&self.states, &other.states);
        let known: HashSet<u64> = others.iter().map(|it| it.1).collect();
        let Some(first) = own.iter().position(|it| known.contains(&it.1)) else {
            let is_certain = self.is_whole && other.is_whole && !own.is_empty() && !others.is_empty();
            return is_certain.then(|| "the state differs from the first frame on".to_owned());
        };
        let (mut own, mut others) =
            (&own[first..], &others[others.iter().position(|it| it.1 == own[first].1)?..]);
        let mut has_skipped = false;
        while let ([here, ..], [_, ..]) = (own, others) {
            let near = |states: &[(u32, u64)]| 0..states.len().min(STATES_SKIPPED);
            let meeting = near(own).cartesian_product(near(others)).find(|&(a, b)| own[a].1 == others[b].1);
            let Some((a, b)) = meeting else {
                let is_the_end = has_skipped && own.len().min(others.len()) < STATES_SKIPPED;
                return (!is_the_end)
                    .then(|| format!("the state differs from the baseline's frame {} on", here.0));
            };
            has_skipped |= a + b > 0;
            (own, others) = (&own[a + 1..], &others[b + 1..]);
        }
        None
    }
}

/// How `run` differs from `baseline`, if it is known to.
pub(super) fn divergence(baseline: &CaptureSummary, run: &CaptureSummary) -> Option<String> {
    let (one, other) = (&baseline.conduct, &run.conduct);
    if let Some((first, second)) = one.seed.as_ref().zip(other.seed.as_ref()).filter(|it| it.0 != it.1) {
        return Some(format!("the seeds are {} and {}", quoted(first), quoted(second)));
    }
    let from_the_start = || input_divergence(baseline, run).or_else(|| event_divergence(baseline, run));
    let is_missed_by = |excerpt: &CaptureSummary, whole: &CaptureSummary| {
        let has_states = !one.states.is_empty() && !other.states.is_empty();
        has_states && whole.conduct.is_whole && whole.spans(excerpt) && !one.shares_states_with(other)
    };
    one.state_divergence(other).or_else(|| match one.is_whole && other.is_whole {
        true => from_the_start(),
        false => (is_missed_by(baseline, run) || is_missed_by(run, baseline))
            .then(|| "the whole run never has the states of the excerpt".to_owned()),
    })
}

pub(super) fn is_same_stretch(one: &CaptureSummary, other: &CaptureSummary) -> bool {
    let are_near = |a: f64, b: f64| a.min(b) >= 0.8 * a.max(b);
    let is_as_long = are_near(one.reach_seconds, other.reach_seconds)
        || are_near(one.intervals_ms.len() as f64, other.intervals_ms.len() as f64);
    one.conduct.shares_states_with(&other.conduct)
        || one.conduct.is_whole && other.conduct.is_whole && is_as_long
}

/// Returns the reason why it is not known that both runs played the same, if there is one.
pub(super) fn doubt(baseline: &CaptureSummary, run: &CaptureSummary) -> Option<String> {
    let (one, other) = (&baseline.conduct, &run.conduct);
    if one.states.is_empty() || other.states.is_empty() {
        return Some(
            "Without a `state_hash` on both sides, only events and inputs could show that the play differs."
                .to_owned(),
        );
    }
    (!one.shares_states_with(other))
        .then(|| "The two sides show different stretches of the game, so the play may differ.".to_owned())
}

/// How many frames of each lie in the play that both got through, counted by frames and by the clock.
fn common_ends(one: &CaptureSummary, other: &CaptureSummary) -> [[u32; 2]; 2] {
    let ms = one.reach_seconds.min(other.reach_seconds) * 1000.0;
    let by_clock = |run: &CaptureSummary| {
        let clock = run
            .intervals_ms
            .iter()
            .scan(0.0, |clock, &ms| Some(std::mem::replace(clock, *clock + f64::from(ms))));
        clock.take_while(|&start| start < ms).count() as u32
    };
    [[one.intervals_ms.len().min(other.intervals_ms.len()) as u32; 2], [by_clock(one), by_clock(other)]]
}

fn input_divergence(baseline: &CaptureSummary, run: &CaptureSummary) -> Option<String> {
    let (one, other) = (&baseline.conduct.inputs, &run.conduct.inputs);
    let shared = one.iter().zip(other).take_while(|(a, b)| a.1 == b.1).count();
    let ends = common_ends(baseline, run);
    let extra = |inputs: &[(u32, u64)], side: usize| {
        inputs.get(shared).map(|it| it.0).filter(|&frame| ends.iter().all(|end| frame < end[side]))
    };
    extra(one, 0).or(extra(other, 1)).map(|frame| format!("the input differs from frame {frame} on"))
}

fn event_divergence(baseline: &CaptureSummary, run: &CaptureSummary) -> Option<String> {
    let sides = [&baseline.conduct, &run.conduct];
    // With equal states, what is left to differ is work beside the game, whose timing a fix may well change.
    let has_states = sides.iter().all(|side| !side.states.is_empty());
    let ends = common_ends(baseline, run);
    sides.iter().flat_map(|side| side.events.keys()).find_map(|name| {
        let count = |side: usize, end: u32| {
            let events = sides[side].events.get(name).into_iter().flatten();
            events.filter(|it| it.0 < end).fold(0.0, |sum, it| sum + it.1)
        };
        let counts = ends.map(|end| [count(0, end[0]), count(1, end[1])]);
        let differ = |&[a, b]: &[f32; 2]| match (a.min(b), a.max(b)) {
            (0.0, most) => most >= if has_states { 3.0 } else { 1.0 },
            (least, most) => !has_states && most > least + 1.0 && most > 1.25 * least,
        };
        let [before, after] = counts[0];
        counts
            .iter()
            .all(differ)
            .then(|| format!("the count of the event {} went from {before} to {after}", quoted(name)))
    })
}
