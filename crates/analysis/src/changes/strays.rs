//! What a point far from its level costs. It is learned, since some series often stray by the same
//! distance: a percentile that hops between refresh intervals, or a host with a quick and a slow mode.

use itertools::Itertools;

use super::Reading;

/// A point that is fewer deviations from its level than this is ordinary noise.
const NEAREST: f64 = 2.0;
const BINS_PER_OCTAVE: usize = 4;
const BINS: usize = 14 * BINS_PER_OCTAVE;
const MAX_COST: f64 = 18.0;
/// Another level is a mode once it has this many points. Fewer are taken for spikes.
const LEAST_VISITS: usize = 3;
/// What a cut between two modes must save, counting only which mode each point is in.
const LEAST_SAVED: f64 = 7.5;

/// Costs by distance, below the level and above it.
pub(super) struct Strays([[f64; BINS]; 2]);

impl Strays {
    /// `residuals` are in deviations.
    pub(super) fn learn(residuals: impl Iterator<Item = f64>) -> Self {
        let (mut counts, mut ordinary) = ([[0.0; BINS]; 2], 1.0);
        // A visit counts once however long it is, or a lasting change would pass for a habit.
        let is_one_visit =
            |a: &f64, b: &f64| a.abs() >= NEAREST && (a - b).abs() < a.abs().min(b.abs()) / 2.0;
        for residual in residuals.dedup_by(is_one_visit) {
            match place(residual) {
                Some((side, bin)) => counts[side][bin] += 1.0,
                None => ordinary += 1.0,
            }
        }
        Self(counts.map(|counts| {
            std::array::from_fn(|bin| {
                let distance = NEAREST * (bin as f64 / BINS_PER_OCTAVE as f64).exp2();
                // It grows slowly, as for Student's t, so that no one point decides a cut.
                let unseen = (1.0 + 3.5 * distance.ln()).min(MAX_COST);
                // The first of its kind makes no habit.
                let alike = counts[bin.saturating_sub(1)..BINS.min(bin + 2)].iter().sum::<f64>() - 1.0;
                unseen.min((ordinary / alike.max(0.0)).ln().max(0.0))
            })
        }))
    }

    #[inline]
    pub(super) fn cost(&self, residual: f64) -> f64 {
        place(residual).map_or(f64::INFINITY, |(side, bin)| self.0[side][bin])
    }
}

fn place(residual: f64) -> Option<(usize, usize)> {
    // A float's exponent and first digits are a logarithm that is good enough, and much quicker.
    let rough_log = |it: f64| (it.to_bits() >> (f64::MANTISSA_DIGITS - 1 - BINS_PER_OCTAVE.ilog2())) as usize;
    let bin = rough_log(residual.abs()).checked_sub(rough_log(NEAREST))?;
    Some((usize::from(residual > 0.0), bin.min(BINS - 1)))
}

/// Whether the longer side of a cut visits the other's level so often that chance could have made the other.
pub(super) fn is_hopping(sides: [&[f64]; 2], levels: [f64; 2]) -> bool {
    let longer = usize::from(sides[1].len() > sides[0].len());
    let (home, away) = (levels[longer], levels[1 - longer]);
    let visits = sides[longer].iter().filter(|&it| (it - away).abs() < (home - away).abs() / 4.0).count();
    let [before, after] = sides.map(|side| {
        let above = side.iter().filter(|&&it| it > home.midpoint(away)).count() as f64;
        [above, side.len() as f64 - above]
    });
    visits >= LEAST_VISITS && saved([before, after]) < LEAST_SAVED
}

/// The strength of a cut, by which side of `middle` each run is on. A small count or a snapped interval can have the
/// same median in several commits by luck, and then only their other runs show how it varies.
pub(super) fn strength_of_runs(sides: [&[Reading]; 2], middle: f64) -> f64 {
    if !sides.iter().copied().flatten().any(|it| it.low <= middle && middle < it.high) {
        return f64::INFINITY;
    }
    let tally = |side: &[Reading]| {
        let runs = side.iter().flat_map(|it| [it.low, it.high, it.median].into_iter().take(it.runs));
        let (above, below): (Vec<_>, Vec<_>) = runs.partition(|&it| it > middle);
        [above.len() as f64, below.len() as f64]
    };
    saved(sides.map(tally)) / LEAST_SAVED
}

/// What a cut saves, from how many values of each side are in each of two modes.
fn saved([before, after]: [[f64; 2]; 2]) -> f64 {
    let cost =
        |tally: [f64; 2]| tally.iter().map(|it| it * ((tally[0] + tally[1]) / it.max(1.0)).ln()).sum::<f64>();
    cost([before[0] + after[0], before[1] + after[1]]) - cost(before) - cost(after)
}
