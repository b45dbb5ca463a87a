//! Times and sizes: noise in proportion to the level, which drifts from point to point and has strays.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use itertools::Itertools;

use super::robust::{deviation, level, mean, quantile, smoothed};
use super::strays::{Strays, is_hopping};
use super::{Level, Noise};

/// These two are shares of the level. Without them, a constant series would have changes in its last digit.
const LEAST_DEVIATION: f64 = 0.001;
const LEAST_CHANGE: f64 = 0.01;

const PENALTY: f64 = 8.0;
/// What it costs to judge a point by its neighbours' scatter, and not by the series' noise.
const ROUGH_COST: f64 = 2.5;
/// How much nearer to a neighbour than to the level a stray is, if the two keep together.
const TOGETHER: f64 = 3.0;
const MAX_DRIFT: f64 = 0.95;
/// Levels that are fewer deviations apart than this share points through ordinary noise.
const LEAST_MODE_GAP: f64 = 2.5;

pub(super) struct Measures<'a> {
    values: &'a [f64],
    /// Logarithms, or else multiples of `unit`.
    scaled: Vec<f64>,
    /// Only a series that can be negative has a unit.
    unit: Option<f64>,
    deviation: f64,
    /// The share of a point's residual that the next one keeps.
    drift: f64,
    /// The deviation of the part of a residual that the drift does not explain.
    fresh_deviation: f64,
    /// How much more alike points a few apart are than the drift explains.
    wander: f64,
    strays: Strays,
    /// For each point, a deviation as wide as the gap to its nearer neighbour, and what that width costs.
    rough: Vec<(f64, f64)>,
}

impl<'a> Measures<'a> {
    pub(super) fn of(values: &'a [f64], is_signed: bool) -> Self {
        let sizes = || values.iter().map(|it| it.abs()).filter(|&it| it > 0.0);
        let is_signed = is_signed || values.iter().any(|&it| it < 0.0);
        let unit = is_signed.then(|| quantile(sizes(), 0.5).max(f64::MIN_POSITIVE));
        // Zero has no logarithm, and is unlike any other value.
        let zero = quantile(sizes(), 0.0).max(f64::MIN_POSITIVE).ln() - 10.0;
        let scale = |&value: &f64| match unit {
            Some(unit) => (value / unit).clamp(-1e12, 1e12),
            None => value.ln().max(zero),
        };
        let scaled = values.iter().map(scale).collect_vec();
        // Before any level is known, only differences tell the noise: a change disturbs few of them.
        let spread = |lag: usize| {
            let moving = (lag..values.len()).filter(|&index| values[index] != 0.0);
            deviation(&moving.map(|index| scaled[index] - scaled[index - lag]).collect_vec())
                .max(LEAST_DEVIATION)
        };
        // Where noise drifts, points two apart differ more than neighbours do. A short series cannot show it.
        let (near, far) = (spread(1), spread(if values.len() < 20 { 1 } else { 2 }));
        let drift = ((far / near).powi(2) - 1.0).clamp(0.0, 0.7) * trust(values.len());
        let deviation = near / (2.0 * (1.0 - drift)).sqrt();
        let residuals =
            scaled.iter().zip(smoothed(&scaled)).map(|(point, level)| point - level).collect_vec();
        let strays = Strays::learn(std::iter::empty());
        let mut measures = Self {
            values,
            scaled,
            unit,
            deviation,
            drift,
            fresh_deviation: deviation,
            wander: 0.0,
            strays,
            rough: Vec::new(),
        };
        measures.adopt(deviation, drift, &residuals);
        measures
    }

    fn adopt(&mut self, deviation: f64, drift: f64, residuals: &[f64]) {
        // A few points are often closer together than the next ones will be.
        self.deviation = deviation.max(LEAST_DEVIATION) * (1.0 + 2.0 / self.len() as f64);
        self.drift = drift;
        self.fresh_deviation = self.deviation * (1.0 - drift * drift).sqrt();
        self.strays = Strays::learn(residuals.iter().map(|it| it / self.deviation));
        let gaps = self.scaled.windows(2).map(|pair| (pair[1] - pair[0]).abs());
        let gaps = [f64::INFINITY].into_iter().chain(gaps).chain([f64::INFINITY]).tuple_windows();
        let widths = gaps.map(|(left, right)| (FRAC_1_SQRT_2 * left.min(right)).max(self.deviation));
        self.rough = widths.map(|width| (width, ROUGH_COST + (width / self.deviation).ln())).collect();
    }

