//! Series, read across commits.

use pacegate_api::Trend;
use pacegate_core::metric::Metric;
use sqlx::types::Json;

use crate::{PgPool, Result, unwrapped};

/// The newest `commits` measured commits of the default branch that lie before position `before`.
pub async fn read(
    db: &PgPool,
    project_id: i64,
    metric: Metric,
    before: Option<i32>,
    commits: u32,
) -> Result<Vec<Trend>> {
    let trends = sqlx::query_scalar!(
        r#"WITH shown AS (
               SELECT sha, subject, position FROM commits c
               WHERE project_id = $1 AND position < $3 AND EXISTS (
                   SELECT FROM runs r JOIN points p ON p.run_id = r.id WHERE (r.project_id, r.sha) = (c.project_id, c.sha)
               )
               ORDER BY position DESC LIMIT $4
           )
           SELECT jsonb_build_object(
               'scenario', s.scenario, 'preset', s.preset, 'host', h.name, 'metric', $2::text,
               'points', jsonb_agg(jsonb_build_object(
                   'series_id', s.id, 'epoch', e.number, 'profile', e.profile, 'tools', r.tools, 'run_id', r.id, 'repeat', r.repeat,
                   'sha', c.sha, 'subject', c.subject, 'position', c.position, 'value', p.value, 'outcome', v.outcome,
                   'headline', v.headline, 'budget', v.budget -> 'limits' -> $2, 'budget_description', v.budget -> 'description'
               ) ORDER BY c.position, s.id, r.id),
               'epochs', ARRAY(
                   SELECT jsonb_build_object('number', later.number, 'changes', later.changes) FROM epochs later
                   WHERE later.host_id = h.id AND later.number > min(e.number) AND ($5 OR later.number <= max(e.number))
                   ORDER BY later.number
               )
           ) AS "trend!: Json<Trend>"
           FROM shown c JOIN runs r ON r.project_id = $1 AND r.sha = c.sha JOIN points p ON p.run_id = r.id
           JOIN series s ON s.id = p.series_id AND s.metric = $2 JOIN epochs e ON e.id = s.epoch_id
           JOIN hosts h ON h.id = e.host_id JOIN latest_verdicts v ON v.run_id = r.id
           GROUP BY s.scenario, s.preset, h.id ORDER BY s.scenario, s.preset, h.name"#,
        project_id,
        metric.to_string(),
        before.unwrap_or(i32::MAX),
        i64::from(commits),
        before.is_none(),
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
