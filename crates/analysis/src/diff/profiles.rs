//! The profiles of two builds side by side, and whether a time differs between them beyond noise.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::profile::{Profile, Stack};
use crate::Traits;
use crate::figures::mean;
use crate::shift::{self, Direction, Samples};

/// A change matters once it is this share of the time before, and so many milliseconds a frame.
const LEAST_SHARE: f64 = 0.1;
const LEAST_MS: f64 = 0.01;
/// How many deviations of the counts of samples a change must exceed. Hundreds of functions are tested.
const DEVIATIONS: f64 = 4.0;
/// The chance that the runs' own spread makes anything look changed. All that is tested shares it.
const RISK: f64 = 0.02;
/// Fewer runs say too little of their spread for a test.
const LEAST_RUNS_TESTED: usize = 3;
/// How far one run is taken to be from the next, where that is not tested.
const ASSUMED_NOISE: f64 = 0.1;

/// Before and after. Each side has a run.
pub(super) struct Profiles<'p>(pub [Vec<&'p Profile>; 2]);

/// Milliseconds a frame in each run, before and after.
#[derive(Clone)]
pub(super) struct Times([Vec<f64>; 2]);

impl<'p> Profiles<'p> {
    /// Adds up the stacks that share a key. A stack counts for each of its keys.
    pub(super) fn times_by<K: Ord, I: IntoIterator<Item = K>>(
        &self,
        keys: impl Fn(&'p Profile, &'p Stack) -> I,
    ) -> BTreeMap<K, Times> {
        let mut times = BTreeMap::new();
        for (side, runs) in self.0.iter().enumerate() {
            for (run, &profile) in runs.iter().enumerate() {
                for entry in &profile.entries {
                    for key in keys(profile, &entry.stack) {
                        times.entry(key).or_insert_with(|| self.nothing()).0[side][run] += entry.ms;
                    }
                }
            }
        }
        times
    }

    pub(super) fn times(&self, is_wanted: impl Fn(&Profile, &Stack) -> bool) -> Times {
        let of_run = |run: &&Profile| run.ms(|stack| is_wanted(run, stack));
        Times(self.0.each_ref().map(|side| side.iter().map(of_run).collect()))
    }

    /// A side's stacks, each with its part of the mean of the side's runs.
    pub(super) fn stacks(&self, side: usize) -> impl Iterator<Item = (&'p Profile, &'p Stack, f64)> {
        let runs = self.0[side].len() as f64;
        let of_run =
            move |&run: &&'p Profile| run.entries.iter().map(move |it| (run, &it.stack, it.ms / runs));
        self.0[side].iter().flat_map(of_run)
    }

    /// How many of these have enough samples to show a change.
    pub(super) fn count_testable<'t>(&self, all: impl IntoIterator<Item = &'t Times>) -> usize {
        all.into_iter().filter(|it| it.before().max(it.after()) >= self.least_change(it)).count().max(1)
    }

    /// It is `Same` for whatever is not surely better or worse. The risk is shared among `tested` times.
    pub(super) fn direction(&self, times: &Times, tested: usize) -> Direction {
        let least_change = self.least_change(times);
        let moved = if times.growth() > 0.0 { Direction::Worse } else { Direction::Better };
        let passes_test = || {
            let [before, after] = times.0.clone();
            let samples = Samples { before, after, traits: Traits { least_change, ..Traits::default() } };
            self.0.iter().all(|side| side.len() >= LEAST_RUNS_TESTED)
                && shift::at_risk(&samples, RISK / tested as f64).direction == moved
        };
        let is_sure = times.growth().abs() >= least_change && (times.are_far_apart() || passes_test());
        if is_sure { moved } else { Direction::Same }
    }

    /// A count of samples has Poisson's noise. A wait is timed exactly, and is allowed the same.
    fn least_change(&self, times: &Times) -> f64 {
        let variance = |side: usize| {
            let sample_ms = mean(self.0[side].iter().map(|run| run.sample_ms)).unwrap_or(0.0);
            times.before().midpoint(times.after()) * sample_ms / self.0[side].len() as f64
        };
        (DEVIATIONS * (variance(0) + variance(1)).sqrt()).max(LEAST_SHARE * times.before()).max(LEAST_MS)
    }

    fn nothing(&self) -> Times {
        Times(self.0.each_ref().map(|side| vec![0.0; side.len()]))
    }
}

impl Times {
    pub(super) fn before(&self) -> f64 {
        mean(self.0[0].iter().copied()).unwrap_or(0.0)
    }

    pub(super) fn after(&self) -> f64 {
        mean(self.0[1].iter().copied()).unwrap_or(0.0)
    }

    pub(super) fn growth(&self) -> f64 {
        self.after() - self.before()
    }

    /// Whether the gap between the sides is wider than their own spreads and the assumed noise together.
    fn are_far_apart(&self) -> bool {
        let [before, after] =
            self.0.each_ref().map(|side| side.iter().copied().minmax().into_option().unwrap_or_default());
        let gap = f64::max(after.0 - before.1, before.0 - after.1);
        gap > (before.1 - before.0).midpoint(after.1 - after.0)
            + ASSUMED_NOISE * (self.before() + self.after())
    }
}
