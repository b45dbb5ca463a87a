//! The work on another thread that a frame waits for.

use std::collections::BTreeMap;

use pacegate_frames::category::Category;

use crate::Trace;
use crate::figures::largest;

const FRAMES_SEARCHED_FOR_WORKERS: usize = 16;

/// The work on another thread that `job` only waits for: it begins in the frame, and has `least_ms` and its end
/// inside `job`. Background work that merely overlaps a frame is never blamed for it.
pub(super) fn worker_behind(trace: &Trace, job: u32, frames: &[usize], least_ms: f64) -> Option<u32> {
    if !matches!(trace.category(job), Category::Wait | Category::Other) {
        return None;
    }
    let frames = frames.iter().step_by(frames.len().div_ceil(FRAMES_SEARCHED_FOR_WORKERS).max(1));
    let (own, mut votes) = (trace.frame_track()?, BTreeMap::new());
    for &frame in frames.clone() {
        let time = trace.time_of(frame..frame + 1);
        let waits = trace.spans_in(own, time.clone()).filter(|it| it.0.name == job);
        let Some((wait, _)) = largest(waits) else { continue };
        let mut work = BTreeMap::new();
        for track in trace.tracks[1..].iter().filter(|track| !track.is_gpu) {
            for (span, ms) in trace.self_times(track, wait.start_ns..wait.end_ns) {
                let is_inside = span.start_ns >= time.start.min(wait.start_ns) && span.end_ns <= wait.end_ns;
                if is_inside && trace.category(span.name) != Category::Wait {
                    *work.entry(span.name).or_insert(0.0) += ms;
                }
            }
        }
        if let Some((worker, _)) = largest(work).filter(|it| it.1 >= least_ms) {
            *votes.entry(worker).or_insert(0.0) += 1.0;
        }
    }
    largest(votes).filter(|it| it.1 * 2.0 > frames.len() as f64).map(|(worker, _)| worker)
}
