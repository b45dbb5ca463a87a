//! Steps that are plain to see, and so need fewer than three commits on each side.
//!
//! The search takes one or two odd points for spikes. In a short or thinly measured history, that would hide a
//! change at its end, and would merge two changes that follow each other closely.

use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::metric::Definition;

use super::robust::{level, quantile};
use super::{Change, History, LEAST_POINTS, LEAST_RUN, Level, Reading, Segment};
use crate::Traits;
use crate::shift::levels::chance_of_steady;

/// A step is held against so many earlier points.
const MEMORY: usize = 30;
/// How many deviations a stair and a leap must lie beyond the worst of those.
const STAIR_DEVIATIONS: f64 = 5.0;
const LEAP_DEVIATIONS: f64 = 10.0;
/// A leap also reaches so many times that worst value, and so many least changes.
const LEAP_FACTOR: f64 = 3.0;
const LEAP_LEAST_CHANGES: f64 = 10.0;
/// A count must leap by so many, or a few rare events would do.
const LEAP_EVENTS: f64 = 5.0;
/// The chance, at each point, that a count of rare events is taken for a steady one.
const STEADY_RISK: f64 = 2e-5;

pub(super) struct Series<'s> {
    pub readings: &'s [Reading],
    pub definition: &'s Definition,
    pub seconds: f64,
}

