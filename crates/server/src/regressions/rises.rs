//! From a series' changes to its part in regressions. Late results move a change, and must not make it a new one.
//!
//! A rise is a change for the worse, which for some metrics is downward.

use std::cmp::Ordering;

use itertools::Itertools;
use pacegate_analysis::changes::{self, Change, History};
use pacegate_analysis::{Traits, rank};
use pacegate_api::{RegressionId, Stretch};
use pacegate_frames::metric::Metric;
use pacegate_store::regressions::series::{MAX_COMMITS, Point, Series};
use pacegate_store::regressions::{Inherited, SeriesChange};

use super::recovery::{self, LevelChange, recoveries};

/// A change that has moved by up to so many measured commits beyond its own range is still the same.
const WANDER: usize = 2;

pub(super) struct Searched<'f> {
    series: &'f Series,
    points: &'f [Point],
    /// How long a run is measured for.
    seconds: f64,
    history: History,
    /// What its host's later epochs add to the history.
    later_steps: Vec<LevelChange<'f>>,
}

pub(super) struct Rise {
    pub moved: SeriesChange,
    pub metric: Metric,
    /// As in [`Change`].
    pub strength: f64,
    /// The positions that it surely lies between.
    surely: [i32; 2],
    /// And those between which an earlier sighting of it could lie.
    at_most: [i32; 2],
}

impl<'f> Searched<'f> {
    /// `later` has the series' points in each of its host's later epochs.
    pub(super) fn new(
        series: &'f Series,
        points: &'f [Point],
        later: &'f [Vec<Point>],
        seconds: f64,
    ) -> Self {
        let search = |readings: Vec<_>| changes::of_metric(&readings, &series.definition, seconds);
        let history = search(points.iter().map(Point::reading).collect());
        let mut later_steps = Vec::new();
        if !later.is_empty() {
            let is_signed = Traits::of(&series.definition, 0.0, seconds).is_signed;
            let (continued, readings): (Vec<_>, Vec<_>) =
                recovery::continued(points, later, is_signed).into_iter().unzip();
            // A change in its last two points may not show by itself.
            let first =
                history.changes.last().map_or(0, |it| it.index + 1).max(points.len().saturating_sub(2));
            let found = search(readings).changes.into_iter().filter(|it| it.index >= first);
            later_steps = found.map(|it| level_change(series, continued[it.index], &it)).collect();
        }
        Self { series, points, seconds, history, later_steps }
    }

    pub(super) fn stretches(&self) -> Vec<Stretch> {
        let changes = [None].into_iter().chain(self.history.changes.iter().map(Some));
        let floor = if self.traits(0.0).is_signed { f64::MIN } else { 0.0 };
        let stretches = self.history.segments.iter().zip(changes).map(|(segment, change)| Stretch {
            series_id: self.series.id,
            first: self.points[segment.points.start].position,
            last: self.points[segment.points.end - 1].position,
            typical: segment.level.typical,
            low: segment.level.low.max(floor.min(segment.level.typical)),
            high: segment.level.high,
            changed_from: change
                .map(|it| [it.before.typical, it.after.typical])
                .filter(|&[from, to]| self.matters(from, to))
                .map(|it| it[0]),
        });
        stretches.collect()
    }

    /// Brings this series' known rises up to date, and returns the rises that are new.
    pub(super) fn reconcile(&self, known: &mut [SeriesChange]) -> Vec<Rise> {
        let mut rises = self.rises().into_iter().map(Some).collect_vec();
        let searched_from = self
            .points
            .first()
            .filter(|_| self.points.len() as i64 == MAX_COMMITS)
            .map_or(0, |it| it.position);
        let mut own =
            known.iter_mut().filter(|moved| moved.series_id == self.series.id).map(Some).collect_vec();
        let distance = |(old, new): (usize, usize)| {
            let (moved, rise) = (own[old].as_ref()?, rises[new].as_ref()?);
            let between = moved.between.filter(|&between| overlap(between, rise.at_most))?;
            Some((rise.distance_to(between), moved.is_gone, old, new))
        };
        // The nearest pairs go first, or a rise could take the place of its neighbour.
        for (_, _, old, new) in (0..own.len()).cartesian_product(0..rises.len()).filter_map(distance).sorted()
        {
            if own[old].is_some()
                && let Some(rise) = rises[new].take()
                && let Some(moved) = own[old].take()
            {
                *moved = SeriesChange {
                    regression_id: moved.regression_id,
                    is_dismissed: moved.is_dismissed,
                    ..rise.moved
                }
            }
        }
        for moved in own.into_iter().flatten() {
            moved.is_gone |= moved.between.is_none_or(|[good, _]| good >= searched_from);
        }
        if self.series.is_muted { Vec::new() } else { rises.into_iter().flatten().collect() }
    }

