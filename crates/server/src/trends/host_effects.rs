//! What a change of host did, from a commit that was measured before and after it.

use std::collections::HashMap;

use itertools::Itertools;
use pacegate_analysis::diff::{self, Figures};
use pacegate_analysis::shift;
use pacegate_api::{HostEffect, RunId, Trend, TrendPoint};
use pacegate_store::runs;

use crate::App;
use crate::error::Result;

pub(super) async fn added_to(app: &App, mut trends: Vec<Trend>) -> Result<Vec<Trend>> {
    let sides = trends.iter().flat_map(bridges).flatten();
    let run_ids = sides.flatten().map(|point| point.run_id).collect_vec();
    if !run_ids.is_empty() {
        let figures = runs::measurements(&app.db, &run_ids).await?;
        trends.iter_mut().for_each(|trend| trend.host_effects = effects(trend, &figures));
    }
    Ok(trends)
}

/// The runs of one commit in an epoch, and in a later one.
fn bridges(trend: &Trend) -> impl Iterator<Item = [&[TrendPoint]; 2]> {
    let series = trend.points.chunk_by(|a, b| (a.position, a.series_id) == (b.position, b.series_id));
    // A thinned trend has all the runs only of a series' first commit.
    let is_whole = |point: &TrendPoint| {
        trend.thinned.is_none()
            || trend
                .points
                .iter()
                .find(|it| it.series_id == point.series_id)
                .is_some_and(|it| it.run_id == point.run_id)
    };
    series.tuple_windows().map(|(old, new)| [old, new]).filter(move |[old, new]| {
        old[0].position == new[0].position
            && old[0].epoch < new[0].epoch
            && old[0].workload == new[0].workload
            && is_whole(&new[0])
    })
}

fn effects(trend: &Trend, figures: &HashMap<RunId, Figures>) -> Vec<HostEffect> {
    // A point's value may have been computed afterwards, so that its run's verdict has none, or another.
    let own = trend.defined_as.iter().map(|own| (trend.metric.whole(), own.clone()));
    let of_run = |point: &TrendPoint| {
        let (metrics, definitions) = ([(trend.metric, point.value)].into(), own.clone().collect());
        Some(Figures { metrics, definitions, ..figures.get(&point.run_id)?.clone() })
    };
    let of = |runs: &[TrendPoint]| runs.iter().filter_map(of_run).collect_vec();
    let effect = |[old, new]: [&[TrendPoint]; 2]| HostEffect {
        sha: new[0].sha.clone(),
        from_epoch: old[0].epoch,
        to_epoch: new[0].epoch,
        shift: shift::once(&diff::samples_of(trend.metric, &of(old), &of(new))),
    };
    bridges(trend).map(effect).collect()
}

#[cfg(test)]
mod tests {
    use pacegate_analysis::shift::Direction;
    use pacegate_frames::metric::Metric;
    use serde_json::json;

    use super::*;

    /// Three runs in each epoch.
    fn direction(metric: Metric, seconds: f64, values: [f64; 6]) -> Direction {
        let value = |run_id: i64| values[run_id as usize];
        let point = |run_id: i64| {
            json!({
                "series_id": run_id / 3, "epoch": run_id / 3, "profile": "reference", "tools": {}, "run_id": run_id, "repeat": 1,
                "sha": "a".repeat(40), "subject": "", "position": 0, "value": value(run_id), "outcome": "pass", "headline": "",
            })
        };
        let points = (0..6).map(point).collect_vec();
        let trend = json!({ "scenario": "", "preset": "", "host": "", "metric": metric, "points": points, "epochs": [] });
        let figures = (0..6).map(|id| (RunId(id), Figures { seconds, ..Figures::default() })).collect();
        effects(&serde_json::from_value(trend).unwrap(), &figures)[0].shift.direction
    }

    #[test]
    fn a_stray_hitch_is_not_put_down_to_the_host_and_one_in_every_run_is() {
        let strays = [0.0, 0.0, 10.0, 10.0, 10.0, 20.0];
        assert_ne!(direction(Metric::HITCHES_PER_MINUTE, 6.0, strays), Direction::Worse);
        assert_eq!(
            direction(Metric::LONGEST_CLUSTER_FRAMES, 6.0, [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]),
            Direction::Worse
        );
        assert_eq!(
            direction(Metric::HITCHES_PER_MINUTE, 600.0, [0.0, 0.1, 0.0, 10.0, 10.0, 10.1]),
            Direction::Worse
        );
    }
}
