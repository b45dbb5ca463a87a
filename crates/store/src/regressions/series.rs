//! The series that must be searched for changes, and what was found in them.

use pacegate_analysis::changes::Reading;
use pacegate_api::{JobId, ProjectId, SeriesId, Stretch};
use pacegate_frames::metric::{Definition, Metric};
use pacegate_hardware::fingerprint::Fingerprint;
use sqlx::types::Json;

use crate::{PgConnection, PgPool, Result, Topic, execute, from_row, jsonb, wake};

/// Changes further back stay as they were last found.
pub const MAX_COMMITS: i64 = 10_000;
const SERIES_AT_ONCE: i64 = 200;

pub struct Series {
    pub id: SeriesId,
    pub project_id: ProjectId,
    pub metric: Metric,
    pub definition: Definition,
    /// Its changes make no regressions: someone muted it, or the default branch does not define its metric so.
    pub is_muted: bool,
}

/// One commit of the default branch.
pub struct Point {
    pub sha: String,
    pub position: i32,
    /// The median of its runs.
    pub value: f64,
    pub low: f64,
    pub high: f64,
    pub runs: i64,
    pub tools: Json<Fingerprint>,
}

impl Point {
    pub fn reading(&self) -> Reading {
        Reading { median: self.value, low: self.low, high: self.high, runs: self.runs as usize }
    }
}

/// The metrics that one scenario and preset have in one epoch.
pub struct Family {
    pub scenario: String,
    pub preset: String,
    pub size: i64,
}

/// When it ends, so that all of a commit's repeats come at once. It may show the fix of an earlier epoch's regression.
pub(crate) async fn note_job(db: &mut PgConnection, job_id: JobId) -> Result<()> {
    execute!(
        &mut *db,
        "WITH own AS (
             SELECT DISTINCT series_id FROM runs r JOIN points p ON p.run_id = r.id
             WHERE r.job_id = $1 AND NOT EXISTS (SELECT FROM unfinished_series WHERE id = series_id)
         )
         INSERT INTO stale_series (series_id) SELECT series_id FROM own
         UNION SELECT m.series_id FROM own JOIN later_series l ON later_id = own.series_id
         JOIN moved_series m ON m.series_id = l.series_id AND recovered_sha IS NULL AND NOT is_gone
         JOIN regressions g ON g.id = m.regression_id AND g.state IN ('new', 'acknowledged')",
        job_id.0
    )?;
    wake(db, Topic::Regressions).await
}

/// These commits have a new place, or without `shas`, all may have.
pub(crate) async fn note_commits(
    db: &mut PgConnection,
    project_id: ProjectId,
    shas: Option<&[String]>,
) -> Result<()> {
    let added = sqlx::query!(
        "INSERT INTO stale_series (series_id) SELECT id FROM (
             SELECT id FROM series WHERE project_id = $1 AND $2::text[] IS NULL
             UNION SELECT series_id FROM runs r JOIN points p ON p.run_id = r.id WHERE r.project_id = $1 AND r.sha = ANY ($2)
         ) moved WHERE NOT EXISTS (SELECT FROM unfinished_series WHERE id = moved.id)",
        project_id.0,
        shas
    );
    match added.execute(&mut *db).await?.rows_affected() {
        0 => Ok(()),
        _ => wake(db, Topic::Regressions).await,
    }
}

/// These have changed in another way. Here and above, a series whose past is still being computed waits for that.
pub(crate) async fn note(db: &mut PgConnection, ids: &[SeriesId]) -> Result<()> {
    let added = sqlx::query!(
        "INSERT INTO stale_series (series_id)
         SELECT changed FROM unnest($1::bigint[]) changed WHERE NOT EXISTS (SELECT FROM unfinished_series WHERE id = changed)",
        ids as _
    );
    match added.execute(&mut *db).await?.rows_affected() {
        0 => Ok(()),
        _ => wake(db, Topic::Regressions).await,
    }
}

