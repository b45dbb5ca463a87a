//! How much of a frame's time is left. Under a cap the intervals stay the same until none is.

use std::collections::BTreeMap;

use crate::budget::Budget;
use crate::metric::{Metric, Source, Statistic};
use crate::text::decimal;

/// A pass with less than this says so.
const LITTLE: f64 = 0.25;

/// Adds each headroom whose time was measured.
pub(super) fn add(metrics: &mut BTreeMap<Metric, f64>, budget: &Budget) {
    for (headroom, time) in pairs() {
        let left = metrics.get(&time).map(|ms| ((1.0 - ms / budget.frame_ms()) * 1e4).round() / 1e4);
        metrics.extend(left.map(|left| (headroom, left)));
    }
}

/// Remarks on each headroom of the run or a section that is nearly used up.
pub(super) fn notes(metrics: &BTreeMap<Metric, f64>) -> Vec<String> {
    let headrooms = Vec::from_iter(pairs().map(|it| it.0));
    let little =
        metrics.iter().filter(|&(metric, &left)| headrooms.contains(&metric.whole()) && left < LITTLE);
    let tell = |(metric, left): (&Metric, &f64)| {
        let (title, used) = (metric.defined_by(None).title, decimal((1.0 - left) * 100.0, 0));
        format!(
            "little {title} is left: the busiest twentieth of the frames use at least {used}% of their time"
        )
    };
    little.map(tell).collect()
}

/// Each headroom, with the metric of the time that uses it up.
fn pairs() -> impl Iterator<Item = (Metric, Metric)> {
    let source = |metric: Metric| metric.defined_by(None).source;
    Metric::built_in().filter_map(move |headroom| {
        let Source::Headroom(per_frame) = source(headroom) else { return None };
        let wanted = Source::Frames(per_frame, Statistic::Percentile(95));
        Some((headroom, Metric::built_in().find(|&time| source(time) == wanted)?))
    })
}
