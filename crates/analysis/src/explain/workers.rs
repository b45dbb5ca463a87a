//! The work on another thread that a frame waits for.

use pacegate_frames::category::Category;

use crate::Trace;
use crate::figures::{largest, sums};

const FRAMES_SEARCHED_FOR_WORKERS: usize = 16;

/// The work on another thread that `job` only waits for: it begins in the frame, and has `least_ms` and its end
/// inside `job`. Background work that merely overlaps a frame is never blamed for it.
pub(super) fn worker_behind(trace: &Trace, job: u32, frames: &[usize], least_ms: f64) -> Option<u32> {
    if !matches!(trace.category(job), Category::Wait | Category::Other) {
        return None;
    }
    let frames = frames.iter().step_by(frames.len().div_ceil(FRAMES_SEARCHED_FOR_WORKERS).max(1));
    let own = trace.frame_track()?;
    let votes = frames.clone().filter_map(|&frame| {
        let time = trace.time_of(frame..frame + 1);
        let (wait, _) = largest(trace.spans_in(own, time.clone()).filter(|it| it.0.name == job))?;
        let threads = trace.tracks[1..].iter().filter(|track| !track.is_gpu);
        let spans = threads.flat_map(|track| trace.self_times(track, wait.start_ns..wait.end_ns));
        let work = spans.filter_map(|(span, ms)| {
            let is_inside = span.start_ns >= time.start.min(wait.start_ns) && span.end_ns <= wait.end_ns;
            (is_inside && !trace.is_wait(span.name)).then_some((span.name, ms))
        });
        largest(sums(work)).filter(|it| it.1 >= least_ms).map(|(worker, _)| (worker, 1.0))
    });
    largest(sums(votes)).filter(|it| it.1 * 2.0 > frames.len() as f64).map(|(worker, _)| worker)
}
