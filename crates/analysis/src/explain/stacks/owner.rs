//! Which of the functions on a hot stack owns its time.
//!
//! Every caller has the time too, up to `main`, and so does the helper or library at the bottom. The owner is the
//! innermost function of the game's own that ordinary frames do not run. If they run them all, it is the innermost
//! that is no mere helper.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::stacks::{Activity, Call, Cost};

use super::added::{Added, Part, Samples, Times, own_calls};
use super::plumbing::is_plumbing;
use crate::figures::{largest, sums};

/// A function is on the hot stack if it has this share of the time that the hottest one gained.
const HOT_SHARE: f64 = 0.7;

pub(super) struct Owner {
    /// At its hottest line.
    pub call: Call,
    pub times: Times,
    /// The stack with most of its time.
    pub stack: u32,
    /// The time that it gained, by what it was doing.
    pub activities: BTreeMap<Activity, f64>,
    pub parts: BTreeMap<Part, Times>,
}

/// `moments` are the threads and times that the slow part of `added` came from.
pub(super) fn find(samples: &Samples, added: &Added, moments: &[(u32, Range<i64>)]) -> Option<Owner> {
    let (stacks, parts) = (samples.stacks, added.by_part(samples.stacks));
    let gained = |part: Part| parts.get(&part).map_or(0.0, |times| times.added_ms());
    let own = parts.keys().filter(|part| matches!(part, Part::Function(it) if stacks.is_own(*it)));
    let most_ms = own.map(|&part| gained(part)).reduce(f64::max).filter(|&ms| ms > 0.0)?;
    let is_hot = |call: &Call| gained(Part::Function(call.function)) >= HOT_SHARE * most_ms;
    let hot_calls = |stack: u32| own_calls(stacks, stack).into_iter().filter(is_hot);
    let by_stack = sums(added.own_doing().map(|(stack, _, times)| (stack, times.added_ms())));
    let by_stack = by_stack.into_iter().filter(|it| it.1 > 0.0).collect_vec();
    let fullest =
        by_stack.iter().map(|&(stack, ms)| (stack, hot_calls(stack).count() as f64 + ms / (ms + most_ms)));
    let chain = hot_calls(largest(fullest)?.0).collect_vec();

    let is_new = |part: Part| samples.is_new(part, gained(part));
    let is_new_at = |place: usize| {
        let (call, line) = (chain[place], Part::line_of(chain[place]));
        // A line that calls nothing is sampled too seldom to tell whether ordinary frames run it.
        is_new(Part::Function(call.function))
            || (place > 0 && is_new(line) && gained(line) >= HOT_SHARE * most_ms)
    };
    let is_helper = |place: usize| {
        let (function, Some(caller)) = (chain[place].function, chain.get(place + 1)) else { return false };
        let others = samples.other_callers(function, caller.function);
        is_plumbing(&stacks.function(function).name)
            || others >= 2
            // It does for this caller what it does for the other, so the caller made it slow.
            || (others == 1 && !is_new(Part::line_of(chain[place])))
            || (is_new(Part::Function(caller.function))
                && (others > 0 || is_called_in_a_loop(samples, moments, function, caller.function)))
    };
    let mut places = (0..chain.len()).filter(|&place| !is_helper(place));
    let function = chain[places.clone().find(|&place| is_new_at(place)).or(places.next())?].function;

    let lines = parts.range(Part::Line(function, None)..=Part::Line(function, Some(u32::MAX)));
    let (&Part::Line(_, line), _) = largest(lines.map(|(line, times)| (line, times.added_ms())))? else {
        return None;
    };
    let call_in = |stack: u32| stacks.calls(stack).find(|it| (it.function, it.line) == (function, line));
    let (stack, _) = largest(by_stack.into_iter().filter(|it| call_in(it.0).is_some()))?;
    let inside = added.own_doing().filter(|it| stacks.has_call(it.0, function));
    let activities =
        sums(inside.map(|(stack, state, times)| (stacks.activity(stack, state), times.added_ms())));
    Some(Owner { call: call_in(stack)?, times: parts[&Part::Function(function)], stack, activities, parts })
}

/// Whether a thread left the function and came back to it, all within its caller.
fn is_called_in_a_loop(samples: &Samples, moments: &[(u32, Range<i64>)], function: u32, caller: u32) -> bool {
    moments.iter().any(|(thread, time)| {
        let has = |cost: &Cost, wanted: u32| samples.stacks.has_call(cost.stack, wanted);
        let within = samples.costs(*thread, time.clone()).filter(|cost| has(cost, caller));
        within.map(|cost| has(&cost, function)).dedup().filter(|&is_inside| is_inside).count() > 1
    })
}

impl Owner {
    /// Any work takes some computing around it, so that is the cause only if it clearly leads.
    pub(super) fn cause(&self) -> Activity {
        let weight =
            |it: Activity| if matches!(it, Activity::Computing | Activity::Driver) { 0.5 } else { 1.0 };
        largest(self.activities.iter().map(|(&it, ms)| (it, ms * weight(it))))
            .map_or(Activity::Computing, |it| it.0)
    }

    /// The share of this owner's time that lies in a function.
    pub(super) fn share_in(&self, function: u32) -> f64 {
        self.parts.get(&Part::Function(function)).map_or(0.0, |times| times.added_ms())
            / self.times.added_ms()
    }
}
