//! The other thread that the frame's thread waited for, or that took its CPU.

use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::stacks::{Activity, Cost, NO_STACK, Slice, Stacks, State};

use super::added::{Added, Part, Samples};
use super::owner::{self, Owner};
use super::plumbing::is_named_for_waiting;
use crate::figures::{largest, sums};
use crate::trace::SlowFrame;

/// Time enough for the display server to answer in between.
const HANDOVER_US: i64 = 500;

pub(super) enum Awaited {
    Game(u32, Box<Owner>),
    /// A thread of the driver's or of a library's, with what it was doing.
    System(Activity),
}

/// The kernel tells nobody but root who woke a thread. So the awaited thread is the one that was at something for
/// most of the longest wait in `waiter`, and was done with it when that wait ended.
pub(super) fn awaited(
    samples: &Samples,
    frames: &[SlowFrame],
    waiter: u32,
    is_usual_wait: bool,
) -> Option<Awaited> {
    let stacks = samples.stacks;
    let (mut added, mut moments) = (Added::default(), Vec::new());
    for slow in frames {
        let is_wait = |Slice(_, cost): &&Slice| match cost.state {
            _ if polls(stacks, cost.stack, waiter) => true,
            State::Blocked => cost.ms() >= 0.1 * slow.excess_ms,
            _ => stacks.activity(cost.stack, cost.state) == Activity::WaitingForThread,
        };
        let slices = stacks.slices_in(samples.frame_thread, samples.time_of(slow.frame)).iter();
        let waits = slices.filter(|it| stacks.has_call(it.1.stack, waiter));
        let waits = waits.filter(is_wait).map(Slice::time_us);
        let Some(wait) = waits.reduce(|first, last| first.start..last.end) else { continue };
        let wait = wait.start * 1000..wait.end * 1000;
        let others = (0..stacks.threads.len() as u32).filter(|&thread| thread != samples.frame_thread);
        if let Some((thread, _)) =
            largest(others.filter_map(|it| Some((it, fit(samples, it, *slow, &wait, is_usual_wait)?))))
        {
            added.merge(Added::of(engaged(samples, thread, wait.clone())));
            moments.push((thread, wait));
        }
    }
    let threads = sums(moments.iter().map(|(thread, _)| (*thread, 1.0)));
    let (thread, _) = largest(threads).filter(|_| moments.len() * 2 >= frames.len())?;
    let Some(owner) = owner::find(samples, &added, &moments) else {
        let known = added.own_doing().filter(|it| it.0 != NO_STACK);
        let ((stack, state), _) = largest(known.map(|(stack, state, it)| ((stack, state), it.slow_ms)))?;
        return Some(Awaited::System(stacks.activity(stack, state)));
    };
    Some(Awaited::Game(thread, owner.into()))
}

/// Whether `waiter`, or one of the game's functions that it calls, may be spinning or napping for another thread.
pub(super) fn polls(stacks: &Stacks, stack: u32, waiter: u32) -> bool {
    let beneath =
        stacks.calls(stack).map(|call| call.function).take_while_inclusive(|&function| function != waiter);
    beneath.filter(|&it| stacks.is_own(it)).any(|it| is_named_for_waiting(&stacks.function(it).name))
}

/// How well a thread explains a wait, if it can at all.
fn fit(
    samples: &Samples,
    thread: u32,
    slow: SlowFrame,
    wait: &Range<i64>,
    is_usual_wait: bool,
) -> Option<f64> {
    let (wait_ms, sample_ns) = ((wait.end - wait.start) as f64 / 1e6, (samples.interval_ms * 1e6) as i64);
    let ms = |costs: &mut dyn Iterator<Item = Cost>| costs.map(|cost| cost.ms()).sum::<f64>();
    let covered = ms(&mut engaged(samples, thread, wait.clone())) / wait_ms;
    if covered < 0.5 {
        return None;
    }
    let during = Added::of(engaged(samples, thread, wait.clone()));
    let function = owner::find(samples, &during, &[(thread, wait.clone())]).map(|owner| owner.call.function);
    let is_at_it = |stack: u32| function.is_none_or(|it| samples.stacks.has_call(stack, it));
    // A woken thread can be kept from a CPU for a while, and the one that woke it can be preempted on its way out.
    let last_part = wait.end - (wait.end - wait.start) / 3..wait.end;
    let after = wait.end + sample_ns..wait.end + 5 * sample_ns;
    let goes_on_ms =
        ms(&mut engaged(samples, thread, after)
            .filter(|it| is_at_it(it.stack) && it.state != State::Preempted));
    if !engaged(samples, thread, last_part).any(|cost| is_at_it(cost.stack))
        || goes_on_ms > 1.1 * samples.interval_ms
    {
        return None;
    }
    // A thread that works by its own timer is not what every frame waits for.
    let sleeps = samples
        .costs(thread, samples.time_of(slow.frame))
        .any(|it| samples.stacks.activity(it.stack, it.state) == Activity::Sleeping);
    if is_usual_wait && sleeps && function.is_some_and(|it| samples.is_often_harmless(it)) {
        return None;
    }
    let busy =
        samples.added(thread, &[slow]).total(|stack, state| state != State::Preempted && is_at_it(stack));
    Some(covered + busy.added_ms().max(0.0) / wait_ms)
}

