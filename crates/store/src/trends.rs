//! Series, read across commits. A trend is first read as bare points, which one index holds. Only those that are shown
//! are then described, which costs far more.

mod series;
mod thinning;
mod window;

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use pacegate_api::{ProjectId, RunId, SeriesId, Trend, TrendPoint};
use pacegate_frames::metric::Metric;
use pacegate_plan::git::Sha;
use series::BareTrend;
pub use thinning::COLUMNS;
use thinning::Columns;
pub use window::{Branch, TrendFilter};
use window::{Point, Window};

use crate::{PgPool, Result, from_row};

/// A trend that has more than `most_commits` measured commits is thinned.
pub async fn read(
    db: &PgPool,
    project_id: ProjectId,
    filter: &TrendFilter<'_>,
    most_commits: usize,
) -> Result<Vec<Trend>> {
    describe(db, filter.metric, read_bare(db, project_id, filter, most_commits).await?).await
}

/// The most recent trend, and among those a failing one.
pub async fn most_urgent(db: &PgPool, project_id: ProjectId, filter: &TrendFilter<'_>) -> Result<Vec<Trend>> {
    let mut trends = read_bare(db, project_id, filter, usize::MAX).await?;
    let ends = trends.iter().filter_map(|trend| Some(trend.points.last()?.run_id)).collect_vec();
    let failed = sqlx::query_scalar!(
        "SELECT run_id FROM verdicts WHERE run_id = ANY ($1) AND outcome = 'fail'",
        &ends as _
    );
    let failed = failed.fetch_all(db).await?;
    trends.sort_by_key(|trend| {
        Reverse(trend.points.last().map(|last| (last.position, failed.contains(&last.run_id))))
    });
    trends.truncate(1);
    describe(db, filter.metric, trends).await
}

/// Of the measured commits that the trends would show, in order.
pub async fn positions(db: &PgPool, project_id: ProjectId, filter: &TrendFilter<'_>) -> Result<Vec<i32>> {
    Ok(Window::of(db, project_id, filter).await?.positions())
}

async fn read_bare(
    db: &PgPool,
    project_id: ProjectId,
    filter: &TrendFilter<'_>,
    most_commits: usize,
) -> Result<Vec<BareTrend>> {
    let window = Window::of(db, project_id, filter).await?;
    let mut trends = series::grouped(db, &window, filter).await?;
    let columns =
        trends.iter().map(|it| (it.commits.len() > most_commits).then(|| Columns::of(it))).collect_vec();
    let place_of: HashMap<SeriesId, usize> = trends
        .iter()
        .enumerate()
        .flat_map(|(place, trend)| trend.series.keys().map(move |&id| (id, place)))
        .collect();

    let (in_columns, to_read): (Vec<_>, Vec<_>) = window.blocks.iter().partition(|block| {
        let columns = place_of.get(&block.highest.series_id).and_then(|&place| columns[place].as_ref());
        window.covers(block) && columns.is_some_and(|columns| columns.need_only_highest_of(block.span()))
    });
    let known = in_columns.iter().map(|block| block.highest).chain(window.on_branch.iter().copied());
    for point in known.chain(window.points(db, &to_read).await?) {
        if let Some(&place) = place_of.get(&point.series_id) {
            trends[place].points.push(point);
        }
    }
    for (trend, columns) in trends.iter_mut().zip(columns) {
        if let Some(columns) = columns {
            columns.thin(trend);
        }
        trend.points.sort_by_key(|point| (point.position, point.series_id, point.run_id));
    }
    Ok(trends)
}

async fn describe(db: &PgPool, metric: Metric, trends: Vec<BareTrend>) -> Result<Vec<Trend>> {
    let runs = sqlx::query!(
        r#"SELECT r.id, repeat, tools, sha AS "sha!: Sha", outcome, headline,
                  (SELECT subject FROM commits WHERE (project_id, sha) = (r.project_id, r.sha)) AS "subject!",
                  (budget -> 'limits' ->> $2)::float8 AS budget, budget ->> 'description' AS budget_description
           FROM runs r JOIN verdicts ON run_id = r.id WHERE r.id = ANY ($1)"#,
        &trends.iter().flat_map(|trend| &trend.points).map(|point| point.run_id).collect_vec() as _,
        metric as _,
    );
    let mut runs: HashMap<_, _> = runs.fetch_all(db).await?.into_iter().map(|run| (run.id, run)).collect();
    let trends = trends.into_iter().map(|BareTrend { trend, points, series, .. }| {
        let points = points.into_iter().filter_map(|Point { position, series_id, run_id, value }| {
            let (run, series) = (runs.remove(&run_id)?, &series[&series_id]);
            Some(from_row!(run => TrendPoint {
                tools, repeat, sha, subject, budget, budget_description, outcome, headline;
                series_id,
                epoch: series.epoch,
                workload: series.workload.clone(),
                profile: series.profile,
                run_id,
                position,
                value,
            }))
        });
        Trend { points: points.collect(), ..trend }
    });
    Ok(trends.collect())
}

/// The metrics that the project's runs have measured.
pub async fn metrics(db: &PgPool, project_id: ProjectId) -> Result<Vec<Metric>> {
    let names = sqlx::query_scalar!("SELECT DISTINCT metric FROM series WHERE project_id = $1", project_id.0);
    let mut metrics: Vec<Metric> =
        names.fetch_all(db).await?.iter().filter_map(|name| name.parse().ok()).collect();
    metrics.sort();
    Ok(metrics)
}

/// The scenarios, presets and hosts that the project's series have.
pub async fn choices(db: &PgPool, project_id: ProjectId) -> Result<[Vec<String>; 3]> {
    let row = sqlx::query!(
        "SELECT array_agg(DISTINCT scenario) AS scenarios, array_agg(DISTINCT preset) AS presets, array_agg(DISTINCT h.name) AS hosts
         FROM series s JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id WHERE project_id = $1",
        project_id.0
    );
    let row = row.fetch_one(db).await?;
    Ok([row.scenarios, row.presets, row.hosts].map(Option::unwrap_or_default))
}

pub struct RecentValue {
    pub run_id: RunId,
    pub series_id: SeriesId,
    pub preset: String,
    pub metric: Metric,
    pub value: f64,
}

/// From the runs of the default branch's latest `commits` measured commits.
pub async fn recent(db: &PgPool, project_id: ProjectId, commits: i64) -> Result<Vec<RecentValue>> {
    let series = sqlx::query!(
        r#"SELECT id, preset, metric AS "metric: Metric" FROM series WHERE project_id = $1"#,
        project_id.0
    );
    let series: HashMap<SeriesId, _> =
        series.fetch_all(db).await?.into_iter().map(|row| (row.id, row)).collect();
    let ids = series.keys().copied().collect_vec();
    let window = Window::of_series(db, &ids, i32::MAX, commits as usize, Vec::new()).await?;
    let values = window.points(db, &window.blocks.iter().collect_vec()).await?.into_iter().map(
        |Point { run_id, series_id, value, .. }| {
            let series = &series[&series_id];
            RecentValue { run_id, series_id, preset: series.preset.clone(), metric: series.metric, value }
        },
    );
    Ok(values.collect())
}
