//! Which frames a player would feel.

use itertools::Itertools;
use pacegate_frames::metric::Metric;

use super::Trace;
use crate::figures::median;

const STRETCH_FRAMES: usize = 120;

#[derive(Debug, Clone, Copy)]
pub(crate) struct SlowFrame {
    pub frame: usize,
    /// How much longer it took than the usual frame.
    pub excess_ms: f64,
}

/// A frame is slow if it misses half a frame of the budget, 25 ms at 60 fps, and stands out from the run.
/// In a game that runs far faster than its budget, it is slow by the recorder's rule for a spike.
/// Where a percentile fails and the usual frame would pass, the frames that fail it are slow too.
pub(super) fn find(trace: &Trace) -> Vec<SlowFrame> {
    let usual_of =
        |frames: &[usize]| median(frames.iter().map(|&frame| trace.interval_ms(frame))).unwrap_or(0.0);
    let frames = trace.judged().filter(|&frame| trace.interval_ms(frame) > 0.0).collect_vec();
    let (usual_ms, target_ms) = (usual_of(&frames), trace.target_ms());
    // Less the rounding in the hitch line, from which the target comes.
    let felt_ms = (1.5 * target_ms - 0.005).max(1.3 * usual_ms);
    let failing_ms = [Metric::INTERVAL_P95_MS, Metric::INTERVAL_P99_MS]
        .into_iter()
        .filter_map(|metric| trace.exceeded_limit(metric).filter(|&limit| usual_ms <= limit))
        .map(|limit| limit.max(1.15 * usual_ms));
    let felt_ms = failing_ms.fold(felt_ms, f64::min);
    let stretches = frames.chunks(STRETCH_FRAMES).map(usual_of).collect_vec();
    let mut slow = Vec::new();
    for (index, stretch) in frames.chunks(STRETCH_FRAMES).enumerate() {
        // The slowest of its neighbours, or the step from a menu to the game would be many spikes.
        let near = &stretches[index.saturating_sub(1)..stretches.len().min(index + 2)];
        let near_ms = near.iter().copied().fold(0.0, f64::max);
        let spike_ms = (2.5 * near_ms).max(near_ms + 2.0).max(target_ms / 2.0);
        for &frame in stretch {
            let excess_ms = trace.interval_ms(frame) - usual_ms.min(near_ms);
            let is_saved_spike = trace.detail.spike_frame == Some(frame) && excess_ms > 0.0;
            if trace.interval_ms(frame) > felt_ms.min(spike_ms) || is_saved_spike {
                slow.push(SlowFrame { frame, excess_ms });
            }
        }
    }
    slow
}
