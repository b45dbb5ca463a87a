//! The time that slow frames spend with each stack, beyond what their neighbours do.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::stacks::{Call, Cost, Stacks, State};

use crate::Trace;
use crate::figures::sums;
use crate::trace::SlowFrame;

const NEIGHBOURS: usize = 6;

/// A run's stacks, with what is usual in them.
pub(super) struct Samples<'t> {
    pub trace: &'t Trace,
    pub stacks: &'t Stacks,
    pub frame_thread: u32,
    pub interval_ms: f64,
    /// In the ordinary frames, the time of each function, of each of its lines, and of each of its callers.
    ordinary: BTreeMap<Part, f64>,
    /// The time of each of the game's functions in all slow frames.
    in_slow_frames: BTreeMap<u32, f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Function(u32),
    Line(u32, Option<u32>),
    /// A function, and its caller.
    Caller(u32, u32),
}

/// For each stack and state, its time in the slow frames and what would be usual for so many frames.
#[derive(Default)]
pub(super) struct Added(BTreeMap<(u32, State), Times>);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Times {
    pub slow_ms: f64,
    pub usual_ms: f64,
}

impl<'t> Samples<'t> {
    pub(super) fn of(trace: &'t Trace) -> Option<Self> {
        let stacks =
            trace.placed_stacks().filter(|it| it.kept.last().is_some_and(|it| it.end <= trace.frames()))?;
        // A sample stands for the time before it, which may lie in the frame before.
        let is_ordinary = |frame: usize| !trace.is_slow(frame) && !trace.is_slow(frame + 1);
        let kept = stacks.slices.iter().filter(|it| is_ordinary(trace.frame_at(it.middle_ns())));
        // The rest is not ordinary if it holds slow frames that there was no room to keep.
        let has_all = trace.slow.iter().all(|slow| stacks.is_kept(slow.frame));
        let costs = stacks.rest.iter().copied().filter(|_| has_all).chain(kept.map(|slice| slice.1));
        let by_stack = sums(costs.filter(|it| it.state != State::Preempted).map(|it| (it.stack, it.ms())));
        let parts = by_stack
            .into_iter()
            .flat_map(|(stack, ms)| parts_of(stacks, stack).into_iter().map(move |it| (it, ms)));
        let slow = stacks.slices.iter().filter(|it| trace.is_slow(trace.frame_at(it.middle_ns())));
        let slow = sums(slow.filter(|it| it.1.state != State::Preempted).map(|it| (it.1.stack, it.1.ms())));
        let slow = slow
            .into_iter()
            .flat_map(|(stack, ms)| own_calls(stacks, stack).into_iter().map(move |it| (it.function, ms)));
        Some(Self {
            in_slow_frames: sums(slow),
            trace,
            stacks,
            frame_thread: stacks.frame_thread?,
            interval_ms: f64::from(stacks.interval_us) / 1000.0,
            ordinary: sums(parts),
        })
    }

    /// Whether ordinary frames hardly have this part, of which the slow ones have `slow_ms`.
    pub(super) fn is_new(&self, part: Part, slow_ms: f64) -> bool {
        self.ordinary.get(&part).is_none_or(|&ms| ms <= 1.5 * self.interval_ms + 0.02 * slow_ms)
    }

    /// Whether a good part of a function's time lies in ordinary frames.
    pub(super) fn is_often_harmless(&self, function: u32) -> bool {
        let ordinary_ms = self.ordinary.get(&Part::Function(function)).copied().unwrap_or(0.0);
        ordinary_ms > 0.3 * self.in_slow_frames.get(&function).copied().unwrap_or(0.0)
    }

    /// How many functions other than `caller` call it in ordinary frames.
    pub(super) fn other_callers(&self, function: u32, caller: u32) -> usize {
        let callers = self.ordinary.range(Part::Caller(function, 0)..=Part::Caller(function, u32::MAX));
        callers.filter(|it| *it.0 != Part::Caller(function, caller)).count()
    }

    pub(super) fn costs(&self, thread: u32, time_ns: Range<i64>) -> impl Iterator<Item = Cost> {
        self.stacks.slices_in(thread, time_ns).iter().map(|slice| slice.1)
    }

    pub(super) fn time_of(&self, frame: usize) -> Range<i64> {
        self.trace.time_of(frame..frame + 1)
    }

