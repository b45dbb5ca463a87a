//! The level of two builds and their common noise, on a scale where noise is the same at any level.

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::Samples;
use crate::figures::{mean, median};

/// A run is a spike if the others make one so high this unlikely.
const SPIKE_RISK: f64 = 0.002;
/// At most one run in so many can be a spike.
const RUNS_PER_SPIKE: usize = 4;
/// Relative differences below this are lost in arithmetic.
const ROUNDING: f64 = 1e-6;
/// Keeps sums and squares finite.
const LARGEST_VALUE: f64 = 1e100;

#[derive(Clone, Copy)]
pub(crate) struct Scale {
    /// Counts take the square root, and other metrics the logarithm.
    is_count: bool,
    offset: f64,
    /// The noise that there is even if all runs agree: Poisson's for counts, and rounding for the rest.
    least_deviation: f64,
}

impl Scale {
    fn new(step: f64, largest: f64) -> Self {
        let step = step.min(LARGEST_VALUE);
        if step > 0.0 {
            // Anscombe's transform.
            let least_deviation = (0.5 * step.sqrt()).max(ROUNDING * largest.sqrt());
            Self { is_count: true, offset: 0.375 * step, least_deviation }
        } else {
            // The offset gives zero a logarithm.
            Self { is_count: false, offset: (0.01 * largest).max(1e-12), least_deviation: ROUNDING }
        }
    }

    pub(crate) fn apply(self, value: f64) -> f64 {
        let value = value.clamp(0.0, LARGEST_VALUE) + self.offset;
        if self.is_count { value.sqrt() } else { value.ln() }
    }

    fn undo(self, scaled: f64) -> f64 {
        let value = if self.is_count { scaled.max(0.0).powi(2) } else { scaled.exp() };
        value - self.offset
    }
}

pub(crate) struct Fit {
    pub scale: Scale,
    /// Before and after, in the metric's units.
    pub typical: [f64; 2],
    /// One side has several spikes more than the other, which may be the build's doing.
    pub are_spikes_lopsided: bool,
    /// The lower side has a spike as high as runs of the other, so those may be spikes too.
    pub do_spikes_overlap: bool,
    noise: Noise,
    /// A band wider than this says nothing.
    widest_band: f64,
}

impl Fit {
    /// Returns `None` unless there is a run on each side and one more to show the noise.
    pub(crate) fn new(samples: &Samples) -> Option<Self> {
        let sides = [&samples.before, &samples.after]
            .map(|side| side.iter().map(|it| it.min(LARGEST_VALUE)).sorted_by(f64::total_cmp).collect_vec());
        let largest = sides[0].last()?.max(*sides[1].last()?);
        let scale = Scale::new(samples.step, largest);
        let scaled = sides.each_ref().map(|side| side.iter().map(|&it| scale.apply(it)).collect_vec());
        let noise = without_spikes(&scaled, scale.least_deviation)?;
        let spikes = [0, 1].map(|side| sides[side].len() - noise.runs[side]);
        let lower = usize::from(noise.means[1] < noise.means[0]);
        // Bounded by the runs themselves, so that a constant series keeps its exact value.
        let typical = |side: usize| {
            scale.undo(noise.means[side]).max(sides[side][0]).min(sides[side][noise.runs[side] - 1])
        };
        Some(Self {
            scale,
            typical: [0, 1].map(typical),
            are_spikes_lopsided: spikes[0].abs_diff(spikes[1]) > 1,
            do_spikes_overlap: spikes[lower] > 0 && sides[lower].last() >= sides[1 - lower].first(),
            widest_band: 100.0 * (largest + scale.offset),
            noise,
        })
    }

    /// The level after minus the level before, on the scale.
    pub(crate) fn gap(&self) -> f64 {
        self.noise.means[1] - self.noise.means[0]
    }

    /// The deviation from run to run, on the scale.
    pub(crate) fn deviation(&self) -> f64 {
        self.noise.deviation.max(self.scale.least_deviation)
    }

    /// How far the true gap can be from the measured one.
    pub(super) fn margin(&self, risk: f64) -> f64 {
        let share: f64 = self.noise.runs.iter().map(|&runs| 1.0 / runs as f64).sum();
        self.noise.reach(risk, self.scale.least_deviation) * share.sqrt()
    }

    /// The band is in the metric's units. The margin is laid on the higher side, where it is widest.
    pub(super) fn band(&self, margin: f64) -> Option<[f64; 2]> {
        let higher = self.noise.means[0].max(self.noise.means[1]);
        let [down, up] = [-margin, margin].map(|it| self.scale.undo(higher + it) - self.scale.undo(higher));
        let [before, after] = self.typical;
        let [low, high] = if after >= before { [down, up] } else { [-up, -down] };
        let band = [(after - before + low).max(0.0 - before), after - before + high];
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