pub async fn are_current(db: &PgPool) -> Result<bool> {
    Ok(sqlx::query_scalar!(r#"SELECT NOT EXISTS (SELECT FROM stale_series) AS "current!""#)
        .fetch_one(db)
        .await?)
}

/// Some stale series of one project. No other server gets any until the transaction ends.
pub async fn claim(db: &mut PgConnection) -> Result<Vec<Series>> {
    execute!(&mut *db, "SELECT FROM pg_advisory_xact_lock(hashtext('histories'), 0)")?;
    let series = sqlx::query!(
        r#"WITH chosen AS (
               SELECT DISTINCT s.id FROM stale_series JOIN series s ON s.id = series_id WHERE s.project_id = (
                   SELECT project_id FROM stale_series oldest JOIN series ON series.id = series_id ORDER BY oldest.id LIMIT 1
               ) ORDER BY s.id LIMIT $1
           ), taken AS (DELETE FROM stale_series WHERE series_id IN (SELECT id FROM chosen))
           SELECT id, project_id, metric AS "metric!: Metric", definition,
                  id IN (SELECT id FROM muted_series) OR EXISTS (SELECT FROM retired_series WHERE id = s.id) AS "is_muted!"
           FROM series s WHERE id IN (SELECT id FROM chosen)"#,
        SERIES_AT_ONCE
    );
    let series = series.map(|row| {
        from_row!(row => Series {
            id, project_id, metric, is_muted;
            definition: row.metric.defined_by(row.definition.as_deref()),
        })
    });
    Ok(series.fetch_all(db).await?)
}

/// Oldest first. Runs that were made for a pull request are left out.
pub async fn points(db: &mut PgConnection, series_id: SeriesId) -> Result<Vec<Point>> {
    let points = sqlx::query_as!(
        Point,
        r#"SELECT c.sha AS "sha: String", c.position AS "position!", percentile_cont(0.5) WITHIN GROUP (ORDER BY p.value) AS "value!",
                  min(p.value) AS "low!", max(p.value) AS "high!", count(*) AS "runs!",
                  (array_agg(r.tools ORDER BY r.id DESC))[1] AS "tools!: Json<Fingerprint>"
           FROM points p JOIN runs r ON r.id = p.run_id JOIN commits c ON (c.project_id, c.sha) = (r.project_id, r.sha)
           WHERE p.series_id = $1 AND r.purpose = 'measure' AND c.position IS NOT NULL
           GROUP BY c.sha, c.position ORDER BY c.position DESC LIMIT $2"#,
        series_id.0,
        MAX_COMMITS
    );
    Ok(points.fetch_all(db).await?.into_iter().rev().collect())
}

/// Those that continue it in its host's later epochs, oldest first.
pub async fn later_series(db: &mut PgConnection, series_id: SeriesId) -> Result<Vec<SeriesId>> {
    let ids = sqlx::query_scalar!(
        r#"SELECT later_id AS "id!" FROM later_series WHERE series_id = $1 ORDER BY later_epoch"#,
        series_id.0
    );
    Ok(ids.fetch_all(db).await?)
}

/// How long the latest run of the series' newest commit was measured for, or this section of it.
pub async fn run_seconds(
    db: &mut PgConnection,
    series_id: SeriesId,
    section: Option<&str>,
) -> Result<Option<f64>> {
    let seconds = sqlx::query_scalar!(
        "SELECT coalesce((
             SELECT (own ->> 'to_seconds')::float8 - (own ->> 'from_seconds')::float8
             FROM jsonb_array_elements(verdict -> 'sections') own WHERE own ->> 'name' = $2
         ), (verdict #>> '{summary,elapsed_seconds}')::float8) FROM verdicts WHERE run_id = (
             SELECT run_id FROM points WHERE series_id = $1 AND position IS NOT NULL ORDER BY position DESC, run_id DESC LIMIT 1
         )",
        series_id.0,
        section
    );
    Ok(seconds.fetch_optional(db).await?.flatten())
}

pub async fn family(db: &mut PgConnection, series_id: SeriesId) -> Result<Family> {
    let family = sqlx::query_as!(
        Family,
        r#"SELECT scenario, preset, count(DISTINCT other.metric) AS "size!"
           FROM series own JOIN series other USING (project_id, scenario, preset, epoch_id) WHERE own.id = $1 GROUP BY 1, 2"#,
        series_id.0
    );
    Ok(family.fetch_one(db).await?)
}

pub async fn save(db: &mut PgConnection, series_id: SeriesId, stretches: &[Stretch]) -> Result<()> {
    execute!(
        db,
        "INSERT INTO histories (series_id, stretches) VALUES ($1, $2) ON CONFLICT (series_id) DO UPDATE SET stretches = $2",
        series_id.0,
        jsonb(&stretches)
    )
}
