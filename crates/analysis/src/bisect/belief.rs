//! How likely each commit is to be the culprit, given every run so far.

use std::f64::consts::TAU;

use itertools::Itertools;

use super::Search;
use crate::figures::{largest, median};
use crate::shift::fit::Fit;

/// The variance that a job's runs share, as a part of the variance between them.
const JOB_VARIANCE: f64 = 0.3;
/// This is a share of the shift. A few runs can agree by luck, and other commits have small effects too.
const LEAST_DEVIATION: f64 = 0.125;
/// The reproduction has few runs and a drift of its own, so guesses around its figures are all weighed.
const DEVIATION_FACTORS: [f64; 4] = [0.7, 1.0, 1.5, 2.2];
/// How far a level may be off, in deviations.
const LEVEL_ERRORS: [f64; 5] = [-1.0, -0.5, 0.0, 0.5, 1.0];
/// This share of the shift caps a level's error, which keeps the two levels apart.
const MOST_LEVEL_ERROR: f64 = 0.3;
/// The weight of readings far above their level, and far below it, against those near it.
const SPIKE_WEIGHT: f64 = 0.05;
const DIP_WEIGHT: f64 = 0.005;
/// What is left of a commit's odds after it fails verification.
const ACQUITTED_ODDS: f64 = 0.01;
/// The chance, at each end, that the culprit lies outside a range.
const RANGE_RISK: f64 = 0.005;

pub(super) struct Belief {
    /// For each commit, the probability that it is bad: that it or an earlier one is the culprit.
    bad: Vec<f64>,
}

/// What one job saw of one commit.
struct Reading {
    commit: usize,
    /// The reproduction's good level is 0, and its bad level 1.
    height: f64,
    runs: usize,
}

impl Belief {
    /// `ends` is the reproduction, which showed the change.
    pub(super) fn new(search: &Search, ends: &Fit, acquitted: &[[usize; 2]]) -> Self {
        let height = |value| (ends.scale.apply(value) - ends.scale.apply(ends.typical[0])) / ends.gap();
        let readings = search
            .measured()
            .flat_map(|(step, sides)| step.commits().into_iter().zip(sides))
            .filter_map(|(commit, values)| {
                Some(Reading { commit, height: height(median(values.iter().copied())?), runs: values.len() })
            })
            .sorted_by_key(|reading| reading.commit)
            .collect_vec();
        let fits = splits(&readings, (ends.expected_deviation() / ends.gap()).max(LEAST_DEVIATION));
        let fit_of = |culprit| fits[readings.partition_point(|reading| reading.commit < culprit)];
        let best = (1..=search.commits).map(fit_of).fold(f64::MIN, f64::max);
        let mut bad = vec![0.0];
        for culprit in 1..=search.commits {
            let is_acquitted = acquitted.iter().any(|&[good, bad]| good < culprit && culprit <= bad);
            let odds = (fit_of(culprit) - best).exp() * if is_acquitted { ACQUITTED_ODDS } else { 1.0 };
            bad.push(bad[culprit - 1] + odds);
        }
        Self { bad: bad.iter().map(|odds| odds / bad[search.commits]).collect() }
    }

    /// The neighbours among `usable` that most likely have the change between them, and how likely.
    pub(super) fn suspect(&self, usable: &[usize]) -> Option<([usize; 2], f64)> {
        let total = self.bad[*usable.last()?] - self.bad[*usable.first()?];
        let chance = |good: usize, bad: usize| (self.bad[bad] - self.bad[good]) / total;
        largest(usable.iter().tuple_windows().map(|(&good, &bad)| ([good, bad], chance(good, bad))))
    }

    /// The commit that is most in doubt. Builds break in stretches, so it keeps away from broken ones.
    pub(super) fn best_probe(&self, usable: &[usize], unusable: &[usize]) -> Option<usize> {
        let worth = |commit: usize| {
            let distance = unusable.iter().map(|broken| broken.abs_diff(commit)).min();
            let builds = distance.map_or(1.0, |distance| distance as f64 / (distance as f64 + 1.0));
            builds * self.bad[commit] * (1.0 - self.bad[commit])
        };
        let between = usable.get(1..usable.len().checked_sub(1)?)?;
        Some(largest(between.iter().map(|&commit| (commit, worth(commit))))?.0)
    }

    /// The first and the last commit that the culprit may well be.
    pub(super) fn range(&self) -> (usize, usize) {
        let first_past = |chance: f64| self.bad.partition_point(|&bad| bad < chance);
        (first_past(RANGE_RISK), first_past(1.0 - RANGE_RISK))
    }
}

/// For each split, the log-likelihood that the `readings` before it are good and the rest bad.
fn splits(readings: &[Reading], deviation: f64) -> Vec<f64> {
    let errors = LEVEL_ERRORS.map(|error| error * deviation.min(MOST_LEVEL_ERROR));
    let guesses = DEVIATION_FACTORS.map(|factor| {
        let running_totals = |level: f64| {
            let mut totals = vec![0.0];
            for (index, reading) in readings.iter().enumerate() {
                let excess = reading.height - level;
                let variance = (factor * deviation).powi(2) * (1.0 / reading.runs as f64 + JOB_VARIANCE);
                let stray = deviation * if excess > 0.0 { SPIKE_WEIGHT } else { DIP_WEIGHT };
                let density = (-excess.powi(2) / (2.0 * variance)).exp() / (TAU * variance).sqrt() + stray;
                totals.push(totals[index] + density.ln());
            }
            totals
        };
        [0.0, 1.0].map(|level| errors.map(|error| running_totals(level + error)))
    });
    let split = |at: usize| {
        log_sum(guesses.each_ref().map(|[good, bad]| {
            log_sum(good.each_ref().map(|totals| totals[at]))
                + log_sum(bad.each_ref().map(|totals| totals[readings.len()] - totals[at]))
        }))
    };
    (0..=readings.len()).map(split).collect()
}

fn log_sum<const N: usize>(logs: [f64; N]) -> f64 {
    let most = logs.into_iter().fold(f64::MIN, f64::max);
    most + logs.iter().map(|log| (log - most).exp()).sum::<f64>().ln()
}
