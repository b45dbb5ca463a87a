//! A first budget, from what a game has measured so far.

use pacegate_frames::metric::{Metric, Source, Statistic};

use crate::figures::{median, percentile};

const LEAST_RUNS: usize = 5;

/// A limit that ordinary runs pass and a real regression does not: the median, and the larger of four robust
/// deviations or twice the least change. Spikes and a short bad spell do not loosen it.
pub fn limit(metric: Metric, values: &[f64]) -> Option<f64> {
    let typical = median(values.iter().copied()).filter(|_| values.len() >= LEAST_RUNS)?;
    let deviation = 1.4826 * median(values.iter().map(|value| (value - typical).abs()))?;
    let often = percentile(values.iter().copied(), 80)?;
    let limit = match metric.source() {
        Source::Frames(_, Statistic::Sum) => often,
        // One stray hitch must not fail a run.
        Source::LongestCluster => often.max(1.0),
        Source::HitchRate => (typical + 4.0 * deviation).max(1.5 * typical).max(2.0),
        Source::Frames(_, Statistic::Percentile(_) | Statistic::Max)
        | Source::UntimedFrames
        | Source::MissingGpuSamples
        | Source::LoadTime => typical + f64::max(4.0 * deviation, 2.0 * metric.least_change(typical)),
    };
    Some(rounded_up(limit))
}

/// Rounds up to three significant digits.
fn rounded_up(value: f64) -> f64 {
    let scale = 10f64.powi(2 - value.max(1.0).log10().floor() as i32);
    ((value * scale - 1e-9).ceil() / scale * 100.0).round() / 100.0 + 0.0
}
