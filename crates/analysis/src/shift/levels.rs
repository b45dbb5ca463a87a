//! Metrics that keep to one of two levels: a steady count, or a percentile under vsync.
//!
//! Four runs at one level against four at the other look like a change without noise, yet a coin
//! falls that way once in 128 times.

use std::f64::consts::TAU;

use itertools::Itertools;
use statrs::function::factorial::ln_binomial;
use statrs::function::gamma::ln_gamma;

use super::{LARGEST_VALUE, Samples};
use crate::figures::median;

/// How near a value must be to a level, as a share of the distance between the two.
const NEAR: f64 = 0.1;
/// Frames are taken to snap up to so many refresh intervals.
const MOST_INTERVALS: f64 = 4.0;
/// Poisson's chances are not worked out for more events than this, since they would be lost in rounding.
const MOST_EVENTS: f64 = 1e9;

/// Whether identical builds could differ so, with a chance above `risk`, by falling on different levels.
pub(super) fn may_be_luck(samples: &Samples, do_spikes_overlap: bool, risk: f64) -> bool {
    let clean_split = 2.0 * 0.5_f64.powf((samples.before.len() + samples.after.len()) as f64);
    do_spikes_overlap && clean_split > risk || chance_of_split(samples).is_some_and(|chance| chance > risk)
}

/// For a count that is the same in every run of one build, and higher in every run of the other: the
/// least and the greatest difference between two runs, and the chance of that for identical builds.
pub(crate) fn steady_step(samples: &Samples) -> Option<([f64; 2], f64)> {
    let (before, after) = (range(&samples.before)?, range(&samples.after)?);
    let gaps = [after.0 - before.1, after.1 - before.0];
    let runs = [samples.before.len(), samples.after.len()];
    if let Some(events) = steady_levels(samples) {
        return Some((gaps, chance_of_steady(events, runs)));
    }
    let (lower, higher) = if before.0 <= after.0 { (before, after) } else { (after, before) };
    let half = samples.step() / 2.0;
    (lower.1 - lower.0 < half && higher.0 - lower.1 >= half).then(|| (gaps, chance_of_coin(runs)))
}

/// The two counts, if a count has one value in every run before and another in every run after.
pub(super) fn steady_levels(samples: &Samples) -> Option<[f64; 2]> {
    let level = |side| range(side).filter(|(least, most)| least == most).map(|it| it.0);
    let levels = [level(&samples.before)?, level(&samples.after)?];
    (samples.traits.is_count && levels[0] != levels[1]).then_some(levels)
}

/// The chance that a count which does vary gives one value in all of some runs, and another in all the rest.
pub(crate) fn chance_of_steady(counts: [f64; 2], runs: [usize; 2]) -> f64 {
    // What a timer sets off can fall on either of two neighbouring counts as evenly as a coin does.
    if (counts[1] - counts[0]).abs() < 1.5 || counts.iter().any(|&it| it < 0.0) {
        return chance_of_coin(runs);
    }
    let (counts, weights) = (counts.map(|it| it.min(MOST_EVENTS)), runs.map(|it| it as f64));
    let rate = (counts[0] * weights[0] + counts[1] * weights[1]) / (weights[0] + weights[1]);
    let log_chance =
        |side: usize| weights[side] * (counts[side] * rate.ln() - rate - ln_gamma(counts[side] + 1.0));
    // Any two of the counts that Poisson's noise makes likely would have looked the same.
    let pairs = 2.0 + TAU * rate;
    (pairs * (log_chance(0) + log_chance(1)).exp()).min(chance_of_coin(runs))
}

fn range(side: &[f64]) -> Option<(f64, f64)> {
    side.iter().map(|it| it.clamp(-LARGEST_VALUE, LARGEST_VALUE)).minmax().into_option()
}

/// The chance that the tosses of one side are all heads, and those of the other all tails.
fn chance_of_coin(runs: [usize; 2]) -> f64 {
    let tosses = (runs[0] + runs[1]) as f64;
    2.0 * chance_of_order(tosses, runs[0] as f64 / tosses)
}

/// The chance of one order of heads and tails, for the coin that makes it likeliest.
fn chance_of_order(tosses: f64, share: f64) -> f64 {
    (tosses * (share * share.ln() + (1.0 - share) * (1.0 - share).ln())).exp()
}

/// The chance that identical builds divide so between two levels. Returns `None` if nothing suggests flipping.
fn chance_of_split(samples: &Samples) -> Option<f64> {
    let sides = [&samples.before, &samples.after];
    let levels = [median(sides[0].iter().copied())?, median(sides[1].iter().copied())?];
    let (low, distance) = (levels[0].min(levels[1]), (levels[1] - levels[0]).abs());
    let near = |side: usize, level: usize| {
        sides[side].iter().filter(|&it| (it - levels[level]).abs() < NEAR * distance).count()
    };
    let runs = sides[0].len() + sides[1].len();
    let crossed = near(0, 1) + near(1, 0);
    let has_two_levels = 4 * (near(0, 0) + near(1, 1) + crossed) > 3 * runs;
    let intervals = low / distance;
    let is_snapped = samples.traits.can_snap
        && (intervals - intervals.round().clamp(1.0, MOST_INTERVALS - 1.0)).abs() < NEAR;
    if samples.step() > 0.0 || !has_two_levels || !(is_snapped || crossed > 0) {
        return None;
    }
    let highs = sides.map(|side| side.iter().filter(|&&it| it > low + distance / 2.0).count());
    let orders: f64 = (0..2).map(|side| ln_binomial(sides[side].len() as u64, highs[side] as u64)).sum();
    let share = (highs[0] + highs[1]) as f64 / runs as f64;
    Some(2.0 * orders.exp() * chance_of_order(runs as f64, share))
}
