//! Rare events, as counts or as rates: negative binomial noise, which is wider than Poisson's.

use std::ops::Range;

use itertools::Itertools;

use super::robust::{mean, quantile, smoothed};
use super::{LEAST_RUN, Level, Noise};

const PENALTY: f64 = 7.5;
const LEAST_RATE: f64 = 0.005;
const LEAST_RATIO: f64 = 1.25;
/// Where every run has no events or more than these, the series has two modes, and its zeros are no chance.
const MOST_AT_ONCE: f64 = 3.5;
/// No single point costs more, so that one wild run proves nothing.
const MAX_COST: f64 = 9.0;
/// Without so many of a float's last bits, rates are on rungs about 2% apart.
const FINE_BITS: u32 = 47;

pub(super) struct Counts<'a> {
    values: &'a [f64],
    /// What one event adds to a value.
    unit: f64,
    counts: Vec<f64>,
    /// The variance at a rate is `rate + rate² / shape`.
    shape: f64,
    /// The logarithms of `rate` and of `rate + shape`, by rung. They would take most of the time.
    logs: Vec<(f64, f64)>,
}

impl<'a> Counts<'a> {
    /// Returns `None` unless the values look like small counts that come and go by chance.
    pub(super) fn of(values: &'a [f64], step: f64) -> Option<Self> {
        let least = quantile(values.iter().copied().filter(|&it| it > 0.0), 0.0);
        let unit = if step > 0.0 && step < least { step } else { least };
        let runs = values.chunk_by(|a, b| (*a == 0.0) == (*b == 0.0)).map(<[f64]>::len).collect_vec();
        // Zeros that come only in long runs are a level of their own. The last run may yet grow.
        let flickers = runs.iter().rev().skip(1).any(|&length| length < LEAST_RUN);
        let zeros = values.iter().filter(|&&it| it == 0.0).count();
        let is_whole = unit <= 3.0 && values.iter().all(|it| it.fract() == 0.0);
        let is_counted = flickers && least <= MOST_AT_ONCE * unit && (is_whole || zeros * 20 >= values.len());
        if !is_counted || values.iter().any(|&it| it < 0.0) {
            return None;
        }
        // A negative zero would have no rung.
        let counts = values.iter().map(|it| (it.abs() / unit).min(1e9)).collect_vec();
        let rates = smoothed(&counts);
        let mut this = Self { values, unit, counts, shape: 1.0, logs: Vec::new() };
        this.adopt(&rates.iter().map(|it| it.max(1.0)).collect_vec());
        Some(this)
    }

    fn adopt(&mut self, rates: &[f64]) {
        // Weighted so that high rates do not drown the rest, and limited so that a spike does not.
        let (mut excess, mut weight) = (0.1, 1.0);
        for (count, rate) in self.counts.iter().zip(rates) {
            let squared = (count - rate).powi(2).min(9.0 * (1.0 + rate).powi(2));
            excess += (squared - rate) / (1.0 + rate).powi(2);
            weight += (rate / (1.0 + rate)).powi(2);
        }
        self.shape = 1.0 / (excess / weight).max(0.01);
        let most = self.counts.iter().copied().fold(1.0, f64::max);
        let logs = (rung(LEAST_RATE)..=rung(2.0 * most)).map(|rung| f64::from_bits(rung << FINE_BITS));
        self.logs = logs.map(|rate| (rate.ln(), (rate + self.shape).ln())).collect();
    }

    /// The negative log-likelihood, without the terms that no rate changes.
    fn surprise(&self, count: f64, rate: f64) -> f64 {
        let (log, log_with_shape) = self.logs[rung(rate).saturating_sub(rung(LEAST_RATE)) as usize];
        (count + self.shape) * log_with_shape - count * log
    }

    /// Caps the counts at about twice the third largest, so that spikes weigh less.
    fn tamed(&self, points: Range<usize>) -> Vec<f64> {
        let counts = &self.counts[points];
        let reached = counts.iter().copied().k_largest_by(LEAST_RUN, f64::total_cmp).last().unwrap_or(0.0);
        counts.iter().map(|it| it.min(1.0 + 2.0 * reached)).collect()
    }

    /// The mean, with spikes cut down to what the other points make believable.
    fn rate(&self, points: Range<usize>) -> f64 {
        let counts = &self.counts[points];
        let limit = 4.0 + 4.0 * quantile(counts.iter().copied(), 0.7);
        mean(counts.iter().map(|it| it.min(limit)))
    }
}

impl Noise for Counts<'_> {
    fn fit(&self, points: Range<usize>) -> f64 {
        self.rate(points).max(LEAST_RATE)
    }

    fn snap(&self, level: f64) -> f64 {
        // The middle of four rungs.
        f64::from_bits((rung(level) / 4 * 4 + 2) << FINE_BITS)
    }

    #[inline]
    fn cost(&self, index: usize, level: f64, _: f64) -> f64 {
        let count = self.counts[index];
        (self.surprise(count, level) - self.surprise(count, count)).min(MAX_COST)
    }

    fn penalty(&self) -> f64 {
        PENALTY
    }

    fn matters(&self, before: Range<usize>, after: Range<usize>, _: [f64; 2]) -> bool {
        let (before, after) = (self.tamed(before), self.tamed(after));
        let rate = |counts: &[f64]| mean(counts.iter().copied()).max(LEAST_RATE);
        let cost = |counts: &[f64]| counts.len() as f64 * self.surprise(rate(counts), rate(counts));
        let (old, new) = (rate(&before), rate(&after));
        let saved = cost(&[before.as_slice(), &after].concat()) - cost(&before) - cost(&after);
        // The search has asked for more, but of all the points and with their spikes.
        old.max(new) >= LEAST_RATIO * old.min(new) && saved >= PENALTY / 2.0
    }

    fn learn(&mut self, segments: &[Range<usize>]) {
        let rates = segments.iter().flat_map(|it| std::iter::repeat_n(self.fit(it.clone()), it.len()));
        self.adopt(&rates.collect_vec());
    }

    fn describe(&self, points: Range<usize>) -> Level {
        let rate = self.rate(points.clone());
        let reach = 2.0 * (rate + rate * rate / self.shape).sqrt();
        let [low, typical, high] =
            [rate - reach, rate, rate + reach].map(|it| (it * self.unit).clamp(0.0, f64::MAX));
        Level::holding(&self.values[points], typical, low, high)
    }

    fn len(&self) -> usize {
        self.counts.len()
    }
}

fn rung(rate: f64) -> u64 {
    rate.to_bits() >> FINE_BITS
}
