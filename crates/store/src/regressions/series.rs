//! The series that must be searched for changes, and what was found in them.

use pacegate_analysis::changes::Reading;
use pacegate_api::{BranchId, JobId, ProjectId, SeriesId, Stretch};
use pacegate_frames::metric::{Definition, Metric, Source};
use pacegate_hardware::fingerprint::Fingerprint;
use sqlx::types::Json;

use crate::{PgConnection, PgPool, Result, Topic, execute, from_row, jsonb, wake};

/// Changes further back stay as they were last found.
pub const MAX_COMMITS: i64 = 10_000;
const SERIES_AT_ONCE: i64 = 200;

/// As one branch has it.
pub struct Series {
    pub id: SeriesId,
    pub project_id: ProjectId,
    pub branch: Option<BranchId>,
    pub metric: Metric,
    pub definition: Definition,
    /// Its changes make no regressions: someone muted it, or the branch does not define its metric so.
    pub is_muted: bool,
}

/// One commit of the branch's line.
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
         ), fed AS (
             SELECT branch_id FROM jobs WHERE id = $1 AND branch_id IS NULL
             UNION ALL SELECT b.id FROM jobs j JOIN commits c USING (project_id, sha) JOIN branches b USING (project_id)
             WHERE j.id = $1 AND b.is_tracked AND position_on(b.id, c) IS NOT NULL AND (c.position IS NULL OR coalesce(j.branch_id = b.id, true))
         )
         INSERT INTO stale_series (series_id, branch_id) SELECT series_id, branch_id FROM own, fed
         UNION SELECT m.series_id, g.branch_id FROM own JOIN later_series l ON later_id = own.series_id
         JOIN moved_series m ON m.series_id = l.series_id AND recovered_sha IS NULL AND NOT is_gone
         JOIN regressions g ON g.id = m.regression_id AND g.state IN ('new', 'acknowledged')
         JOIN fed ON fed.branch_id IS NOT DISTINCT FROM g.branch_id",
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
        "INSERT INTO stale_series (series_id, branch_id) SELECT id, branch_id FROM (
             SELECT id, NULL::bigint AS branch_id FROM series WHERE project_id = $1 AND $2::text[] IS NULL
             UNION SELECT id, branch_id FROM series JOIN branch_series ON series_id = id WHERE project_id = $1 AND $2::text[] IS NULL
             UNION SELECT series_id, NULL FROM runs r JOIN points p ON p.run_id = r.id WHERE r.project_id = $1 AND r.sha = ANY ($2)
         ) moved WHERE NOT EXISTS (SELECT FROM unfinished_series WHERE id = moved.id)",
        project_id.0,
        shas
    );
    match added.execute(&mut *db).await?.rows_affected() {
        0 => Ok(()),
        _ => wake(db, Topic::Regressions).await,
    }
}

/// A branch's line has new commits from this position on, or without one, is new in any way.
pub(crate) async fn note_branch(db: &mut PgConnection, branch: BranchId, from: Option<i32>) -> Result<()> {
    let added = sqlx::query!(
        "INSERT INTO stale_series (series_id, branch_id) SELECT series_id, $1 FROM (
             SELECT series_id FROM branch_points WHERE branch_id = $1 AND position >= coalesce($2, 0)
             UNION SELECT series_id FROM branch_series WHERE branch_id = $1 AND $2::int IS NULL
         ) moved WHERE NOT EXISTS (SELECT FROM unfinished_series WHERE id = series_id)",
        branch.0,
        from
    );
    match added.execute(&mut *db).await?.rows_affected() {
        0 => Ok(()),
        _ => wake(db, Topic::Regressions).await,
    }
}

