//! Two lines for the game to draw.

use std::collections::BTreeMap;

use super::frame::{Frame, ms};
use crate::Category;

pub(super) const FRAMES: usize = 48;
/// No line is longer.
pub(crate) const OVERLAY_BYTES: usize = 128;
/// From nothing to twice the mean.
const HEIGHTS: &[u8] = b"_.-=+*#";
/// The GPU sets the pace once it is busy for this share of the time.
const GPU_BOUND_SHARE: f64 = 0.9;

pub(super) fn lines(frames: &[&Frame]) -> [String; 2] {
    let mean_ms = |total_ns: u64| ms(total_ns) / frames.len() as f64;
    let interval_ms = mean_ms(frames.iter().map(|frame| frame.interval_ns()).sum());
    if frames.is_empty() || interval_ms == 0.0 {
        return ["no frames yet".to_owned(), String::new()];
    }
    let mut totals_ns = BTreeMap::<Category, u64>::new();
    for (category, self_ns) in frames.iter().flat_map(|frame| frame.self_ns_by(|span| span.category)) {
        *totals_ns.entry(category).or_default() += self_ns;
    }
    let uncovered = ("work without a span", interval_ms - mean_ms(totals_ns.values().sum()));
    let by_category =
        totals_ns.into_iter().map(|(category, total_ns)| (category.as_str(), mean_ms(total_ns)));
    let largest =
        by_category.fold(uncovered, |largest, next| if next.1 > largest.1 { next } else { largest });
    let gpu: Vec<f64> = frames.iter().filter_map(|frame| frame.gpu_ns().map(ms)).collect();
    let gpu_ms = gpu.iter().sum::<f64>() / gpu.len().max(1) as f64;
    let (bound_by, its_ms) = if gpu_ms >= interval_ms * GPU_BOUND_SHARE { ("gpu", gpu_ms) } else { largest };

    let sign = |frame: &&Frame| match frame.broken_rule {
        Some(_) => '!',
        None => char::from(
            HEIGHTS[((ms(frame.interval_ns()) / interval_ms / 2.0 * HEIGHTS.len() as f64) as usize)
                .min(HEIGHTS.len() - 1)],
        ),
    };
    [
        format!("{interval_ms:.1} ms, {:.0} fps, bound by {bound_by} ({its_ms:.1} ms)", 1000.0 / interval_ms),
        frames.iter().map(sign).collect(),
    ]
}
