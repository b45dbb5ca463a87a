//! Whether a metric differs between two builds, from one value a run. Higher is worse.

pub(crate) mod fit;
mod levels;

use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

use self::fit::Fit;
use crate::figures::median;

pub const LEAST_PAIRS: usize = 4;
pub const MOST_PAIRS: usize = 12;

/// The chance that identical builds are called different, shared among all looks and metrics.
const COMPARISON_RISK: f64 = 0.01;
const ORDINARY_RISK: f64 = 0.05;
/// What `Same` rules out, in run-to-run deviations, where the least change is lost in the noise.
const DEVIATIONS_RULED_OUT: f64 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    Better,
    Worse,
    /// The band excludes any change that matters or, failing that, any of three run-to-run deviations.
    Same,
    Inconclusive,
}

/// One metric of two builds, one value a run. The sides can differ in length.
#[derive(Debug, Clone, PartialEq)]
pub struct Samples {
    pub before: Vec<f64>,
    pub after: Vec<f64>,
    /// In the metric's units. A smaller change is never `Better` or `Worse`.
    pub least_change: f64,
    /// For a count or a rate of counts, the value of one event in one run. Otherwise 0.
    pub step: f64,
    /// It is a time between frames, which a display rounds up to its refreshes.
    pub can_snap: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Shift {
    /// A typical run's value, with spikes left out.
    pub before: f64,
    pub after: f64,
    /// Where `after - before` lies, with a confidence of at least 95%. Absent with too few runs.
    pub band: Option<[f64; 2]>,
    pub direction: Direction,
}

/// One look of the sequential test, taken after every pair from `LEAST_PAIRS` to `MOST_PAIRS`.
pub fn look(metrics: &[Samples]) -> Vec<Shift> {
    look_in_part(metrics, 1)
}

/// Takes such a look at one of `parts` sets of metrics, which share the risk.
pub(crate) fn look_in_part(metrics: &[Samples], parts: usize) -> Vec<Shift> {
    let risk = COMPARISON_RISK / (parts.max(1) * metrics.len() * (MOST_PAIRS - LEAST_PAIRS + 1)) as f64;
    metrics.iter().map(|samples| at_risk(samples, risk)).collect()
}

/// Whether to stop measuring. An improvement is no reason to, since an unclear metric may yet be worse.
pub fn is_settled(shifts: &[Shift], pairs: usize) -> bool {
    let has = |direction| shifts.iter().any(|shift| shift.direction == direction);
    pairs >= MOST_PAIRS || pairs >= LEAST_PAIRS && (has(Direction::Worse) || !has(Direction::Inconclusive))
}

/// One metric, looked at once, at 95%. Snapped values are taken as they are, or few runs would never tell.
pub fn once(samples: &Samples) -> Shift {
    judge(samples, ORDINARY_RISK, |_| false)
}

/// `risk` is the chance that identical builds come out `Better` or `Worse`.
pub(crate) fn at_risk(samples: &Samples, risk: f64) -> Shift {
    judge(samples, risk, |fit| levels::may_be_luck(samples, fit, risk))
}

fn judge(samples: &Samples, risk: f64, may_be_luck: impl Fn(&Fit) -> bool) -> Shift {
    let Some(fit) = Fit::new(samples) else {
        let [before, after] =
            [&samples.before, &samples.after].map(|side| median(side.iter().copied()).unwrap_or(0.0));
        return Shift { before, after, band: None, direction: Direction::Inconclusive };
    };
    let [before, after] = fit.typical;
    let shift = |band, direction| Shift { before, after, band, direction };
    let matters = (after - before).abs() >= samples.least_change;
    let margin = fit.margin(risk);
    let (band, may_be_luck) = (fit.band(margin), may_be_luck(&fit));
    if band.is_some() && matters && fit.gap().abs() > margin && !may_be_luck {
        return shift(band, if fit.gap() > 0.0 { Direction::Worse } else { Direction::Better });
    }
    // Poisson's noise would hide a count that is one higher in every run.
    if let Some((gaps, chance)) = levels::steady_step(samples).filter(|_| matters) {
        return match gaps {
            [low, high] if chance > risk => {
                shift(Some([low.min(0.0), high.max(0.0)]), Direction::Inconclusive)
            }
            [low, _] if low > 0.0 => shift(Some(gaps), Direction::Worse),
            _ => shift(Some(gaps), Direction::Better),
        };
    }
    // More metrics give more chances of a false alarm, but none of overlooking a change in this one.
    let ordinary_margin = fit.margin(ORDINARY_RISK);
    let ordinary_band = fit.band(ordinary_margin);
    let is_negligible = ordinary_band.is_some_and(|[low, high]| high.max(-low) < samples.least_change);
    let is_within_noise = ordinary_band.is_some()
        && fit.gap().abs() + ordinary_margin < DEVIATIONS_RULED_OUT * fit.deviation()
        && (!matters || fit.gap().abs() <= ordinary_margin);
    if (is_negligible || is_within_noise) && !fit.are_spikes_lopsided {
        return shift(ordinary_band, Direction::Same);
    }
    let band = band.map(|[low, high]| if may_be_luck { [low.min(0.0), high.max(0.0)] } else { [low, high] });
    shift(band, Direction::Inconclusive)
}
