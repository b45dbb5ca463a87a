//! Stacks as the paths that a drawing, a table or an export shows.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::stacks::{Activity, Call, Cost, Slice, Stacks, State};
use pacegate_frames::text::{excerpt, is_contained_path};
use serde::{Deserialize, Serialize};

/// An outline that is deeper loses calls from its middle.
const MAX_OUTLINE: usize = 28;
const OUTERMOST_KEPT: usize = 8;
/// Beneath the game's last call. The innermost is kept besides.
const LIBRARY_CALLS_KEPT: usize = 4;
/// Slices that lie further apart have time between them of which nothing is known.
const MAX_GAP_US: i64 = 50;

/// What a box that comes from stacks stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sampled {
    /// A function of the game's own.
    Own,
    Library,
    Running,
    Waiting,
    Preempted,
}

/// One part of a path.
#[derive(Debug, Clone, Copy)]
pub enum Step {
    Call(Call),
    State(Sampled, Activity),
}

/// The time for which a step stood on a thread's path without a break.
pub struct Stretch {
    /// A call has the line of its longest slice.
    pub step: Step,
    pub depth: u32,
    pub time_us: Range<i64>,
    longest_us: u64,
}

pub struct Paths<'s> {
    pub stacks: &'s Stacks,
    is_own: Vec<bool>,
    activities: RefCell<HashMap<(u32, State), Activity>>,
}

impl<'s> Paths<'s> {
    pub fn new(stacks: &'s Stacks) -> Self {
        let is_own = (0..stacks.functions.len() as u32).map(|function| stacks.is_own(function)).collect();
        Self { stacks, is_own, activities: RefCell::default() }
    }

    /// The outermost first: the game's own calls, each call that they make into a library, and how the last
    /// of those goes on. A recursion stands once.
    pub(crate) fn outline(&self, stack: u32) -> Vec<Call> {
        let mut calls = self.stacks.calls(stack).dedup_by(|a, b| a.function == b.function).collect_vec();
        calls.reverse();
        let beneath = calls.iter().rposition(|call| self.is_own(call)).map_or(0, |last| last + 1);
        let is_kept = |&place: &usize| match place.checked_sub(beneath) {
            Some(depth) => depth < LIBRARY_CALLS_KEPT || place + 1 == calls.len(),
            None => calls[place.saturating_sub(1)..=place].iter().any(|call| self.is_own(call)),
        };
        let mut outline = (0..calls.len()).filter(is_kept).map(|place| calls[place]).collect_vec();
        if outline.len() > MAX_OUTLINE {
            outline.drain(OUTERMOST_KEPT..OUTERMOST_KEPT + outline.len() - MAX_OUTLINE);
        }
        outline
    }

    pub(crate) fn is_own(&self, call: &Call) -> bool {
        self.is_own[call.function as usize]
    }

    pub(crate) fn activity(&self, stack: u32, state: State) -> Activity {
        let mut known = self.activities.borrow_mut();
        *known.entry((stack, state)).or_insert_with(|| self.stacks.activity(stack, state))
    }

    pub(crate) fn state(&self, cost: &Cost) -> Step {
        let kind = match cost.state {
            State::Blocked => Sampled::Waiting,
            State::Preempted => Sampled::Preempted,
            State::Running | State::SystemCall | State::Fault => Sampled::Running,
        };
        Step::State(kind, self.activity(cost.stack, cost.state))
    }

    /// The step that ends the path of a thread that is not running.
    pub fn wait(&self, cost: &Cost) -> Option<Step> {
        (!cost.state.is_busy()).then(|| self.state(cost))
    }

    /// Whether a thread other than the frame's has nothing to do. One that sleeps may be holding a frame up,
    /// which only a look at single frames can tell.
    pub(crate) fn is_idle(&self, cost: &Cost, is_sleep_idle: bool) -> bool {
        cost.state == State::Blocked
            && Some(cost.thread) != self.stacks.frame_thread
            && match self.activity(cost.stack, cost.state) {
                Activity::Waiting | Activity::WaitingForThread | Activity::WaitingForGpu => true,
                Activity::Sleeping => is_sleep_idle,
                _ => false,
            }
    }

    pub fn name(&self, step: Step) -> &'s str {
        match step {
            Step::Call(call) => &self.stacks.function(call.function).name,
            Step::State(_, activity) => activity.describe(),
        }
    }

    pub fn kind(&self, step: Step) -> Sampled {
        match step {
            Step::Call(call) if self.is_own(&call) => Sampled::Own,
            Step::Call(_) => Sampled::Library,
            Step::State(kind, _) => kind,
        }
    }

    /// A call's file and line, or else its module.
    pub(crate) fn place(&self, step: Step) -> String {
        let Step::Call(call) = step else { return String::new() };
        let Some(file) = &self.stacks.function(call.function).file else {
            return excerpt(&self.stacks.module_of(call.function).name, 60);
        };
        let line = call.line.map(|line| format!(":{line}")).unwrap_or_default();
        let inlined = if call.is_inlined { ", inlined" } else { "" };
        format!("{}{line}{inlined}", excerpt(without_host_folder(file), 120))
    }
}

impl Step {
    /// Steps that are drawn as one have the same.
    pub fn id(self) -> u32 {
        match self {
            Self::Call(call) => call.function,
            Self::State(kind, activity) => u32::MAX - (kind as u32 * 256 + activity as u32),
        }
    }
}

/// Joins the equal beginnings of the paths of one thread's slices. Callers precede their callees.
pub fn stretches(slices: &[Slice], path: impl Fn(&Cost) -> Vec<Step>) -> Vec<Stretch> {
    let (mut all, mut open) = (Vec::<Stretch>::new(), Vec::<usize>::new());
    for slice in slices {
        let (steps, time_us) = (path(&slice.1), slice.time_us());
        let goes_on = |&(&index, step): &(&usize, &Step)| {
            all[index].step.id() == step.id() && time_us.start - all[index].time_us.end <= MAX_GAP_US
        };
        open.truncate(open.iter().zip(&steps).take_while(goes_on).count());
        for (depth, step) in steps.into_iter().enumerate() {
            if depth == open.len() {
                open.push(all.len());
                all.push(Stretch { step, depth: depth as u32, time_us: time_us.clone(), longest_us: 0 });
            }
            let stretch = &mut all[open[depth]];
            stretch.time_us.end = time_us.end;
            if slice.1.us > stretch.longest_us {
                (stretch.step, stretch.longest_us) = (step, slice.1.us);
            }
        }
    }
    all
}

/// Leaves only the name of a file that lies outside the repository.
pub fn without_host_folder(file: &str) -> &str {
    if is_contained_path(file) { file } else { file.rsplit(['/', '\\']).next().unwrap_or(file) }
}
