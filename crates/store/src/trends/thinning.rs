//! Leaves out of a long trend what a chart could not show. A spike is never among it, nor a dip where higher is better.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use itertools::Itertools;
use pacegate_api::Thinned;

use super::series::BareTrend;
use super::window::{BLOCK_LENGTH, Point};

pub const COLUMNS: usize = 125;

/// A trend's commits, divided into columns. Each keeps only the worst run of each series.
pub(super) struct Columns {
    starts: BTreeSet<i32>,
    /// Commits that keep a run of their own, so that the chart can name those around a change, and the newest.
    named: BTreeSet<i32>,
    /// Each series' first commit keeps all its runs, to work out a host's effect from.
    whole: BTreeSet<i32>,
}

impl Columns {
    pub(super) fn of(BareTrend { trend, commits, series, .. }: &BareTrend) -> Self {
        // Columns that are wide enough begin where a block does, so that few blocks have to be read.
        let unit = if commits.len() > COLUMNS * BLOCK_LENGTH as usize { BLOCK_LENGTH } else { 1 };
        let starts = commits.iter().map(|position| position / unit * unit).dedup().collect_vec();
        let levels = trend.stretches.iter().flat_map(|stretch| [stretch.first, stretch.last]);
        Self {
            starts: starts.iter().copied().step_by(starts.len().div_ceil(COLUMNS)).collect(),
            named: levels.chain(commits.last().copied()).collect(),
            whole: series.values().map(|series| series.first).collect(),
        }
    }

    /// Whether [`Self::thin`] could keep no other point of a series at these positions.
    pub(super) fn need_only_worst_of(&self, positions: Range<i32>) -> bool {
        let inner_starts = self.starts.range(positions.start + 1..positions.end);
        inner_starts
            .chain(self.named.range(positions.clone()))
            .chain(self.whole.range(positions))
            .next()
            .is_none()
    }

    /// Of equally bad runs it keeps the newest, as a block does.
    pub(super) fn thin(&self, trend: &mut BareTrend) {
        let sign = trend.trend.definition().better.sign();
        let mut worst: HashMap<_, Point> = HashMap::new();
        for point in trend.points.extract_if(.., |point| !self.whole.contains(&point.position)) {
            let column = self.starts.range(..=point.position).next_back();
            let kept =
                worst.entry((point.series_id, column, self.named.get(&point.position))).or_insert(point);
            if (sign * point.value, point.run_id) > (sign * kept.value, kept.run_id) {
                *kept = point;
            }
        }
        trend.points.extend(worst.into_values());
        let commits = trend.commits.len();
        trend.trend.thinned =
            Some(Thinned { commits, commits_per_column: commits.div_ceil(self.starts.len()) });
    }
}

#[cfg(test)]
mod tests {
    use pacegate_api::{RunId, SeriesId, Trend};
    use pacegate_hardware::profile::Profile;
    use serde_json::json;

    use super::*;
    use crate::trends::series::Series;

    const SLOW: (&str, f64) = ("interval_p95_ms", 99.0);
    const DIP: (&str, f64) = ("cpu_headroom", -0.5);

    /// Three runs of each commit. The second series begins by measuring commit 6,010 again.
    fn thinned(commits: i32, spike: i64, (metric, height): (&str, f64)) -> BareTrend {
        let stretch = |first, last| json!({ "series_id": 1, "first": first, "last": last, "typical": 0, "low": 0, "high": 0 });
        let trend: Trend = serde_json::from_value(json!({
            "scenario": "", "preset": "", "host": "", "metric": metric, "points": [], "epochs": [],
            "stretches": [stretch(0, 1233), stretch(1234, 6010)],
        }))
        .unwrap();
        let measured =
            (0..=6010).map(|it| (it, 1)).chain((6010..).map(|it| (it, 2))).take_while(|it| it.0 < commits);
        let points = measured.flat_map(|it| [it; 3]).zip(0..).map(|((position, series_id), run_id)| {
            let value = if run_id == spike { height } else { (run_id * 7919 % 13) as f64 };
            Point { position, series_id: SeriesId(series_id), run_id: RunId(run_id), value }
        });
        let series = [(1, 0), (2, 6010)].map(|(id, first)| {
            (SeriesId(id), Series { epoch: 1, workload: String::new(), profile: Profile::Reference, first })
        });
        let mut trend = BareTrend {
            trend,
            commits: (0..commits).collect(),
            series: series.into(),
            points: points.collect(),
        };
        Columns::of(&trend).thin(&mut trend);
        trend
    }

    #[test]
    fn one_bad_run_among_thirty_thousand_is_kept_wherever_it_is() {
        for (spike, kind) in
            [0, 149, 150, 12_346, 18_029, 18_040, 30_002].into_iter().cartesian_product([SLOW, DIP])
        {
            let BareTrend { points, trend, .. } = thinned(10_000, spike, kind);
            assert!(points.iter().any(|point| point.run_id.0 == spike), "run {spike}");
            assert!(points.len() < COLUMNS + 20 && points.iter().map(|point| point.run_id).all_unique());
            assert_eq!(trend.thinned, Some(Thinned { commits: 10_000, commits_per_column: 80 }));
        }
    }

    #[test]
    fn the_commits_where_something_changed_are_kept() {
        let counts = thinned(10_000, -1, SLOW).points.iter().counts_by(|point| point.position);
        assert_eq!([0, 1233, 1234, 6010, 9999].map(|position| counts[&position]), [3, 1, 1, 6, 1]);
    }
}
