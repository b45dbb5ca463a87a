//! Where a series of measurements moved to another level and stayed there.

mod counts;
mod measures;
mod plain;
mod review;
mod robust;
mod search;
mod strays;

use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::metric::Definition;

use counts::Counts;
use measures::Measures;

use crate::Traits;

/// Values alone show no change in a series with fewer points.
pub const LEAST_POINTS: usize = 7;
/// A new level needs this many points in a row. Fewer are taken for spikes.
const LEAST_RUN: usize = 3;
/// Beyond so many points, the first guess at the noise is close, and needs only one correction.
const LONG: usize = 2000;
/// Up to so many series of a scenario and preset, every change that is found is worth telling.
const ORDINARY_SERIES: f64 = 10.0;
/// The strength that a change needs beyond 1, each time that the series grow by a factor of e.
const STRENGTH_FOR_MORE_SERIES: f64 = 0.7;

/// One commit's runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Reading {
    pub median: f64,
    pub low: f64,
    pub high: f64,
    pub runs: usize,
}

/// In the series' own units. `low..high` is the noise band, which holds about 95% of ordinary points.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Level {
    pub typical: f64,
    pub low: f64,
    pub high: f64,
}

impl Level {
    /// Widens the band to any value that `values` often take, such as a second refresh interval.
    fn holding(values: &[f64], typical: f64, low: f64, high: f64) -> Self {
        // The extremes of a few points may be spikes.
        let share = (2.0 / values.len() as f64).clamp(0.08, 0.5);
        let [often_low, often_high] =
            [share, 1.0 - share].map(|it| robust::quantile(values.iter().copied(), it));
        Self { typical, low: low.min(often_low).max(f64::MIN), high: high.max(often_high).min(f64::MAX) }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Segment {
    pub points: Range<usize>,
    pub level: Level,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    /// The first point after it.
    pub index: usize,
    /// It could as well be at any index of `earliest..=latest`.
    pub earliest: usize,
    pub latest: usize,
    pub before: Level,
    pub after: Level,
    /// The cost that it saves, as a multiple of what a change must save. It grows as points arrive.
    pub strength: f64,
}

impl Change {
    /// The strength that a change needs in one of so many series, if they are to raise no more false alarms than ten.
    pub fn least_strength(series: usize) -> f64 {
        let excess = (series as f64 / ORDINARY_SERIES).ln();
        if excess > 0.0 { 1.0 + STRENGTH_FOR_MORE_SERIES * excess } else { f64::MIN }
    }
}

/// The segments cover the series in order, with a change between each two. With too few points, both are empty.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct History {
    pub segments: Vec<Segment>,
    pub changes: Vec<Change>,
}

/// Searches a metric's series, oldest first. `seconds` is how long a run is.
pub fn of_metric(readings: &[Reading], definition: &Definition, seconds: f64) -> History {
    let values = readings.iter().map(|it| it.median).collect_vec();
    let series = plain::Series { readings, definition, seconds };
    let traits = Traits::of(definition, 0.0, seconds);
    let mut found = match traits.is_signed && values.len() >= LEAST_POINTS {
        true => history(Measures::of(&values, true)),
        false => detect_with_step(&values, traits.step),
    };
    for (change, (before, after)) in found.changes.iter_mut().zip(found.segments.iter().tuple_windows()) {
        let (earlier, later) = review::within_reach(&before.points, &after.points);
        let middle = before.level.typical.midpoint(after.level.typical);
        change.strength =
            change.strength.min(strays::strength_of_runs([&readings[earlier], &readings[later]], middle));
    }
    series.add_steps_to(found)
}

/// `values` are finite, and oldest first.
pub fn detect(values: &[f64]) -> History {
    detect_with_step(values, 0.0)
}

/// `step` is what one event adds to a value, or 0 if that is unknown. Values alone cannot tell 1 hitch from 30.
pub fn detect_with_step(values: &[f64], step: f64) -> History {
    if values.len() < LEAST_POINTS {
        return History::default();
    }
    match Counts::of(values, step) {
        Some(counts) => history(counts),
        None => history(Measures::of(values, false)),
    }
}

/// How points scatter about a level. Levels are on a scale of the model's own, and costs are in nats.
trait Noise {
    /// The level that fits `points`, of which there is at least one.
    fn fit(&self, points: Range<usize>) -> f64;
    /// The nearest of the levels that are worth telling apart.
    fn snap(&self, level: f64) -> f64;
    /// How unlikely the point is at `level`, if the one before it was at `previous`.
    fn cost(&self, index: usize, level: f64, previous: f64) -> f64;
    /// The cost that a change must save in order to be kept.
    fn penalty(&self) -> f64;
    /// Whether the step between two neighbours is large enough to tell someone.
    fn matters(&self, before: Range<usize>, after: Range<usize>, levels: [f64; 2]) -> bool;
    fn learn(&mut self, segments: &[Range<usize>]);
    fn describe(&self, points: Range<usize>) -> Level;
    fn len(&self) -> usize;
}

fn history(mut noise: impl Noise) -> History {
    let leads = search::leads(&noise);
    let whole = 0..noise.len();
    let mut segments = vec![whole];
    // The noise is learned from the segments, and the segments from the noise.
    for pass in 0..if noise.len() > LONG { 2 } else { 3 } {
        if pass > 0 {
            noise.learn(&segments);
        }
        let found = review::keep_proven(&noise, search::cheapest(&noise, &leads, &segments));
        if pass > 0 && found == segments {
            break;
        }
        segments = found;
    }
    let segments = review::centre(&noise, segments)
        .into_iter()
        .map(|points| Segment { level: noise.describe(points.clone()), points })
        .collect_vec();
    let changes = segments.iter().tuple_windows().map(|(before, after)| {
        let (earliest, latest) = review::doubt(&noise, &before.points, &after.points);
        let strength = review::strength(&noise, &before.points, &after.points);
        Change {
            index: after.points.start,
            earliest,
            latest,
            before: before.level,
            after: after.level,
            strength,
        }
    });
    History { changes: changes.collect(), segments }
}
