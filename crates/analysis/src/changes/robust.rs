//! Figures that a few wild points do not move. Each is 0 for no values.

use itertools::Itertools;
use pacegate_frames::statistics::upper_median;

use crate::figures;

/// Always one of the values, so that a series that hops between two levels is not put between them.
pub(super) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = values.into_iter().collect_vec();
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((last as f64 * share).round() as usize, f64::total_cmp).1
}

/// The median, without a copy where there are few values.
pub(super) fn level(values: &[f64]) -> f64 {
    match *values {
        // These are asked for at every point.
        [only] => only,
        [a, b, c] => a.min(b).max(a.max(b).min(c)),
        _ => upper_median(values.iter().copied()).unwrap_or(0.0),
    }
}

pub(super) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    figures::mean(values).unwrap_or(0.0)
}

/// The standard deviation about zero, without the spikes.
pub(super) fn deviation(residuals: &[f64]) -> f64 {
    const MEDIAN_TO_DEVIATION: f64 = 1.4826;
    let limit = 3.5 * MEDIAN_TO_DEVIATION * quantile(residuals.iter().map(|it| it.abs()), 0.5);
    mean(residuals.iter().filter(|it| it.abs() <= limit).map(|it| it * it)).sqrt()
}

/// The median of the five points about each. It follows a run of three, and passes over a shorter one.
pub(super) fn smoothed(values: &[f64]) -> Vec<f64> {
    let about = |index: usize| index.saturating_sub(2).min(values.len().saturating_sub(5));
    (0..values.len()).map(|index| level(&values[about(index)..values.len().min(about(index) + 5)])).collect()
}