    /// The frame's thread does so much work for each frame. Any other is taken to do so much for each second.
    pub(super) fn added(&self, thread: u32, frames: &[SlowFrame]) -> Added {
        let near =
            frames.iter().flat_map(|slow| slow.frame.saturating_sub(NEIGHBOURS)..=slow.frame + NEIGHBOURS);
        let near: BTreeSet<usize> =
            near.filter(|&it| self.stacks.is_kept(it) && !self.trace.is_slow(it)).collect();
        let size =
            |frame: usize| if thread == self.frame_thread { 1.0 } else { self.trace.interval_ms(frame) };
        let scale = frames.iter().map(|slow| size(slow.frame)).sum::<f64>()
            / near.iter().map(|&it| size(it)).sum::<f64>();
        let mut added =
            Added::of(frames.iter().flat_map(|slow| self.costs(thread, self.time_of(slow.frame))));
        for cost in near.iter().flat_map(|&frame| self.costs(thread, self.time_of(frame))) {
            added.0.entry((cost.stack, cost.state)).or_default().usual_ms += cost.ms() * scale;
        }
        // A limiter sleeps less in a slow frame, which makes nothing else any quicker.
        for (_, times) in added.0.iter_mut().filter(|it| it.0.1 == State::Blocked) {
            times.usual_ms = times.usual_ms.min(times.slow_ms);
        }
        added
    }
}

/// The game's own calls, the innermost first. A closure bears the name of the function around it, so a function
/// counts only where it was first entered.
pub(super) fn own_calls(stacks: &Stacks, stack: u32) -> Vec<Call> {
    let own = stacks.calls(stack).filter(|call| stacks.is_own(call.function)).collect_vec();
    let mut calls = own.into_iter().rev().unique_by(|call| call.function).collect_vec();
    calls.reverse();
    calls
}

/// Each once, however often a recursion passes through it.
pub(super) fn parts_of(stacks: &Stacks, stack: u32) -> BTreeSet<Part> {
    let calls = stacks.calls(stack).collect_vec();
    let own = calls.iter().flat_map(|it| [Part::Function(it.function), Part::line_of(*it)]);
    let callers = own_calls(stacks, stack).into_iter().map(|it| it.function).tuple_windows();
    own.chain(callers.map(|(function, caller)| Part::Caller(function, caller))).collect()
}

impl Part {
    pub(super) fn line_of(call: Call) -> Self {
        Self::Line(call.function, call.line)
    }
}

impl Added {
    /// With nothing usual to set against them.
    pub(super) fn of(costs: impl Iterator<Item = Cost>) -> Self {
        let times = sums(costs.map(|cost| ((cost.stack, cost.state), cost.ms())));
        Self(times.into_iter().map(|(key, slow_ms)| (key, Times { slow_ms, usual_ms: 0.0 })).collect())
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, times)| self.0.entry(key).or_default().add(times));
    }

    pub(super) fn without(mut self, state: State) -> Self {
        self.0.retain(|key, _| key.1 != state);
        self
    }

    /// All but the time for which the thread was preempted, which is not its stack's doing.
    pub(super) fn own_doing(&self) -> impl Iterator<Item = (u32, State, Times)> {
        self.0
            .iter()
            .map(|(&(stack, state), &times)| (stack, state, times))
            .filter(|it| it.1 != State::Preempted)
    }

    pub(super) fn total(&self, is_wanted: impl Fn(u32, State) -> bool) -> Times {
        let mut total = Times::default();
        self.0.iter().filter(|(key, _)| is_wanted(key.0, key.1)).for_each(|(_, &times)| total.add(times));
        total
    }

    pub(super) fn by_part(&self, stacks: &Stacks) -> BTreeMap<Part, Times> {
        let mut parts: BTreeMap<Part, Times> = BTreeMap::new();
        for (stack, _, times) in self.own_doing() {
            parts_of(stacks, stack).into_iter().for_each(|part| parts.entry(part).or_default().add(times));
        }
        parts
    }
}

impl Times {
    pub(super) fn added_ms(self) -> f64 {
        self.slow_ms - self.usual_ms
    }

    fn add(&mut self, other: Self) {
        (self.slow_ms, self.usual_ms) = (self.slow_ms + other.slow_ms, self.usual_ms + other.usual_ms);
    }
}