    /// Zeros are left out, since they have no noise and would hide that of the rest.
    fn residuals(&self, points: Range<usize>, level: f64) -> impl Iterator<Item = f64> {
        points.filter(|&index| self.values[index] != 0.0).map(move |index| self.scaled[index] - level)
    }
}

impl Noise for Measures<'_> {
    fn fit(&self, points: Range<usize>) -> f64 {
        level(&self.scaled[points])
    }

    fn snap(&self, level: f64) -> f64 {
        let step = self.deviation / 4.0;
        // `round` is a library call on most processors.
        (level / step + 0.5_f64.copysign(level)) as i64 as f64 * step
    }

    #[inline]
    fn cost(&self, index: usize, level: f64, previous: f64) -> f64 {
        let residual = self.scaled[index] - level;
        let kept = index.checked_sub(1).map_or(0.0, |last| self.drift * (self.scaled[last] - previous));
        let (alone, fresh) = (residual / self.deviation, (residual - kept) / self.fresh_deviation);
        // A point may owe nothing to the one before: that may be a spike, or a new level may be noisier.
        let (width, width_cost) = self.rough[index];
        let ordinary = (fresh * fresh / 2.0).min((residual / width).powi(2) / 2.0 + width_cost);
        // Strays that keep together scatter as they would about a level, so that must not count for them.
        let scatter = if residual.abs() > TOGETHER * width { width_cost - ROUGH_COST } else { 0.0 };
        ordinary.min(self.strays.cost(alone) + scatter)
    }

    fn penalty(&self) -> f64 {
        PENALTY * (1.0 + 0.5 * self.drift + 2.0 * self.wander)
    }

    fn matters(&self, before: Range<usize>, after: Range<usize>, [old, new]: [f64; 2]) -> bool {
        let step = (new - old).abs();
        if step < LEAST_CHANGE {
            return false;
        }
        // The noise here may be more than the series' usual.
        let residuals = self.residuals(before.clone(), old).chain(self.residuals(after.clone(), new));
        let deviations = step / deviation(&residuals.collect_vec());
        let (first, second) = (before.len() as f64, after.len() as f64);
        // Like Student's t, it asks for more when the deviation comes from few points.
        let beyond_chance = (4.0 + 20.0 / (first + second)) * (1.0 / first + 1.0 / second).sqrt();
        let beyond_wander = 1.0 + 7.0 * self.wander;
        deviations >= beyond_chance.max(beyond_wander)
            && (deviations < LEAST_MODE_GAP
                || !is_hopping([&self.scaled[before], &self.scaled[after]], [old, new]))
    }

    fn learn(&mut self, segments: &[Range<usize>]) {
        let levels = segments.iter().flat_map(|it| std::iter::repeat_n(self.fit(it.clone()), it.len()));
        let residuals = self.scaled.iter().zip(levels).map(|(point, level)| point - level).collect_vec();
        let noisy = residuals.iter().zip(self.values).filter(|it| *it.1 != 0.0).map(|it| *it.0).collect_vec();
        let deviation = deviation(&noisy);
        let calm = noisy.into_iter().filter(|it| it.abs() <= 3.0 * deviation).collect_vec();
        let likeness = |lag: usize| calm.iter().zip(calm.iter().skip(lag)).map(|(a, b)| a * b).sum::<f64>();
        let correlation = |lag: usize| (likeness(lag) / likeness(0).max(f64::MIN_POSITIVE)).max(0.0);
        let (next, trust) = (correlation(1), trust(self.len()));
        // Each segment's level takes up some of the drift.
        let drift = next + (1.0 + 3.0 * next) * segments.len() as f64 / self.len() as f64;
        self.wander = trust * mean((2..=6).map(|lag| correlation(lag) - next.powi(lag as i32))).max(0.0);
        self.adopt(deviation, trust * drift.min(MAX_DRIFT), &residuals);
    }

    fn describe(&self, points: Range<usize>) -> Level {
        let values = &self.values[points.clone()];
        let typical = level(values);
        // A short segment borrows the series' noise.
        let own = deviation(&self.residuals(points.clone(), self.fit(points)).collect_vec());
        let weight = trust(values.len());
        let reach = 2.0 * (weight * own * own + (1.0 - weight) * self.deviation.powi(2)).sqrt();
        let (low, high) = match self.unit {
            Some(unit) => (typical - reach * unit, typical + reach * unit),
            None => (typical * (-reach).exp(), typical * reach.exp().min(f64::MAX)),
        };
        Level::holding(values, typical, low, high)
    }

    fn len(&self) -> usize {
        self.values.len()
    }
}

/// How far an estimate from so many points is believed, from 0 to 1.
fn trust(points: usize) -> f64 {
    points as f64 / (points as f64 + 5.0)
}