/// These have changed in another way. Here and above, a series whose past is still being computed waits for that.
pub(crate) async fn note(db: &mut PgConnection, ids: &[SeriesId]) -> Result<()> {
    let added = sqlx::query!(
        "INSERT INTO stale_series (series_id, branch_id) SELECT series_id, branch_id FROM (
             SELECT unnest($1::bigint[]) AS series_id, NULL::bigint AS branch_id
             UNION ALL SELECT series_id, branch_id FROM branch_series WHERE series_id = ANY ($1)
         ) changed WHERE NOT EXISTS (SELECT FROM unfinished_series WHERE id = series_id)",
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

/// Some stale series of one branch of one project. No other server gets any until the transaction ends.
pub async fn claim(db: &mut PgConnection) -> Result<Vec<Series>> {
    execute!(&mut *db, "SELECT FROM pg_advisory_xact_lock(hashtext('histories'), 0)")?;
    let series = sqlx::query!(
        r#"WITH oldest AS (
               SELECT project_id, branch_id FROM stale_series stale JOIN series ON series.id = series_id ORDER BY stale.id LIMIT 1
           ), chosen AS (
               SELECT DISTINCT s.id FROM stale_series JOIN series s ON s.id = series_id
               WHERE s.project_id = (SELECT project_id FROM oldest) AND branch_id IS NOT DISTINCT FROM (SELECT branch_id FROM oldest)
               ORDER BY s.id LIMIT $1
           ), taken AS (
               DELETE FROM stale_series WHERE series_id IN (SELECT id FROM chosen) AND branch_id IS NOT DISTINCT FROM (SELECT branch_id FROM oldest)
           )
           SELECT id, project_id, (SELECT branch_id FROM oldest) AS "branch: BranchId", metric AS "metric!: Metric", definition,
                  id IN (SELECT id FROM muted_series) OR is_retired_on((SELECT branch_id FROM oldest), id) AS "is_muted!"
           FROM series s WHERE id IN (SELECT id FROM chosen)"#,
        SERIES_AT_ONCE
    );
    let series = series.map(|row| {
        from_row!(row => Series {
            id, project_id, branch, metric, is_muted;
            definition: row.metric.defined_by(row.definition.as_deref()),
        })
    });
    Ok(series.fetch_all(db).await?)
}

/// Of `series`, or of one that continues it, on its branch's line. Oldest first. Runs that were made for a pull request
/// are left out.
///
/// A tracked branch may aim at another frame rate than the history that it shares. Hitches and headroom then mean
/// something else, so of those it keeps only what was judged like its newest run.
pub async fn points(db: &mut PgConnection, series: &Series, series_id: SeriesId) -> Result<Vec<Point>> {
    let depends_on_budget =
        matches!(series.definition.source, Source::HitchRate | Source::LongestCluster | Source::Headroom(_));
    let points = sqlx::query_as!(
        Point,
        r#"WITH own AS (SELECT run_id, value, position FROM branch_points WHERE branch_id = $3 AND series_id = $1),
           terms AS NOT MATERIALIZED (SELECT run_id, ARRAY[budget -> 'hitch_ms', budget -> 'frame_ms'] AS terms FROM verdicts)
           SELECT r.sha AS "sha!: String", p.position AS "position!", percentile_cont(0.5) WITHIN GROUP (ORDER BY p.value) AS "value!",
                  min(p.value) AS "low!", max(p.value) AS "high!", count(*) AS "runs!",
                  (array_agg(r.tools ORDER BY r.id DESC))[1] AS "tools!: Json<Fingerprint>"
           FROM (SELECT run_id, value, position FROM points WHERE series_id = $1 AND position <= fork_of($3) UNION ALL TABLE own) p
           JOIN runs r ON r.id = p.run_id
           WHERE r.purpose = 'measure' AND (NOT $4 OR coalesce((SELECT terms FROM terms WHERE run_id = r.id) = (
               SELECT terms FROM terms WHERE run_id = (SELECT run_id FROM own ORDER BY position DESC, run_id DESC LIMIT 1)
           ), true))
           GROUP BY p.position, r.sha ORDER BY p.position DESC LIMIT $2"#,
        series_id.0,
        MAX_COMMITS,
        series.branch as _,
        series.branch.is_some() && depends_on_budget,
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

/// How long the latest run of the series' newest commit was measured for, or its section of it.
pub async fn run_seconds(db: &mut PgConnection, series: &Series) -> Result<Option<f64>> {
    let section = series.metric.section();
    let seconds = sqlx::query_scalar!(
        "SELECT coalesce((
             SELECT (own ->> 'to_seconds')::float8 - (own ->> 'from_seconds')::float8
             FROM jsonb_array_elements(verdict -> 'sections') own WHERE own ->> 'name' = $2
         ), (verdict #>> '{summary,elapsed_seconds}')::float8) FROM verdicts WHERE run_id = (
             SELECT run_id FROM (
                 (SELECT run_id, position FROM points WHERE series_id = $1 AND position <= fork_of($3) ORDER BY position DESC, run_id DESC LIMIT 1)
                 UNION ALL SELECT run_id, position FROM branch_points WHERE branch_id = $3 AND series_id = $1
             ) line ORDER BY position DESC, run_id DESC LIMIT 1
         )",
        series.id.0,
        section.as_deref(),
        series.branch as _,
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

pub async fn save(db: &mut PgConnection, series: &Series, stretches: &[Stretch]) -> Result<()> {
    execute!(
        db,
        "INSERT INTO histories (series_id, stretches, branch_id) VALUES ($1, $2, $3)
         ON CONFLICT (series_id, coalesce(branch_id, 0)) DO UPDATE SET stretches = $2",
        series.id.0,
        jsonb(&stretches),
        series.branch as _,
    )
}
