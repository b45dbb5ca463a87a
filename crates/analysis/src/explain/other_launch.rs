//! Stacks that come from one more launch, because sampling would have slowed the judged one.

use pacegate_frames::capture::Capture;
use pacegate_frames::detail::Detail;

use crate::{Finding, Setting, Trace};

/// That launch's frames with its stacks, if the judged one has slow frames to explain.
pub(super) fn of(trace: &Trace) -> Option<Trace> {
    let mut stacks = trace
        .detail
        .stacks
        .as_ref()
        .filter(|it| it.other_launch_ms.is_some() && !trace.slow.is_empty())?
        .clone();
    let capture = Capture { interval_ms: stacks.other_launch_ms.take()?, ..Capture::default() };
    let mut verdict = trace.verdict.clone();
    (verdict.summary.warmup_frames, verdict.summary.end_frame) =
        (stacks.frames.start, Some(stacks.frames.end));
    (verdict.checks, verdict.sections) = Default::default();
    let detail = Detail { stacks: Some(stacks), ..Detail::default() };
    Some(Trace::new(capture, detail, Setting::unwatched(verdict, Default::default())))
}

/// Its frames are not the judged run's, so only the function carries over.
pub(super) fn retold(finding: Finding) -> Option<Finding> {
    finding.function.as_ref().and(finding.lost_ms)?;
    let evidence = format!("In one more launch, which was not judged: {}", finding.evidence);
    Some(Finding { evidence, frames: Vec::new(), is_estimate: true, ..finding })
}
