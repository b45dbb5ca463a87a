//! Leaves out of a long trend what a chart could not show. A spike is never among it.

use std::collections::HashSet;

use itertools::Itertools;
use pacegate_api::Thinned;
use pacegate_store::trends::{Dot, Outline};

const COLUMNS: usize = 200;

pub(super) fn thin(outline: &mut Outline) {
    let commits = outline.dots.chunk_by(|a, b| a.position == b.position).collect_vec();
    if commits.len() <= COLUMNS {
        return;
    }
    let thinned = Thinned { commits: commits.len(), commits_per_column: commits.len().div_ceil(COLUMNS) };
    let levels = outline.trend.stretches.iter().flat_map(|stretch| [stretch.first, stretch.last]);
    // These are kept whole, for the chart to name the commit of a change, and for a host's effect to be worked out.
    let mut landmarks: HashSet<i32> = levels.chain(commits.last().map(|newest| newest[0].position)).collect();
    let (mut peaks, mut seen) = (Vec::new(), HashSet::new());
    for column in commits.chunks(thinned.commits_per_column) {
        let mut own: Vec<Dot> = Vec::new();
        for dot in column.iter().copied().flatten() {
            match own.iter_mut().find(|peak| peak.series_id == dot.series_id) {
                Some(peak) if dot.value > peak.value => *peak = *dot,
                Some(_) => {}
                None => {
                    landmarks.extend(seen.insert(dot.series_id).then_some(dot.position));
                    own.push(*dot);
                }
            }
        }
        peaks.append(&mut own);
    }
    landmarks.extend(peaks.iter().map(|peak| peak.position).duplicates());
    peaks.retain(|peak| !landmarks.contains(&peak.position));
    peaks.extend(commits.into_iter().filter(|runs| landmarks.contains(&runs[0].position)).flatten());
    peaks.sort_by_key(|dot| (dot.position, dot.series_id, dot.run_id));
    (outline.dots, outline.trend.thinned) = (peaks, Some(thinned));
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
        let mut outline = Outline { trend, dots: dots.collect(), series: Default::default() };
        thin(&mut outline);
        outline
    }

    #[test]
    fn one_slow_run_among_thirty_thousand_is_kept_wherever_it_is() {
        for spike in [0, 149, 150, 12_346, 18_029, 18_040, 30_002] {
            let Outline { dots, trend, .. } = thinned(10_000, spike);
            assert!(dots.iter().any(|dot| dot.run_id == spike), "run {spike}");
            assert!(dots.len() < COLUMNS + 20 && dots.iter().map(|dot| dot.run_id).all_unique());
            assert_eq!(trend.thinned, Some(Thinned { commits: 10_000, commits_per_column: 50 }));
        }
    }

    #[test]
    fn commits_where_something_changed_keep_all_their_runs() {
        let counts = thinned(10_000, -1).dots.iter().counts_by(|dot| dot.position);
        let whole = counts.into_iter().filter(|it| it.1 > 1).sorted().collect_vec();
        assert_eq!(whole, [(0, 3), (1233, 3), (1234, 3), (6010, 6), (9999, 3)]);
    }

    #[test]
    fn a_short_trend_is_left_alone() {
        let Outline { dots, trend, .. } = thinned(COLUMNS as i32, -1);
        assert_eq!((dots.len(), trend.thinned), (3 * COLUMNS, None));
    }
}
