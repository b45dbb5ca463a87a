//! The time of a run's stacks, charged to the innermost of the game's own functions on each.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use pacegate_frames::ensure;
use pacegate_frames::stacks::{Activity, Slice, Stacks, State};

use crate::calls::Paths;
use crate::figures::{largest, sums};
use crate::{FrameRange, SourcePlace, Trace};

const NO_FUNCTION: &str = "(no stack)";

pub(super) struct FunctionCosts {
    /// The whole run's stacks can include frames that are now taken for warm-up.
    pub range: FrameRange,
    /// Those that the costs come from, and their time.
    pub frames: usize,
    pub elapsed_ms: f64,
    /// On the frame's thread.
    pub covered_ms: f64,
    pub costliest: Vec<FunctionCost>,
    pub left_out: usize,
}

/// On the threads of one name.
pub(super) struct FunctionCost {
    pub name: String,
    pub thread: String,
    pub ms: f64,
    pub activity: Activity,
    pub is_wait: bool,
    pub stack: Vec<SourcePlace>,
    /// A frame, and the time in it.
    pub worst: Option<(usize, f64)>,
}

#[derive(Default)]
struct Tally {
    by_stack: BTreeMap<(u32, State), f64>,
    by_frame: BTreeMap<usize, f64>,
}

impl FunctionCosts {
    pub(super) fn of(trace: &Trace, range: FrameRange, limit: usize) -> Result<Self, String> {
        let stacks = trace
            .detail
            .stacks
            .as_ref()
            .ok_or("this capture has no stacks; `explain` says why, if pacegate measured it")?;
        let is_placed = trace.placed_stacks().is_some();
        let whole = if is_placed { stacks.frames.clone() } else { trace.judged() };
        let is_whole =
            [whole, trace.judged()].iter().any(|it| range.from <= it.start && it.end <= range.to + 1);
        let (frames, elapsed_ms) = match &stacks.other_launch_ms {
            Some(intervals) => {
                ensure!(is_whole, "the stacks are from another launch, so ask about the whole run");
                (
                    stacks.frames.len(),
                    intervals.iter().take(stacks.frames.end).skip(stacks.frames.start).sum(),
                )
            }
            None if is_whole => {
                let frames = stacks.frames.start..stacks.frames.end.min(trace.frames());
                (frames.len(), frames.map(|frame| trace.interval_ms(frame)).sum())
            }
            None => {
                let kept = || range.frames().filter(|&frame| stacks.is_kept(frame));
                (kept().count(), kept().map(|frame| trace.interval_ms(frame)).sum())
            }
        };
        ensure!(
            frames > 0,
            "stacks are kept only around slow frames, and none of those frames has any; ask about the whole run"
        );

        let from = stacks.frames.start;
        let range = if is_whole && is_placed { FrameRange { from, to: from + frames - 1 } } else { range };

        let frame_of = |it: &Slice| is_placed.then(|| trace.frame_at(it.middle_ns()));
        let rest = stacks.rest.iter().map(|&cost| (cost, None));
        let costs = rest.chain(stacks.slices.iter().map(|it| (it.1, frame_of(it))));
        let costs =
            costs.filter(|(_, frame)| is_whole || frame.is_some_and(|it| range.frames().contains(&it)));
        let (paths, mut owners, mut covered_ms) = (Paths::new(stacks), HashMap::new(), 0.0);
        let mut tallies = BTreeMap::<(Option<u32>, &str), Tally>::new();
        for (cost, frame) in costs.filter(|(cost, _)| !paths.is_idle(cost, is_whole)) {
            let owner = *owners.entry(cost.stack).or_insert_with(|| owner(&paths, cost.stack));
            let tally = tallies.entry((owner, &stacks.threads[cost.thread as usize].name)).or_default();
            *tally.by_stack.entry((cost.stack, cost.state)).or_default() += cost.ms();
            frame.into_iter().for_each(|frame| *tally.by_frame.entry(frame).or_default() += cost.ms());
            covered_ms += if Some(cost.thread) == stacks.frame_thread { cost.ms() } else { 0.0 };
        }
        let left_out = tallies.len().saturating_sub(limit);
        let totals =
            tallies.into_iter().map(|(key, tally)| (tally.by_stack.values().sum::<f64>(), key, tally));
        let costliest = totals.sorted_by(|a, b| b.0.total_cmp(&a.0)).take(limit);
        let costliest = costliest.filter_map(|(ms, (owner, thread), tally)| {
            let activity = |&(stack, state): &(u32, State)| paths.activity(stack, state);
            let main = largest(sums(tally.by_stack.iter().map(|(key, &ms)| (activity(key), ms))))?.0;
            let (stack, state) =
                largest(tally.by_stack.into_iter().filter(|(key, _)| activity(key) == main))?.0;
            Some(FunctionCost {
                name: name(stacks, owner).to_owned(),
                thread: thread.to_owned(),
                ms,
                activity: main,
                is_wait: !state.is_busy(),
                stack: paths.outline(stack).into_iter().map(|call| SourcePlace::of(stacks, call)).collect(),
                worst: largest(tally.by_frame),
            })
        });
        Ok(Self { range, frames, elapsed_ms, covered_ms, costliest: costliest.collect(), left_out })
    }
}

/// A stack with none of the game's functions is charged to its innermost.
fn owner(paths: &Paths, stack: u32) -> Option<u32> {
    paths.stacks.calls(stack).find_or_first(|call| paths.is_own(call)).map(|call| call.function)
}

fn name(stacks: &Stacks, function: Option<u32>) -> &str {
    function.map_or(NO_FUNCTION, |function| &stacks.function(function).name)
}
