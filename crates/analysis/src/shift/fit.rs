//! The level of two builds and their common noise, on a scale where noise is the same at any level.

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::{LARGEST_VALUE, ORDINARY_RISK, Samples, levels};
use crate::figures::{mean, median};

/// A run is a spike if the others make one so bad this unlikely.
const SPIKE_RISK: f64 = 0.002;
/// At most one run in so many can be a spike.
const RUNS_PER_SPIKE: usize = 4;
/// Relative differences below this are lost in arithmetic.
const ROUNDING: f64 = 1e-6;
const LEAST_OFFSET: f64 = 1e-12;

/// Higher is worse on it, whichever way the metric goes.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    shape: Shape,
    sign: f64,
    offset: f64,
    /// The noise that there is even if all runs agree: Poisson's for counts, and rounding for the rest.
    least_deviation: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// For what can be negative.
    Linear,
    /// For counts of events.
    Root,
    Logarithm,
}

impl Scale {
    /// `largest` is the greatest distance of a value from zero.
    fn new(samples: &Samples, largest: f64) -> Self {
        let step = samples.step().min(LARGEST_VALUE);
        let (shape, offset, least_deviation) =
            if samples.traits.is_signed || samples.values().any(|it| it < 0.0) {
                (Shape::Linear, LEAST_OFFSET, (ROUNDING * largest).max(LEAST_OFFSET))
            } else if step > 0.0 {
                // Anscombe's transform.
                (Shape::Root, 0.375 * step, (0.5 * step.sqrt()).max(ROUNDING * largest.sqrt()))
            } else {
                // The offset gives zero a logarithm.
                (Shape::Logarithm, (0.01 * largest).max(LEAST_OFFSET), ROUNDING)
            };
        Self { shape, sign: samples.traits.better.sign(), offset, least_deviation }
    }

    pub(crate) fn apply(self, value: f64) -> f64 {
        let value = value.clamp(-LARGEST_VALUE, LARGEST_VALUE);
        self.sign
            * match self.shape {
                Shape::Linear => value,
                Shape::Root => (value.max(0.0) + self.offset).sqrt(),
                Shape::Logarithm => (value.max(0.0) + self.offset).ln(),
            }
    }

    fn undo(self, scaled: f64) -> f64 {
        let scaled = self.sign * scaled;
        match self.shape {
            Shape::Linear => scaled,
            Shape::Root => scaled.max(0.0).powi(2) - self.offset,
            Shape::Logarithm => scaled.exp() - self.offset,
        }
    }
}

pub(crate) struct Fit {
    pub scale: Scale,
    /// Before and after, in the metric's units.
    pub typical: [f64; 2],
    /// One side has several spikes more than the other, which may be the build's doing.
    pub are_spikes_lopsided: bool,
    /// The better side has a spike as bad as runs of the other, so those may be spikes too.
    pub do_spikes_overlap: bool,
    /// A count of the game's has one value in every run before, and another in every run after.
    is_steady: bool,
    noise: Noise,
    /// A band wider than this says nothing.
    widest_band: f64,
}

impl Fit {
    /// Returns `None` unless there is a run on each side and one more to show the noise.
    pub(crate) fn new(samples: &Samples) -> Option<Self> {
        let sign = samples.traits.better.sign();
        // The best run comes first.
        let sides = [&samples.before, &samples.after].map(|side| {
            let values = side.iter().map(|it| it.clamp(-LARGEST_VALUE, LARGEST_VALUE));
            values.sorted_by(|a, b| (sign * a).total_cmp(&(sign * b))).collect_vec()
        });
        let largest = sides.iter().flatten().fold(0.0, |largest, it| it.abs().max(largest));
        let scale = Scale::new(samples, largest);
        let scaled = sides.each_ref().map(|side| side.iter().map(|&it| scale.apply(it)).collect_vec());
        let noise = without_spikes(&scaled, scale.least_deviation)?;
        let spikes = [0, 1].map(|side| sides[side].len() - noise.runs[side]);
        let better = usize::from(noise.means[1] < noise.means[0]);
        // Bounded by the runs themselves, so that a constant series keeps its exact value.
        let typical = |side: usize| {
            let (best, worst) = (sides[side][0], sides[side][noise.runs[side] - 1]);
            scale.undo(noise.means[side]).max(best.min(worst)).min(best.max(worst))
        };
        Some(Self {
            scale,
            typical: [0, 1].map(typical),
            are_spikes_lopsided: spikes[0].abs_diff(spikes[1]) > 1,
            do_spikes_overlap: spikes[better] > 0 && scaled[better].last() >= scaled[1 - better].first(),
            is_steady: samples.traits.is_count && levels::steady_levels(samples).is_some(),
            widest_band: 100.0 * (largest + scale.offset),
            noise,
        })
    }