    fn traits(&self, typical: f64) -> Traits {
        Traits::of(&self.series.definition, typical, self.seconds)
    }

    fn matters(&self, before: f64, after: f64) -> bool {
        (after - before).abs() >= self.traits(before).least_change
    }

    fn rises(&self) -> Vec<Rise> {
        let (metric, changes) = (self.series.metric, &self.history.changes);
        let point = |index: usize| &self.points[index.min(self.points.len() - 1)];
        let own = changes.iter().map(|it| level_change(self.series, point(it.index), it));
        let steps: Vec<_> = own.chain(self.later_steps.iter().copied()).collect();
        let is_rise = |it: &LevelChange| it.after > it.before && self.matters(it.before, it.after);
        let recovered = recoveries(&steps, is_rise);
        let rise = |(place, change): (usize, &Change)| {
            let (before, after) = (change.before.typical, change.after.typical);
            let (good, bad) = (point(change.index - 1), point(change.index));
            let (surely_good, surely_bad) = (point(change.earliest.saturating_sub(1)), point(change.latest));
            let moved = SeriesChange {
                regression_id: RegressionId(0),
                series_id: self.series.id,
                before,
                after,
                rank: rank(&self.series.definition, before, after),
                good_sha: good.sha.clone(),
                bad_sha: bad.sha.clone(),
                surely_good_sha: surely_good.sha.clone(),
                surely_bad_sha: surely_bad.sha.clone(),
                has_new_tools: !bad.tools.changes_since(&good.tools).is_empty(),
                recovered_sha: recovered[place].map(String::from),
                is_gone: false,
                is_dismissed: false,
                between: Some([good.position, bad.position]),
            };
            let at_most = [change.earliest.saturating_sub(1 + WANDER), change.latest + WANDER]
                .map(|index| point(index).position);
            let surely = [surely_good.position, surely_bad.position];
            Rise { moved, metric, strength: change.strength, surely, at_most }
        };
        let counts = |&(place, _): &(usize, &Change)| is_rise(&steps[place]) && !metric.judges_evidence();
        changes.iter().enumerate().filter(counts).map(rise).collect()
    }
}

/// Turns the levels so that higher is worse.
fn level_change<'f>(series: &Series, first: &'f Point, change: &Change) -> LevelChange<'f> {
    let sign = series.definition.better.sign();
    LevelChange { sha: &first.sha, before: sign * change.before.typical, after: sign * change.after.typical }
}

impl Rise {
    /// The surest opens the regression, so that fainter ones can join it. Equally sure ones go by their commits.
    pub(super) fn surest_first(&self, other: &Self) -> Ordering {
        other.strength.total_cmp(&self.strength).then(self.surely.cmp(&other.surely))
    }

    /// Whether it lies in history that the branch shares, so that it is another branch's to tell of.
    pub(super) fn is_among(&self, inherited: &Inherited) -> bool {
        let is_shared = self.moved.between.zip(inherited.fork).is_some_and(|([_, bad], fork)| bad <= fork);
        let is_same =
            |&(id, between): &(_, [i32; 2])| id == self.moved.series_id && overlap(between, self.surely);
        is_shared || inherited.changes.iter().any(is_same)
    }

    /// The regressions of other series that moved in the same commits, nearest first. A false alarm would bury it.
    pub(super) fn companions(&self, known: &[SeriesChange]) -> Vec<RegressionId> {
        let has_series = |id: RegressionId| {
            known.iter().any(|it| (it.regression_id, it.series_id) == (id, self.moved.series_id))
        };
        let alongside = known.iter().filter(|it| !it.is_dismissed).filter_map(|it| {
            let between = it.between.filter(|&between| overlap(between, self.surely))?;
            Some(((it.is_gone, self.distance_to(between)), it.regression_id))
        });
        alongside.sorted_by_key(|it| it.0).map(|it| it.1).unique().filter(|&id| !has_series(id)).collect()
    }

    fn distance_to(&self, [_, bad]: [i32; 2]) -> u32 {
        self.moved.between.map_or(u32::MAX, |[_, own]| own.abs_diff(bad))
    }
}

/// Whether some commit lies in both. A range leaves out its first.
fn overlap(one: [i32; 2], other: [i32; 2]) -> bool {
    one[0].max(other[0]) < one[1].min(other[1])
}
