//! Series, read across commits.

mod extent;
mod outlines;

use std::collections::HashMap;

pub use outlines::{Dot, Outline, outline};
use pacegate_api::{Trend, TrendPoint};
use pacegate_frames::metric::Metric;
use pacegate_frames::outcome::RunOutcome;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_plan::git::Sha;
use sqlx::types::Json;

use crate::{PgPool, Result};

/// Which part of a project's history to read.
pub struct Reach<'a> {
    pub metric: Metric,
    /// Only commits before this position.
    pub before: Option<i32>,
    /// The newest so many measured ones.
    pub commits: u32,
    pub scenario: Option<&'a str>,
    pub preset: Option<&'a str>,
    pub host: Option<&'a str>,
    /// Instead of the default branch.
    pub branch: Option<Branch>,
}

impl Reach<'_> {
    /// The last position that is the default branch's.
    fn last_shared(&self) -> i32 {
        self.branch.as_ref().map_or(i32::MAX, |branch| branch.fork)
    }
}

pub struct Branch {
    /// The last position that it shares with the default branch, or -1.
    pub fork: i32,
    /// Its own commits, oldest first.
    pub shas: Vec<String>,
}

/// With every run, for up to `MAX_COMMITS_IN_FULL` commits.
pub async fn read(db: &PgPool, project_id: i64, reach: &Reach<'_>) -> Result<Vec<Trend>> {
    fill_in(db, outline(db, project_id, reach).await?).await
}

/// Makes a point of each dot. This costs far more for each run than the outline did.
pub async fn fill_in(db: &PgPool, outlines: Vec<Outline>) -> Result<Vec<Trend>> {
    let Some(metric) = outlines.first().map(|outline| outline.trend.metric) else { return Ok(Vec::new()) };
    let run_ids: Vec<i64> = outlines.iter().flat_map(|outline| &outline.dots).map(|dot| dot.run_id).collect();
    let runs = sqlx::query!(
        r#"SELECT r.id, r.repeat, r.tools AS "tools: Json<Fingerprint>", to_json(c.sha) AS "sha!: Json<Sha>", c.subject,
                  to_json(v.outcome) AS "outcome!: Json<RunOutcome>", v.headline,
                  (v.budget -> 'limits' ->> $2)::float8 AS budget, v.budget ->> 'description' AS budget_description
           FROM runs r, LATERAL (SELECT sha, subject FROM commits WHERE (project_id, sha) = (r.project_id, r.sha) LIMIT 1) c,
           LATERAL (SELECT outcome, headline, budget FROM verdicts WHERE run_id = r.id ORDER BY id DESC LIMIT 1) v
           WHERE r.id = ANY ($1)"#,
        &run_ids,
        metric.to_string(),
    );
    let mut runs: HashMap<_, _> = runs.fetch_all(db).await?.into_iter().map(|run| (run.id, run)).collect();
    let trends = outlines.into_iter().map(|Outline { trend, dots, series, .. }| {
        let points = dots.into_iter().filter_map(|Dot { position, series_id, run_id, value }| {
            let (run, series) = (runs.remove(&run_id)?, &series[&series_id]);
            Some(TrendPoint {
                series_id,
                epoch: series.epoch,
                workload: series.workload.clone(),
                profile: series.profile,
                tools: run.tools.0,
                run_id,
                repeat: run.repeat as u32,
                sha: run.sha.0,
                subject: run.subject,
                position,
                value,
                budget: run.budget,
                budget_description: run.budget_description,
                outcome: run.outcome.0,
                headline: run.headline,
            })
        });
        Trend { points: points.collect(), ..trend }
    });
    Ok(trends.collect())
}

/// The metrics that the project's runs have measured.
pub async fn metrics(db: &PgPool, project_id: i64) -> Result<Vec<Metric>> {
    let names = sqlx::query_scalar!("SELECT DISTINCT metric FROM series WHERE project_id = $1", project_id);
    let mut metrics: Vec<Metric> =
        names.fetch_all(db).await?.iter().filter_map(|name| name.parse().ok()).collect();
    metrics.sort();
    Ok(metrics)
}

/// The scenarios, presets and hosts that the project's series have.
pub async fn choices(db: &PgPool, project_id: i64) -> Result<[Vec<String>; 3]> {
    let row = sqlx::query!(
        "SELECT array_agg(DISTINCT scenario) AS scenarios, array_agg(DISTINCT preset) AS presets, array_agg(DISTINCT h.name) AS hosts
         FROM series s JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id WHERE project_id = $1",
        project_id
    );
    let row = row.fetch_one(db).await?;
    Ok([row.scenarios, row.presets, row.hosts].map(Option::unwrap_or_default))
}

pub struct RecentValue {
    pub run_id: i64,
    pub series_id: i64,
    pub preset: String,
    pub metric: Json<Metric>,
    pub value: f64,
}

/// From the runs of the default branch's latest `commits` measured commits.
pub async fn recent(db: &PgPool, project_id: i64, commits: i64) -> Result<Vec<RecentValue>> {
    let values = sqlx::query_as!(
        RecentValue,
        r#"WITH latest AS (
               SELECT DISTINCT position FROM series s, LATERAL (
                   SELECT DISTINCT position FROM points WHERE series_id = s.id AND position IS NOT NULL ORDER BY position DESC LIMIT $2
               ) own WHERE s.project_id = $1 ORDER BY position DESC LIMIT $2
           )
           SELECT p.run_id, s.id AS series_id, s.preset, to_jsonb(s.metric) AS "metric!: Json<Metric>", p.value
           FROM series s, LATERAL (
               SELECT run_id, value FROM points WHERE series_id = s.id AND position >= (SELECT min(position) FROM latest) OFFSET 0
           ) p WHERE s.project_id = $1"#,
        project_id,
        commits
    );
    Ok(values.fetch_all(db).await?)
}
