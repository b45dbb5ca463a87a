//! The function that a frame which is always too long spends most in.

use pacegate_frames::stacks::{Activity, Cost};

use super::plumbing::may_own;
use super::reading::LEAST_SAMPLES;
use crate::figures::{largest, ms, sums};
use crate::{Finding, FindingId, SourcePlace, StackEvidence, Trace};

/// It is worth a finding from this share of a frame.
const LEAST_SHARE: f64 = 1.0 / 3.0;

/// Returns the finding with the function's time in a frame. What it calls outside the game counts as its own.
pub(in crate::explain) fn hottest(trace: &Trace, frame_ms: f64) -> Option<(Finding, f64)> {
    let stacks = trace.detail.stacks.as_ref()?;
    let thread = stacks.frame_thread?;
    let busy = || {
        let costs = stacks.profile().filter(|cost| cost.thread == thread && cost.state.is_busy());
        costs.filter_map(|cost| Some((stacks.calls(cost.stack).find(|call| may_own(stacks, call))?, cost)))
    };
    let (function, all_ms) = largest(sums(busy().map(|(call, cost)| (call.function, cost.ms()))))?;
    let inside = || busy().filter(|it| it.0.function == function);
    let (line, _) = largest(sums(inside().map(|(call, cost)| (call.line, cost.ms()))))?;
    let ((call, Cost { stack, .. }), _) =
        largest(inside().filter(|it| it.0.line == line).map(|it| (it, it.1.ms())))?;
    let (cause, _) =
        largest(sums(inside().map(|(_, cost)| (stacks.activity(cost.stack, cost.state), cost.ms()))))?;
    let (each_ms, samples) =
        (all_ms / stacks.frames.len().max(1) as f64, all_ms * 1000.0 / f64::from(stacks.interval_us));
    if each_ms < LEAST_SHARE * frame_ms || samples < LEAST_SAMPLES as f64 || cause == Activity::WaitingForGpu
    {
        return None;
    }
    let place = SourcePlace::of(stacks, call);
    let summary = format!("{place} takes {} of every frame, {}", ms(each_ms), cause.describe());
    let evidence = format!("The usual frame takes {}. That is from {samples:.0} samples.", ms(frame_ms));
    let confirm = "Make it do less, and capture again: the usual frame should get shorter.";
    let mut stack: Vec<_> = stacks.calls(stack).map(|call| SourcePlace::of(stacks, call)).collect();
    stack.reverse();
    let (thread, share) = (stacks.threads[thread as usize].name.clone(), (each_ms / frame_ms).min(1.0));
    let is_other_launch = stacks.other_launch_ms.is_some();
    let evidence =
        evidence + if is_other_launch { " They are from one more launch, which was not judged." } else { "" };
    let stacks = StackEvidence { cause, thread, waiter: None, share, samples: samples as usize, stack };
    let finding = Finding {
        saving: format!("Up to {} in every frame.", ms(each_ms)),
        saving_ms: Some(each_ms),
        is_estimate: is_other_launch,
        ..Finding::new(FindingId::Function, Some(&place.function), &summary, &evidence, confirm)
    };
    Some((finding.owned_by(place, stacks), each_ms))
}