impl Series<'_> {
    pub(super) fn add_steps_to(&self, found: History) -> History {
        let steps =
            (1..self.readings.len()).flat_map(|index| self.cuts_at(index)).sorted().dedup().collect_vec();
        if steps.is_empty() {
            return found;
        }
        let kept = found.changes.iter().filter(|it| self.stands_beside(it, &steps)).map(|it| it.index);
        let bounds = kept.chain(steps.iter().copied()).chain([0, self.readings.len()]).sorted().dedup();
        let segments =
            bounds.tuple_windows().map(|(start, end)| self.segment(start..end, &found)).collect_vec();
        let change = |(before, after): (&Segment, &Segment)| {
            let index = after.points.start;
            let searched = found.changes.binary_search_by_key(&index, |it| it.index).ok();
            let searched =
                searched.filter(|_| steps.binary_search(&index).is_err()).map(|it| &found.changes[it]);
            Change {
                index,
                earliest: searched.map_or(index, |it| it.earliest.max(before.points.start + 1)),
                latest: searched.map_or(index, |it| it.latest.min(after.points.end - 1)),
                before: before.level,
                after: after.level,
                strength: searched.map_or(f64::INFINITY, |it| it.strength),
            }
        };
        History { changes: segments.iter().tuple_windows().map(change).collect(), segments }
    }

    /// The step at `index` if there is one, and the way back from a leap that ended too soon for the search.
    fn cuts_at(&self, index: usize) -> Vec<usize> {
        let [last, own] = [index - 1, index].map(|it| self.readings[it].median);
        let traits = self.traits(last);
        if (own - last).abs() < traits.least_change || own == last {
            Vec::new()
        } else if traits.is_cause && self.is_leap(index, &traits) {
            let is_back = |&later: &usize| (self.readings[later].median - last) / (own - last) < 0.5;
            let soon = index + 1..self.readings.len().min(index + LEAST_RUN);
            [index].into_iter().chain(soon.into_iter().find(is_back)).collect()
        } else if traits.is_count && self.is_steady_step(index) || self.is_stair(index, &traits) {
            vec![index]
        } else {
            Vec::new()
        }
    }

    /// A count was the same in every run of each recent commit, and now has another value in every run.
    fn is_steady_step(&self, index: usize) -> bool {
        let earlier = self.earlier(index);
        let stretches = earlier.chunk_by(|a, b| a.median == b.median).map(runs).collect_vec();
        let counts = [index - 1, index].map(|it| self.readings[it].median);
        let later =
            self.readings[index..].iter().take(MEMORY).take_while(|it| [it.low, it.high] == [counts[1]; 2]);
        let sides = [stretches[stretches.len() - 1], later.map(|it| it.runs).sum()];
        earlier.iter().all(|it| it.low == it.high)
            && runs(earlier) > LEAST_RUN
            && stretches[1..].iter().chain(&sides).all(|&runs| runs >= LEAST_RUN)
            && chance_of_steady(counts, sides) <= STEADY_RISK
    }

    /// Three runs in a row are several times as bad as any recent commit. No busy host does that to a cause.
    fn is_leap(&self, index: usize, traits: &Traits) -> bool {
        let ends = index + 1..=self.readings.len().min(index + LEAST_RUN);
        let Some(end) = ends.into_iter().find(|&end| runs(&self.readings[index..end]) >= LEAST_RUN) else {
            return false;
        };
        let events = if traits.is_count { LEAP_EVENTS } else { 0.0 };
        let least = |worst: f64| {
            ((LEAP_FACTOR - 1.0) * worst.abs()).max(LEAP_LEAST_CHANGES * traits.least_change).max(events)
        };
        self.is_record(index..end, |it| [it.low, it.high], least, LEAP_DEVIATIONS)
    }

    /// Three commits in a row are much worse than any recent one. They need not be level with each other.
    fn is_stair(&self, index: usize, traits: &Traits) -> bool {
        let end = LEAST_POINTS.max(index + LEAST_RUN);
        // Hitches and snapped intervals take large steps by chance.
        !traits.can_snap
            && traits.step == 0.0
            && end <= self.readings.len()
            && self.is_record(
                index..end,
                |it| [it.median; 2],
                |it| self.traits(it).large_change(it),
                STAIR_DEVIATIONS,
            )
    }

    /// Whether the `values` of all the `points` are worse than every recent point, by `least` and by `deviations`.
    fn is_record(
        &self,
        points: Range<usize>,
        values: impl Fn(&Reading) -> [f64; 2],
        least: impl Fn(f64) -> f64,
        deviations: f64,
    ) -> bool {
        let (earlier, later) = (self.earlier(points.start), &self.readings[points]);
        let sign = self.definition.better.sign();
        let worst = sign * earlier.iter().map(|it| sign * it.median).fold(f64::MIN, f64::max);
        let gap = later.iter().flat_map(values).map(|it| sign * (it - worst)).fold(f64::MAX, f64::min);
        runs(earlier) >= LEAST_RUN
            && gap >= least(worst)
            && self.deviation([earlier, later], worst).is_some_and(|it| gap >= deviations * it)
    }

    /// The noise at `level`, from the gaps between neighbours. Other steps disturb few of those.
    fn deviation(&self, sides: [&[Reading]; 2], level: f64) -> Option<f64> {
        const MEDIAN_GAP_TO_DEVIATION: f64 = 1.05;
        let is_signed = self.traits(level).is_signed;
        let gap = |pair: &[Reading]| {
            let (one, other) = (pair[0].median, pair[1].median);
            let share = level.abs() / one.abs().max(other.abs()).max(f64::MIN_POSITIVE);
            (one - other).abs() * if is_signed { 1.0 } else { share.min(f64::MAX) }
        };
        let gaps = sides.iter().flat_map(|side| side.windows(2)).map(gap).collect_vec();
        (gaps.len() >= 2).then(|| MEDIAN_GAP_TO_DEVIATION * quantile(gaps, 0.49))
    }

    /// The search keeps its cuts three points apart, so one that is near a step may be that step, misplaced.
    fn stands_beside(&self, change: &Change, steps: &[usize]) -> bool {
        let near = &steps[steps.partition_point(|it| it + LEAST_RUN <= change.index)..];
        near.iter().take_while(|&&step| step < change.index + LEAST_RUN).all(|&step| {
            let beyond = if step < change.index { change.after.typical } else { change.before.typical };
            let between = &self.readings[step.min(change.index)..step.max(change.index)];
            between.iter().all(|it| (it.median - beyond).abs() >= self.traits(beyond).large_change(beyond))
        })
    }

    fn segment(&self, points: Range<usize>, found: &History) -> Segment {
        let readings = &self.readings[points.clone()];
        let typical = level(&readings.iter().map(|it| it.median).collect_vec());
        let around = found.segments.get(found.segments.partition_point(|it| it.points.end <= points.start));
        let level = match around {
            Some(same) if same.points == points => same.level,
            Some(Segment { level, .. }) if (level.low..=level.high).contains(&typical) => {
                Level { typical, ..*level }
            }
            _ => readings.iter().fold(Level { typical, low: typical, high: typical }, |band, it| Level {
                typical,
                low: band.low.min(it.median),
                high: band.high.max(it.median),
            }),
        };
        Segment { points, level }
    }

    fn earlier(&self, index: usize) -> &[Reading] {
        &self.readings[index.saturating_sub(MEMORY)..index]
    }

    fn traits(&self, typical: f64) -> Traits {
        Traits::of(self.definition, typical, self.seconds)
    }
}

fn runs(readings: &[Reading]) -> usize {
    readings.iter().map(|it| it.runs).sum()
}
