//! What the stacks of some slow frames say: whose the lost time is, or why that cannot be told.

use itertools::Itertools;
use pacegate_frames::stacks::{Activity, NO_STACK, State};

use super::added::{Added, Part, Samples};
use super::owner::{self, Owner};
use super::plumbing::may_own;
use super::threads::{self, Awaited};
use crate::figures::largest;
use crate::trace::SlowFrame;
use crate::{SourcePlace, StackEvidence};

/// Fewer samples than this name nobody.
pub(super) const LEAST_SAMPLES: usize = 5;

pub(in crate::explain) enum Reading {
    Named(Box<Named>),
    /// Another program, or the system, had the CPU.
    Preempted(StackEvidence),
    /// A wait that is not the code's choice was longer: one that every frame has, or a single one on the outside.
    LongerWait(Activity, SourcePlace),
    /// The kernel gave no stack for the time.
    NoStack {
        is_wait: bool,
    },
    /// No function on the stacks is the game's own. With the innermost of the hottest.
    Outside(Activity, SourcePlace),
    /// Everything that a frame does took longer.
    Everywhere,
    TooFewSamples,
    /// The frame's stacks were not kept, or show no more time anywhere.
    Nothing,
}

pub(in crate::explain) struct Named {
    pub place: SourcePlace,
    pub evidence: StackEvidence,
    /// What the function's own thread was doing.
    pub activity: Activity,
    /// Ordinary frames do not run its line.
    pub is_new: bool,
    pub(super) owner: Owner,
    /// Such a wait is the code's only if it recurs.
    is_doubtful: bool,
}

pub(super) fn read(samples: &Samples, frames: &[SlowFrame]) -> Reading {
    if !frames.iter().all(|slow| samples.stacks.is_kept(slow.frame)) {
        return Reading::Nothing;
    }
    let (thread, lost_ms) = (samples.frame_thread, frames.iter().map(|slow| slow.excess_ms).sum::<f64>());
    let added = samples.added(thread, frames);
    let moments = frames.iter().map(|slow| (thread, samples.time_of(slow.frame))).collect_vec();
    let preempted_ms = added.total(|_, state| state == State::Preempted).added_ms().max(0.0);
    // A busy host stretches real work too.
    let explains = |ms: f64| ms >= 0.25 * lost_ms && ms + preempted_ms >= 0.5 * lost_ms;
    let owner = owner::find(samples, &added, &moments).filter(|owner| explains(owner.times.added_ms()));
    let share = |ms: f64| ((ms + preempted_ms) / lost_ms).min(1.0);
    let or_crowd = |otherwise: Reading| match threads::crowd(samples, frames) {
        Some((thread, owner)) => named(samples, owner, thread, Activity::Preempted, share(lost_ms)).into(),
        None => otherwise,
    };
    let preempted = || {
        let thread = samples.stacks.threads[thread as usize].name.clone();
        let (share, samples) = (share(0.0), (preempted_ms / samples.interval_ms) as usize);
        Reading::Preempted(StackEvidence {
            cause: Activity::Preempted,
            thread,
            waiter: None,
            share,
            samples,
            stack: Vec::new(),
        })
    };
    let Some(owner) = owner else {
        let unknown = |state: State| added.total(|stack, own| stack == NO_STACK && own == state).added_ms();
        return match () {
            () if preempted_ms >= 0.4 * lost_ms => or_crowd(preempted()),
            () if unknown(State::Blocked) >= 0.5 * lost_ms => Reading::NoStack { is_wait: true },
            () if unknown(State::Running) >= 0.5 * lost_ms => Reading::NoStack { is_wait: false },
            () => outside(samples, &added, lost_ms).unwrap_or(Reading::Nothing),
        };
    };

    let (mut cause, share) = (cause_in(samples, frames, &owner), share(owner.times.added_ms()));
    let place = SourcePlace::of(samples.stacks, owner.call);
    let may_await = match cause {
        // The limiter, which waits for no thread.
        Activity::Sleeping if !is_new(samples, &owner) => false,
        Activity::Computing | Activity::Sleeping => {
            threads::polls(samples.stacks, owner.stack, owner.call.function)
        }
        Activity::WaitingForThread | Activity::Waiting | Activity::WaitingForGpu | Activity::ReadingFile => {
            true
        }
        _ => false,
    };
    if may_await {
        match threads::awaited(samples, frames, owner.call.function, !is_new(samples, &owner)) {
            Some(Awaited::Game(other, work)) if cause != Activity::WaitingForGpu => {
                // That thread was mostly kept from its work.
                if !explains(work.times.added_ms()) {
                    return or_crowd(Reading::LongerWait(cause, place));
                }
                let mut named = named(samples, *work, other, Activity::WaitingForThread, share);
                named.evidence.waiter = Some(waiter(samples, &owner));
                return named.into();
            }
            Some(Awaited::System(Activity::CompilingShader)) => cause = Activity::CompilingShader,
            _ => {}
        }
    }
    let is_on_others = matches!(cause, Activity::WaitingForThread | Activity::Waiting);
    let is_wait = is_on_others || matches!(cause, Activity::Sleeping | Activity::WaitingForGpu);
    // A late wake-up looks like a longer wait, so a wait that ordinary frames have too is held against nobody.
    if is_wait && !is_new(samples, &owner) {
        or_crowd(if preempted_ms >= 0.25 * lost_ms { preempted() } else { Reading::LongerWait(cause, place) })
    } else if is_everywhere(samples, &added, &owner) {
        Reading::Everywhere
    } else {
        Named { is_doubtful: is_on_others, ..named(samples, owner, thread, cause, share) }.into()
    }
}

