//! The stored runs whose captures must be read again, because the default branch defines a metric that they lack.
//!
//! Each row of `catch_ups` is a range of runs that shrinks from its newest end. No transaction is open while a capture
//! is read, and doing a run twice changes nothing, so a restart or a second server needs no special handling.

use std::time::Duration;

use pacegate_api::{ProjectId, Run, RunId};
use pacegate_frames::gate::Verdict;
use pacegate_frames::metric::Metric;

use super::points::{self, Points};
use crate::projects::{commits, definitions};
use crate::regressions::series;
use crate::{PgConnection, PgPool, Result, Topic, execute, from_now, wake};

/// After so long without progress, another server takes over.
const CLAIM_SECONDS: f64 = 15.0;
/// One step looks for a capture among the runs of so many ids.
const IDS_AT_ONCE: i64 = 2000;

pub struct CatchUp {
    id: i64,
    pub project_id: ProjectId,
    oldest_run_id: RunId,
    newest_run_id: RunId,
}

/// Begins again with the project's newest run. What was under way is part of that.
pub(crate) async fn add_for_metrics(
    db: &mut PgConnection,
    project_id: ProjectId,
    metrics: &[Metric],
) -> Result<()> {
    execute!(
        &mut *db,
        "WITH earlier AS (DELETE FROM catch_ups WHERE project_id = $1 RETURNING metrics)
         INSERT INTO catch_ups (project_id, oldest_run_id, newest_run_id, metrics)
         SELECT $1, 0, (SELECT coalesce(max(id), 0) FROM runs), ARRAY(SELECT unnest($2::text[]) UNION SELECT unnest(metrics) FROM earlier)
         WHERE EXISTS (SELECT FROM series WHERE project_id = $1)",
        project_id.0,
        metrics as _,
    )?;
    wake(db, Topic::CatchUps).await
}

/// For a run whose job was planned under earlier definitions.
pub(super) async fn add_for_run(db: &mut PgConnection, project_id: ProjectId, run_id: RunId) -> Result<()> {
    execute!(
        &mut *db,
        "INSERT INTO catch_ups (project_id, oldest_run_id, newest_run_id, metrics) VALUES ($1, $2, $2, '{}')",
        project_id.0,
        run_id.0,
    )?;
    wake(db, Topic::CatchUps).await
}

/// The project's metrics whose past is still being computed.
pub async fn unfinished(db: &PgPool, project_id: ProjectId) -> Result<Vec<Metric>> {
    let metrics = sqlx::query_scalar!(
        r#"SELECT unnest(metrics) AS "metric!: Metric" FROM catch_ups WHERE project_id = $1 AND metrics <> '{}'"#,
        project_id.0
    );
    Ok(metrics.fetch_all(db).await?)
}

pub async fn next_due(db: &PgPool) -> Result<Option<Duration>> {
    let seconds =
        sqlx::query_scalar!("SELECT extract(epoch FROM min(due_at) - now())::float8 FROM catch_ups");
    Ok(from_now(seconds.fetch_one(db).await?))
}

/// The one that has waited longest, so that projects take turns.
pub async fn claim(db: &PgPool) -> Result<Option<CatchUp>> {
    let claimed = sqlx::query_as!(
        CatchUp,
        "UPDATE catch_ups SET due_at = now() + make_interval(secs => $1)
         WHERE id = (SELECT id FROM catch_ups WHERE due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
         RETURNING id, project_id, oldest_run_id, newest_run_id",
        CLAIM_SECONDS
    );
    Ok(claimed.fetch_optional(db).await?)
}

/// Its newest run that feeds series and still has its capture. If none is near, this passes over some runs instead.
pub async fn next_run(db: &PgPool, catch_up: &CatchUp) -> Result<Option<RunId>> {
    let oldest = RunId(catch_up.oldest_run_id.0.max(catch_up.newest_run_id.0 - IDS_AT_ONCE));
    let found = sqlx::query_scalar!(
        "SELECT id FROM runs r WHERE id BETWEEN $2 AND $3 AND project_id = $1 AND (
             SELECT true FROM points WHERE run_id = r.id LIMIT 1
         ) AND (
             SELECT true FROM artifacts a WHERE a.lease_id = r.lease_id AND a.path = r.record ->> 'capture'
         ) ORDER BY id DESC LIMIT 1",
        catch_up.project_id.0,
        oldest.0,
        catch_up.newest_run_id.0,
    );
    let found = found.fetch_optional(db).await?;
    if found.is_none() {
        pass_over(db, catch_up, oldest).await?;
    }
    Ok(found)
}

/// Gives a run the points that it lacks, from a verdict that was made afresh and is not stored.
pub async fn save(db: &PgPool, catch_up: &CatchUp, run: &Run, afresh: &Verdict) -> Result<()> {
    let mut tx = db.begin().await?;
    commits::hold_places(&mut tx, run.job_id).await?;
    let still_stored = sqlx::query!("SELECT FROM runs WHERE id = $1 FOR KEY SHARE", run.id.0);
    if still_stored.execute(&mut *tx).await?.rows_affected() > 0 {
        let in_force = definitions::in_force(&mut *tx, catch_up.project_id).await?;
        let points = Points { run_id: run.id, record: &run.record, verdict: afresh, is_computed: true };
        let gained = points::add(&mut tx, points, &in_force).await?;
        series::note(&mut tx, &gained).await?;
    }
    move_below(&mut tx, catch_up, run.id).await?;
    Ok(tx.commit().await?)
}

/// Goes on with the runs before this one.
pub async fn pass_over(db: &PgPool, catch_up: &CatchUp, run_id: RunId) -> Result<()> {
    let mut tx = db.begin().await?;
    move_below(&mut tx, catch_up, run_id).await?;
    Ok(tx.commit().await?)
}

/// At its end, the series that waited for it are searched for changes.
async fn move_below(db: &mut PgConnection, catch_up: &CatchUp, run_id: RunId) -> Result<()> {
    if run_id > catch_up.oldest_run_id {
        return execute!(
            db,
            "UPDATE catch_ups SET newest_run_id = least(newest_run_id, $2), due_at = now() WHERE id = $1",
            catch_up.id,
            run_id.0 - 1,
        );
    }
    let filled = sqlx::query_scalar!(
        "WITH ended AS (DELETE FROM catch_ups WHERE id = $1 RETURNING project_id, metrics)
         SELECT s.id FROM ended JOIN series s USING (project_id) WHERE whole_metric(metric) = ANY (metrics)",
        catch_up.id
    );
    let filled = filled.fetch_all(&mut *db).await?;
    series::note(db, &filled).await
}
