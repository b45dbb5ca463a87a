//! The frames of a range as bars, and as a histogram.

use itertools::Itertools;
use pacegate_frames::category::Category;
use pacegate_hardware::timeline::thousandths;
use serde::{Deserialize, Serialize};

use super::columns;
use crate::figures::{largest, median, percentile, sums};
use crate::{FrameRange, Trace};

const MAX_BARS: usize = 540;
const BINS: usize = 48;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Strip {
    pub bars: Vec<Bar>,
    /// What the budget gives a frame, and where a hitch begins.
    pub target_ms: f64,
    pub hitch_ms: f64,
    /// Taller bars are capped, so that one stall cannot flatten the rest.
    pub top_ms: f64,
    /// When the host was disturbed.
    pub disturbed: Vec<FrameRange>,
}

/// The longest frame of a column: its number, its interval, what took most of it, and whether it is slow.
/// A tuple, since hundreds are stored for each run.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Bar(pub usize, pub f64, pub Option<Category>, pub bool);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Distribution {
    pub bin_ms: f64,
    /// The last one also holds all longer frames.
    pub bins: Vec<usize>,
    pub percentiles: Vec<(usize, f64)>,
}

impl Strip {
    pub(super) fn of(trace: &Trace, range: FrameRange) -> Self {
        let longest = columns(range, MAX_BARS)
            .filter_map(|frames| largest(frames.map(|frame| (frame, trace.interval_ms(frame)))));
        let bars = longest
            .map(|(frame, ms)| Bar(frame, thousandths(ms), dominant(trace, frame), trace.is_slow(frame)))
            .collect_vec();
        let hitch_ms = trace.verdict.budget.hitch_ms;
        let tallest_ms = bars.iter().map(|bar| bar.1).fold(trace.target_ms() * 1.15, f64::max);
        let cap_ms = (3.0 * median(bars.iter().map(|bar| bar.1)).unwrap_or(0.0)).max(1.5 * hitch_ms);
        let disturbances = trace.timeline.iter().flat_map(|timeline| &timeline.disturbances);
        let disturbed = disturbances
            .map(|it| trace.disturbed_frames(it))
            .filter(|it| it.start <= range.to && it.end > range.from);
        Self {
            bars,
            target_ms: trace.target_ms(),
            hitch_ms,
            top_ms: tallest_ms.min(cap_ms),
            disturbed: disturbed
                .take(100)
                .map(|it| FrameRange { from: it.start.max(range.from), to: (it.end - 1).min(range.to) })
                .collect(),
        }
    }
}

/// Returns `None` if most of the frame is in no span.
fn dominant(trace: &Trace, frame: usize) -> Option<Category> {
    let times = sums(trace.costs(frame).map(|(job, ms)| (Some(trace.category(job)), ms)));
    let (interval_ms, covered_ms) = (trace.interval_ms(frame), times.values().sum::<f64>());
    let main = largest(times.into_iter().chain([(None, interval_ms - covered_ms)]))?.0;
    let is_gpus = trace.gpu_ms(frame).is_some_and(|ms| ms >= 0.85 * interval_ms);
    if is_gpus && matches!(main, None | Some(Category::Wait)) { Some(Category::Gpu) } else { main }
}

impl Distribution {
    pub(super) fn of(trace: &Trace, range: FrameRange) -> Self {
        let intervals = || range.frames().map(|frame| trace.interval_ms(frame)).filter(|&ms| ms > 0.0);
        let percentiles = [50, 95, 99, 100]
            .into_iter()
            .filter_map(|rank| Some((rank, percentile(intervals(), rank)?)))
            .collect_vec();
        let (usual_ms, longest_ms) =
            percentiles.first().zip(percentiles.last()).map_or((1.0, 1.0), |(a, b)| (a.1, b.1));
        let width_ms =
            longest_ms.min((3.0 * usual_ms).max(1.4 * trace.verdict.budget.hitch_ms)) / (BINS - 1) as f64;
        let bin_ms = 2f64.powf(width_ms.log2().ceil());
        let mut bins = vec![0; BINS];
        intervals().for_each(|ms| bins[((ms / bin_ms) as usize).min(BINS - 1)] += 1);
        Self { bin_ms, bins, percentiles }
    }
}