/// Where the wait is written, even if that function has other callers.
fn waiter(samples: &Samples, owner: &Owner) -> SourcePlace {
    let stacks = samples.stacks;
    SourcePlace::of(
        stacks,
        stacks.calls(owner.stack).find(|call| may_own(stacks, call)).unwrap_or(owner.call),
    )
}

fn outside(samples: &Samples, added: &Added, lost_ms: f64) -> Option<Reading> {
    let stacks = samples.stacks;
    let is_outside =
        |stack: u32| stack != NO_STACK && !stacks.calls(stack).any(|call| stacks.is_own(call.function));
    let costs = added.own_doing().filter(|it| is_outside(it.0));
    let costs = costs.map(|(stack, state, it)| ((stack, state), it.added_ms())).collect_vec();
    let ((stack, state), _) = largest(costs.iter().copied())
        .filter(|_| costs.iter().map(|it| it.1).sum::<f64>() >= 0.5 * lost_ms)?;
    Some(Reading::Outside(
        stacks.activity(stack, state),
        SourcePlace::of(stacks, stacks.calls(stack).next()?),
    ))
}

/// A driver without symbols does not say what it is doing, but the capture may.
fn cause_in(samples: &Samples, frames: &[SlowFrame], owner: &Owner) -> Activity {
    let capture = &samples.trace.capture;
    let most =
        |has: &dyn Fn(usize) -> bool| frames.iter().filter(|slow| has(slow.frame)).count() * 2 > frames.len();
    let jumps = |value: &dyn Fn(usize) -> Option<f64>, least: f64| {
        most(&|frame| {
            value(frame).unwrap_or(0.0) >= least.max(4.0 * value(frame.saturating_sub(2)).unwrap_or(0.0))
        })
    };
    match owner.cause() {
        Activity::Driver if jumps(&|frame| capture.asset_work.get(frame), 1.0) => Activity::CompilingShader,
        Activity::Driver if jumps(&|frame| capture.upload_bytes.get(frame), 1_048_576.0) => {
            Activity::Uploading
        }
        cause => cause,
    }
}

fn is_new(samples: &Samples, owner: &Owner) -> bool {
    samples.is_new(Part::line_of(owner.call), owner.times.added_ms())
}

/// A CPU that is slowed down by heat or by its neighbours adds time to all that a frame does.
fn is_everywhere(samples: &Samples, added: &Added, owner: &Owner) -> bool {
    let usual_ms = added.total(|_, state| state.is_busy()).usual_ms;
    let is_callee = |part: &Part| matches!(part, Part::Caller(_, caller) if *caller == owner.call.function);
    let callees_ms: f64 = owner.parts.iter().filter(|it| is_callee(it.0)).map(|it| it.1.added_ms()).sum();
    let is_spread = callees_ms >= 0.6 * owner.times.added_ms() && owner.times.usual_ms >= 0.8 * usual_ms;
    let is_slight = owner.times.added_ms() < 0.5 * owner.times.usual_ms;
    (is_spread || is_slight) && !is_new(samples, owner)
}

fn named(samples: &Samples, owner: Owner, thread: u32, cause: Activity, share: f64) -> Named {
    let stacks = samples.stacks;
    let mut stack = stacks.calls(owner.stack).map(|call| SourcePlace::of(stacks, call)).dedup().collect_vec();
    stack.reverse();
    let is_own_thread = thread == samples.frame_thread;
    let evidence = StackEvidence {
        cause,
        thread: stacks.threads[thread as usize].name.clone(),
        waiter: None,
        share,
        samples: (owner.times.added_ms() / samples.interval_ms).round() as usize,
        stack,
    };
    let activity = if is_own_thread { cause } else { owner.cause() };
    Named {
        place: SourcePlace::of(stacks, owner.call),
        evidence,
        activity,
        is_new: is_new(samples, &owner),
        owner,
        is_doubtful: false,
    }
}

impl From<Named> for Reading {
    fn from(named: Named) -> Self {
        Self::Named(named.into())
    }
}

impl Reading {
    /// With few samples, one frame may name a function and the next its caller.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Named(one), Self::Named(two)) => {
                let has_much_of = |a: &Named, b: &Named| a.owner.share_in(b.owner.call.function) >= 0.4;
                has_much_of(one, two) && has_much_of(two, one)
            }
            (Self::LongerWait(_, one), Self::LongerWait(_, two)) => one == two,
            (Self::Outside(one, _), Self::Outside(two, _)) => one == two,
            (Self::NoStack { is_wait: one }, Self::NoStack { is_wait: two }) => one == two,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// For the reading of all the frames that agree. Each of them must have gained more than a sample or two,
    /// which chance alone can give it.
    pub(super) fn if_it_stands(self, frames: usize) -> Self {
        match self {
            Self::Named(named) if named.evidence.samples < LEAST_SAMPLES.max(2 * frames) => {
                Self::TooFewSamples
            }
            Self::Named(named) if named.is_doubtful && frames == 1 => {
                Self::LongerWait(named.activity, named.place)
            }
            reading => reading,
        }
    }
}