    /// How much worse the level after is than the level before, on the scale.
    pub(crate) fn gap(&self) -> f64 {
        self.noise.means[1] - self.noise.means[0]
    }

    /// The deviation from run to run, on the scale.
    pub(crate) fn deviation(&self) -> f64 {
        self.noise.deviation.max(self.scale.least_deviation)
    }

    /// The deviation that further runs are expected to show. A steady count has none, not even Poisson's.
    pub(crate) fn expected_deviation(&self) -> f64 {
        if self.is_steady { 0.0 } else { self.deviation() }
    }

    /// The width of the 95% band that such a deviation gives, in the metric's units.
    pub(crate) fn expected_width(&self) -> Option<f64> {
        let [low, high] = self.band(if self.is_steady { 0.0 } else { self.margin(ORDINARY_RISK) })?;
        Some(high - low)
    }

    /// How far the true gap can be from the measured one.
    pub(super) fn margin(&self, risk: f64) -> f64 {
        let share: f64 = self.noise.runs.iter().map(|&runs| 1.0 / runs as f64).sum();
        self.noise.reach(risk, self.scale.least_deviation) * share.sqrt()
    }

    /// The band is in the metric's units. The margin is laid on the higher side, where it is widest.
    pub(super) fn band(&self, margin: f64) -> Option<[f64; 2]> {
        let [before, after] = self.typical;
        let higher = self.noise.means[usize::from(after >= before)];
        let [down, up] = [-margin, margin]
            .map(|it| self.scale.undo(higher + self.scale.sign * it) - self.scale.undo(higher));
        let [low, high] = if after >= before { [down, up] } else { [-up, -down] };
        let greatest_fall = if self.scale.shape == Shape::Linear { f64::MIN } else { 0.0 - before };
        let band = [(after - before + low).max(greatest_fall), after - before + high];
        (up <= self.widest_band).then_some(band)
    }
}

struct Noise {
    runs: [usize; 2],
    means: [f64; 2],
    deviation: f64,
    student: StudentsT,
}

impl Noise {
    fn new(sides: [&[f64]; 2]) -> Option<Self> {
        let means = [mean(sides[0].iter().copied())?, mean(sides[1].iter().copied())?];
        let squares =
            sides.iter().zip(means).flat_map(|(side, mean)| side.iter().map(move |it| (it - mean).powi(2)));
        let freedom = (sides[0].len() + sides[1].len() - 2) as f64;
        let student = StudentsT::new(0.0, 1.0, freedom).ok()?;
        let deviation = (squares.sum::<f64>() / freedom).sqrt();
        Some(Self { runs: sides.map(<[f64]>::len), means, deviation, student })
    }

    /// The distance, up or down, that a run exceeds with the chance `risk`.
    fn reach(&self, risk: f64, least_deviation: f64) -> f64 {
        let measured = -self.student.inverse_cdf(risk / 2.0) * self.deviation;
        // The least deviation is known and not estimated, so it needs no allowance for few runs.
        measured.max(-Normal::standard().inverse_cdf(risk / 2.0) * least_deviation)
    }
}

/// `sides` are in order. The most suspects are left out first, so that one spike cannot hide another.
fn without_spikes(sides: &[Vec<f64>; 2], least_deviation: f64) -> Option<Noise> {
    let suspects_of = |side: usize| {
        let usual = median(sides[side].iter().copied()).unwrap_or(0.0);
        sides[side].iter().rev().take(sides[side].len() / RUNS_PER_SPIKE).map(move |it| (side, it - usual))
    };
    let suspects = (0..2).flat_map(suspects_of).sorted_by(|a, b| b.1.total_cmp(&a.1)).collect_vec();
    let without = |spikes: &[(usize, f64)]| {
        let kept = |side: usize| sides[side].len() - spikes.iter().filter(|spike| spike.0 == side).count();
        Noise::new([0, 1].map(|side| &sides[side][..kept(side)]))
    };
    let cleaned = (0..suspects.len()).rev().find_map(|mildest| {
        let (side, rest) = (suspects[mildest].0, without(&suspects[..=mildest])?);
        let excess = sides[side][rest.runs[side]] - rest.means[side];
        (excess > rest.reach(SPIKE_RISK, least_deviation)).then_some(rest)
    });
    cleaned.or_else(|| without(&[]))
}
