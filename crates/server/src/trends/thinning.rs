//! Leaves out of a long trend what a chart could not show. A spike is never among it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use pacegate_api::Thinned;
use pacegate_store::trends::{Dot, Outline};

pub(super) const COLUMNS: usize = 125;

pub(super) fn thin(outline: &mut Outline) {
    let blocks = outline.commits.iter().map(|position| position / outline.grain).dedup().collect_vec();
    let starts = blocks
        .iter()
        .step_by(blocks.len().div_ceil(COLUMNS))
        .map(|block| block * outline.grain)
        .collect_vec();
    // All the runs of a series' first commit, to work out a host's effect from.
    let whole: HashSet<i32> =
        outline.dots.iter().unique_by(|dot| dot.series_id).map(|dot| dot.position).collect();
    // One run of each of these, for the chart to name the commits around a change, and the newest.
    let levels = outline.trend.stretches.iter().flat_map(|stretch| [stretch.first, stretch.last]);
    let named: HashSet<i32> = levels.chain(outline.commits.last().copied()).collect();

    let (mut kept, mut highest) = (Vec::new(), HashMap::new());
    for &dot in &outline.dots {
        let column = starts.partition_point(|&start| start <= dot.position);
        if whole.contains(&dot.position) {
            kept.push(dot);
        } else {
            let group = (dot.series_id, column, named.get(&dot.position));
            let peak: &mut Dot = highest.entry(group).or_insert(dot);
            *peak = if dot.value > peak.value { dot } else { *peak };
        }
    }
    kept.extend(highest.into_values());
    kept.sort_by_key(|dot| (dot.position, dot.series_id, dot.run_id));
    let commits = outline.commits.len();
    outline.trend.thinned = Some(Thinned { commits, commits_per_column: commits.div_ceil(starts.len()) });
    outline.dots = kept;
}

#[cfg(test)]
mod tests {
    use pacegate_api::Trend;
    use serde_json::json;

    use super::*;

    /// Three runs of each commit. The second series begins by measuring commit 6,010 again.
    fn thinned(commits: i32, spike: i64) -> Outline {
        let stretch = |first, last| json!({ "series_id": 1, "first": first, "last": last, "typical": 0, "low": 0, "high": 0 });
        let trend: Trend = serde_json::from_value(json!({
            "scenario": "", "preset": "", "host": "", "metric": "interval_p95_ms", "points": [], "epochs": [],
            "stretches": [stretch(0, 1233), stretch(1234, 6010)],
        }))
        .unwrap();
        let measured =
            (0..=6010).map(|it| (it, 1)).chain((6010..).map(|it| (it, 2))).take_while(|it| it.0 < commits);
        let dots = measured.flat_map(|it| [it; 3]).zip(0..).map(|((position, series_id), run_id)| {
            let value = if run_id == spike { 99.0 } else { (run_id * 7919 % 13) as f64 };
            Dot { position, series_id, run_id, value }
        });
        let commits = (0..commits).collect();
        let mut outline =
            Outline { trend, commits, dots: dots.collect(), grain: 8, series: Default::default() };
        thin(&mut outline);
        outline
    }

    #[test]
    fn one_slow_run_among_thirty_thousand_is_kept_wherever_it_is() {
        for spike in [0, 149, 150, 12_346, 18_029, 18_040, 30_002] {
            let Outline { dots, trend, .. } = thinned(10_000, spike);
            assert!(dots.iter().any(|dot| dot.run_id == spike), "run {spike}");
            assert!(dots.len() < COLUMNS + 20 && dots.iter().map(|dot| dot.run_id).all_unique());
            assert_eq!(trend.thinned, Some(Thinned { commits: 10_000, commits_per_column: 80 }));
        }
    }

    #[test]
    fn the_commits_where_something_changed_are_kept() {
        let counts = thinned(10_000, -1).dots.iter().counts_by(|dot| dot.position);
        assert_eq!([0, 1233, 1234, 6010, 9999].map(|position| counts[&position]), [3, 1, 1, 6, 1]);
    }
}
