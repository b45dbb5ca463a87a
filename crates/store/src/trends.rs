//! Series, read across commits.

use pacegate_api::Trend;
use pacegate_core::metric::Metric;
use pacegate_core::text::printable;
use sqlx::types::Json;

use crate::{PgPool, Result, unwrapped};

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

pub struct Branch {
    /// The last position that it shares with the default branch, or -1.
    pub fork: i32,
    /// Its own commits, oldest first.
    pub shas: Vec<String>,
}

pub async fn read(db: &PgPool, project_id: i64, reach: &Reach<'_>) -> Result<Vec<Trend>> {
    let trends = sqlx::query_scalar!(
        r#"WITH wanted AS (
               SELECT s.* FROM series s JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id
               WHERE s.project_id = $1 AND s.metric = $2 AND coalesce(s.scenario = $6, true) AND coalesce(s.preset = $7, true) AND coalesce(h.name = $8, true)
           ), line AS (
               SELECT sha, subject, position FROM commits WHERE project_id = $1 AND position <= $9
               UNION ALL SELECT sha, subject, $9 + place::int FROM unnest($10::text[]) WITH ORDINALITY own (sha, place)
               JOIN commits USING (sha) WHERE project_id = $1
           ), shown AS (
               SELECT * FROM line c WHERE position < $3 AND EXISTS (
                   SELECT FROM runs r JOIN points p ON p.run_id = r.id
                   WHERE (r.project_id, r.sha) = ($1, c.sha) AND p.series_id IN (SELECT id FROM wanted)
               )
               ORDER BY position DESC LIMIT $4
           )
           SELECT jsonb_build_object(
               'scenario', s.scenario, 'preset', s.preset, 'host', h.name, 'metric', $2::text,
               'points', jsonb_agg(jsonb_build_object(
                   'series_id', s.id, 'workload', s.workload, 'epoch', e.number, 'profile', e.profile, 'tools', r.tools, 'run_id', r.id, 'repeat', r.repeat,
                   'sha', c.sha, 'subject', c.subject, 'position', c.position, 'value', p.value, 'outcome', v.outcome,
                   'headline', v.headline, 'budget', v.budget -> 'limits' -> $2, 'budget_description', v.budget -> 'description'
               ) ORDER BY c.position, s.id, r.id),
               'stretches', ARRAY(
                   SELECT stretch FROM histories, jsonb_array_elements(stretches) stretch
                   WHERE series_id = ANY (array_agg(s.id)) AND (stretch -> 'first')::int <= least($9, max(c.position))
                     AND (stretch -> 'last')::int >= min(c.position)
               ),
               'is_muted', bool_or(s.id IN (SELECT id FROM muted_series)),
               'epochs', ARRAY(
                   SELECT jsonb_build_object('number', later.number, 'changes', later.changes) FROM epochs later
                   WHERE later.host_id = h.id AND later.number > min(e.number) AND ($5 OR later.number <= max(e.number))
                   ORDER BY later.number
               )
           ) AS "trend!: Json<Trend>"
           FROM shown c JOIN runs r ON r.project_id = $1 AND r.sha = c.sha JOIN points p ON p.run_id = r.id
           JOIN wanted s ON s.id = p.series_id JOIN epochs e ON e.id = s.epoch_id
           JOIN hosts h ON h.id = e.host_id JOIN latest_verdicts v ON v.run_id = r.id
           GROUP BY s.scenario, s.preset, h.id ORDER BY s.scenario, s.preset, h.name"#,
        project_id,
        reach.metric.to_string(),
        reach.before.unwrap_or(i32::MAX),
        i64::from(reach.commits),
        reach.before.is_none(),
        reach.scenario.map(printable),
        reach.preset.map(printable),
        reach.host.map(printable),
        reach.branch.as_ref().map_or(i32::MAX, |branch| branch.fork),
        reach.branch.as_ref().map_or(&[][..], |branch| &branch.shas),
    );
    Ok(unwrapped(trends.fetch_all(db).await?))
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
        r#"SELECT p.run_id, p.series_id, s.preset, to_jsonb(s.metric) AS "metric!: Json<Metric>", p.value
           FROM runs r JOIN points p ON p.run_id = r.id JOIN series s ON s.id = p.series_id
           WHERE r.project_id = $1 AND r.sha IN (
               SELECT sha FROM commits c WHERE project_id = $1 AND position IS NOT NULL
                 AND EXISTS (SELECT FROM runs JOIN points ON run_id = runs.id WHERE (project_id, sha) = ($1, c.sha))
               ORDER BY position DESC LIMIT $2
           )"#,
        project_id,
        commits
    );
    Ok(values.fetch_all(db).await?)
}