/// What a thread did within a stretch of time, other than to wait for work.
fn engaged<'s>(samples: &'s Samples, thread: u32, time_ns: Range<i64>) -> impl Iterator<Item = Cost> + 's {
    let [first, last] = [time_ns.start, time_ns.end].map(|ns| samples.trace.frame_at(ns));
    let slices = samples.stacks.slices_in(thread, samples.trace.time_of(first..last + 1)).iter();
    let inside = slices.filter_map(move |slice| {
        let time = slice.time_us();
        let us = time.end.min(time_ns.end / 1000) - time.start.max(time_ns.start / 1000);
        (us > 0).then_some(Cost { us: us as u64, ..slice.1 })
    });
    inside.filter(|cost| cost.state != State::Blocked || !is_idling(samples, cost))
}

/// A thread can also hold a lock while it reads, or sleeps where it never does otherwise.
fn is_idling(samples: &Samples, cost: &Cost) -> bool {
    let stacks = samples.stacks;
    let mut lines = stacks.calls(cost.stack).filter(|call| stacks.is_own(call.function)).map(Part::line_of);
    !lines.any(|line| samples.is_new(line, cost.ms()))
        || stacks.activity(cost.stack, cost.state) == Activity::WaitingForThread
}

/// The game's own function that had the CPU which the frame's thread wanted, with one of its threads.
pub(super) fn crowd(samples: &Samples, frames: &[SlowFrame]) -> Option<(u32, Owner)> {
    let (stacks, lost_ms) = (samples.stacks, frames.iter().map(|slow| slow.excess_ms).sum::<f64>());
    let (mut added, mut busiest) = (Added::default(), Vec::new());
    for thread in (0..stacks.threads.len() as u32).filter(|&thread| thread != samples.frame_thread) {
        let own = samples.added(thread, frames).without(State::Blocked);
        busiest.push((thread, own.total(|_, state| state.is_busy()).added_ms()));
        added.merge(own);
    }
    let (thread, _) = largest(busiest).filter(|it| it.1 > 0.0)?;
    let moments = frames.iter().map(|slow| (thread, samples.time_of(slow.frame))).collect_vec();
    let owner = owner::find(samples, &added, &moments)?;
    let has_owner = |stack: u32| stacks.has_call(stack, owner.call.function);
    let queued = added.total(|stack, state| state == State::Preempted && has_owner(stack));
    // Background work that seldom delays a frame got in the way because something else had held both up.
    if samples.is_often_harmless(owner.call.function) {
        return None;
    }
    let handovers = frames.iter().filter(|slow| hands_over(samples, thread, slow)).count();
    let was_in_the_way = queued.added_ms() >= 0.25 * lost_ms || handovers * 2 > frames.len();
    (owner.times.added_ms() >= 0.6 * lost_ms && was_in_the_way).then_some((thread, owner))
}

/// Whether the thread left its CPU just as the frame's thread got one again, after a long time without.
fn hands_over(samples: &Samples, thread: u32, slow: &SlowFrame) -> bool {
    let [own, other] =
        [samples.frame_thread, thread].map(|it| samples.stacks.slices_in(it, samples.time_of(slow.frame)));
    let busy = other.iter().filter(|it| it.1.state.is_busy()).map(Slice::time_us);
    let runs =
        busy.coalesce(|a, b| if a.end == b.start { Ok(a.start..b.end) } else { Err((a, b)) }).collect_vec();
    let overlap_us = |off: Range<i64>| {
        let run = runs.iter().find(|run| (0..=HANDOVER_US).contains(&(off.end - run.end)))?;
        Some(run.end - run.start.max(off.start))
    };
    let off_cpu = own.iter().filter(|it| !it.1.state.is_busy()).map(Slice::time_us);
    off_cpu.filter_map(overlap_us).sum::<i64>() as f64 / 1000.0 >= 0.4 * slow.excess_ms
}
