//! One frame's stacks, as a flame chart for each thread that did anything.

use std::cmp::Reverse;
use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::category::Category;
use pacegate_frames::stacks::{self, Cost, NO_STACK, State};
use pacegate_frames::text::{counted, excerpt};

use super::lane::{Lane, Slice, keep_longest};
use crate::calls::{Paths, Step, Stretch, stretches};
use crate::{Trace, ms};

const MAX_LANES: usize = 8;
const MAX_SLICES: usize = 400;
const MAX_NAMED: usize = 4;
/// Shares of the frame: of a thread's work, or of one sleep, that earns it a lane, and of a call that is drawn.
const LEAST_WORK: f64 = 0.02;
const LEAST_SLEEP: f64 = 0.4;
const LEAST_CALL: f64 = 0.003;
/// Of the game's own calls that a thread is in throughout the frame, only the innermost are drawn.
const SHARED_CALLS_KEPT: usize = 4;

/// Empty for a run without stacks.
pub(super) fn lanes(trace: &Trace, frame: usize) -> Vec<Lane> {
    let Some(stacks) = &trace.detail.stacks else { return Vec::new() };
    let remark = |name: &str, remark: &str| Lane { is_sampled: true, ..Lane::new(name, Vec::new(), remark) };
    if trace.placed_stacks().is_none() {
        return vec![remark("Stacks", "from another launch, so they are shown only for the whole run")];
    }
    if !stacks.is_kept(frame) {
        return vec![remark(
            "Stacks",
            "kept only around slow frames; the others are summed up for the whole run",
        )];
    }
    let (paths, time) = (Paths::new(stacks), trace.time_of(frame..frame + 1));
    let threads = (0..stacks.threads.len() as u32).map(|thread| stacks.slices_in(thread, time.clone()));
    let work_us = |slices: &[stacks::Slice]| -> u64 {
        slices.iter().filter(|it| !paths.is_idle(&it.1, true)).map(|it| it.1.us).sum()
    };
    let is_frames = |slices: &[stacks::Slice]| Some(slices[0].1.thread) == stacks.frame_thread;
    let share = |us: u64| us as f64 / 1000.0 / trace.interval_ms(frame);
    let (mut active, mut lesser): (Vec<_>, Vec<_>) =
        threads.filter(|it| !it.is_empty()).partition(|slices| {
            let sleeps_long =
                slices.iter().any(|it| share(it.1.us) >= LEAST_SLEEP && !paths.is_idle(&it.1, false));
            is_frames(slices) || sleeps_long || share(work_us(slices)) >= LEAST_WORK
        });
    active.sort_by_cached_key(|slices| Reverse((is_frames(slices), work_us(slices))));
    lesser.extend(active.split_off(active.len().min(MAX_LANES)));
    let mut lanes = active.iter().map(|slices| lane_of(&paths, slices, &time)).collect_vec();
    keep_longest(&mut lanes, MAX_SLICES);

    if !lesser.is_empty() {
        let names = lesser.iter().map(|it| excerpt(&stacks.threads[it[0].1.thread as usize].name, 20));
        let mut names = names.unique().take(MAX_NAMED + 1).collect_vec();
        names.iter_mut().skip(MAX_NAMED).for_each(|name| *name = "…".to_owned());
        let work = ms(lesser.iter().map(|slices| work_us(slices) as f64 / 1000.0).sum());
        let told =
            format!("{} with {work} of work in all: {}", counted(lesser.len(), "thread"), names.join(", "));
        lanes.push(remark("Other threads", &told));
    }
    lanes.extend(lanes.is_empty().then(|| remark("Stacks", "no sample fell into this frame")));
    lanes
}

/// Its first row says what the thread was doing, and its calls hang below.
fn lane_of(paths: &Paths, slices: &[stacks::Slice], time_ns: &Range<i64>) -> Lane {
    let hidden = hidden_calls(paths, slices);
    let calls = |cost: &Cost| paths.outline(cost.stack).into_iter().skip(hidden).map(Step::Call).collect();
    let draw = |it: Stretch, first_row: u32| {
        let [start_ns, end_ns] =
            [it.time_us.start, it.time_us.end].map(|us| (us * 1000).clamp(time_ns.start, time_ns.end));
        Slice {
            sampled: Some(paths.kind(it.step)),
            start_ms: (start_ns - time_ns.start) as f64 / 1e6,
            depth: first_row + it.depth,
            detail: paths.place(it.step),
            ..Slice::new(paths.name(it.step), Category::Other, (end_ns - start_ns) as f64 / 1e6)
        }
    };
    let states = stretches(slices, |cost| vec![paths.state(cost)]).into_iter().map(|it| draw(it, 0));
    let least_ms = LEAST_CALL * (time_ns.end - time_ns.start) as f64 / 1e6;
    let calls = stretches(slices, calls).into_iter().map(|it| draw(it, 1));
    let drawn = states.chain(calls.filter(|it| it.duration_ms >= least_ms)).collect();

    let total = |word: &str, counts: fn(State) -> bool| {
        let total_ms: f64 = slices.iter().filter(|it| counts(it.1.state)).map(|it| it.1.ms()).sum();
        (total_ms > 0.0).then(|| format!("{word} {}", ms(total_ms)))
    };
    let parts = [
        total("running", State::is_busy),
        total("waiting", |state| state == State::Blocked),
        total("preempted", |state| state == State::Preempted),
        (hidden > 0).then(|| format!("all inside {} more", counted(hidden, "call"))),
    ];
    let thread = slices[0].1.thread;
    let role =
        if Some(thread) == paths.stacks.frame_thread { "the frame's thread" } else { "another thread" };
    let remark = format!("stacks of {role}: {}", parts.into_iter().flatten().join(", "));
    Lane { is_sampled: true, ..Lane::new(&paths.stacks.threads[thread as usize].name, drawn, &remark) }
}

fn hidden_calls(paths: &Paths, slices: &[stacks::Slice]) -> usize {
    let outlines =
        slices.iter().map(|it| it.1.stack).filter(|&it| it != NO_STACK).unique().map(|it| paths.outline(it));
    let shared = outlines.reduce(|mut shared, next| {
        shared.truncate(shared.iter().zip(&next).take_while(|(a, b)| a.function == b.function).count());
        shared
    });
    let last_own = shared.unwrap_or_default().iter().rposition(|call| paths.is_own(call));
    last_own.map_or(0, |last| (last + 1).saturating_sub(SHARED_CALLS_KEPT))
}
