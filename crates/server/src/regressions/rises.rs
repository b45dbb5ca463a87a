//! From a series' changes to its part in regressions. Late results move a change, and must not make it a new one.

use pacegate_analysis::changes::{Change, History};
use pacegate_api::{RegressionId, Stretch};
use pacegate_frames::metric::Metric;
use pacegate_store::regressions::SeriesChange;
use pacegate_store::regressions::series::{MAX_COMMITS, Point, Series};

use super::recovery::{LevelChange, recoveries};

/// A change that has moved by up to so many measured commits beyond its own range is still the same.
const WANDER: usize = 2;

pub(super) struct Searched<'f> {
    pub series: &'f Series,
    pub points: &'f [Point],
    pub history: &'f History,
    /// What its host's later epochs add to the history.
    pub later_steps: Vec<LevelChange<'f>>,
}

pub(super) struct Rise {
    pub moved: SeriesChange,
    /// The positions that it surely lies between.
    surely: [i32; 2],
    /// And those between which an earlier sighting of it could lie.
    at_most: [i32; 2],
}

/// The lowest says most to a player.
pub(super) fn rank(metric: Metric) -> usize {
    let order = [
        Metric::HITCHES_PER_MINUTE,
        Metric::INTERVAL_P95_MS,
        Metric::CPU_P95_MS,
        Metric::GPU_P95_MS,
        Metric::INTERVAL_P99_MS,
        Metric::POST_PLAYABLE_ASSET_WORK,
        Metric::INTERVAL_MAX_MS,
    ];
    order.iter().position(|&it| it == metric).unwrap_or(order.len())
}

impl Searched<'_> {
    pub(super) fn stretches(&self) -> Vec<Stretch> {
        let changes = [None].into_iter().chain(self.history.changes.iter().map(Some));
        let stretches = self.history.segments.iter().zip(changes).map(|(segment, change)| Stretch {
            series_id: self.series.id,
            first: self.points[segment.points.start].position,
            last: self.points[segment.points.end - 1].position,
            typical: segment.level.typical,
            low: segment.level.low.max(0.0),
            high: segment.level.high,
            changed_from: change.filter(|change| self.matters(change)).map(|change| change.before.typical),
        });
        stretches.collect()
    }

    /// Brings this series' known rises up to date, and returns the rises that are new.
    pub(super) fn reconcile(&self, known: &mut [SeriesChange]) -> Vec<Rise> {
        let mut rises = self.rises();
        let searched_from = self
            .points
            .first()
            .filter(|_| self.points.len() as i64 == MAX_COMMITS)
            .map_or(0, |it| it.position);
        for moved in known.iter_mut().filter(|moved| moved.series_id == self.series.id) {
            let is_it =
                |&place: &usize| moved.between.is_some_and(|between| overlap(between, rises[place].at_most));
            let distance = |&place: &usize| {
                rises[place].moved.between.zip(moved.between).map(|(a, b)| a[1].abs_diff(b[1]))
            };
            match (0..rises.len()).filter(is_it).min_by_key(distance) {
                Some(place) => {
                    *moved = SeriesChange {
                        regression_id: moved.regression_id,
                        is_dismissed: moved.is_dismissed,
                        ..rises.remove(place).moved
                    }
                }
                None if moved.between.is_some_and(|[good, _]| good < searched_from) => {}
                None => moved.is_gone = true,
            }
        }
        if self.series.is_muted { Vec::new() } else { rises }
    }

    fn matters(&self, Change { before, after, .. }: &Change) -> bool {
        (after.typical - before.typical).abs() >= self.series.metric.least_change(before.typical)
    }

    fn rises(&self) -> Vec<Rise> {
        let (metric, changes) = (self.series.metric, &self.history.changes);
        let point = |index: usize| &self.points[index.min(self.points.len() - 1)];
        let own = changes.iter().map(|it| LevelChange {
            sha: &point(it.index).sha,
            before: it.before.typical,
            after: it.after.typical,
        });
        let steps: Vec<_> = own.chain(self.later_steps.iter().copied()).collect();
        let recovered = recoveries(&steps, |it| it.after - it.before >= metric.least_change(it.before));
        let rise = |(place, change): (usize, &Change)| {
            let (before, after) = (change.before.typical, change.after.typical);
            let (good, bad) = (point(change.index - 1), point(change.index));
            let (surely_good, surely_bad) = (point(change.earliest.saturating_sub(1)), point(change.latest));
            let moved = SeriesChange {
                regression_id: RegressionId(0),
                series_id: self.series.id,
                before,
                after,
                rank: rank(metric) as f64,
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
            Rise { moved, surely: [surely_good.position, surely_bad.position], at_most }
        };
        let is_rise = |(_, change): &(usize, &Change)| {
            change.after.typical > change.before.typical && self.matters(change)
        };
        changes.iter().enumerate().filter(is_rise).filter(|_| !metric.judges_evidence()).map(rise).collect()
    }
}

impl Rise {
    /// The regression of another series that moved in the same commits. A false alarm would bury it.
    pub(super) fn companion(&self, known: &[SeriesChange]) -> Option<RegressionId> {
        let has_series = |id: RegressionId| {
            known.iter().any(|it| (it.regression_id, it.series_id) == (id, self.moved.series_id))
        };
        let alongside = known
            .iter()
            .filter(|it| !it.is_dismissed && it.between.is_some_and(|between| overlap(between, self.surely)));
        alongside.map(|it| it.regression_id).find(|&id| !has_series(id))
    }
}

/// Whether some commit lies in both. A range leaves out its first.
fn overlap(one: [i32; 2], other: [i32; 2]) -> bool {
    one[0].max(other[0]) < one[1].min(other[1])
}
