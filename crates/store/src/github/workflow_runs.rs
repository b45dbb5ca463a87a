//! Dispatched workflow runs, and the dispatch that each is paired with.

use chrono::{DateTime, Utc};
use pacegate_api::{DeliveryId, ProjectId};
use pacegate_frames::text::printable;
use pacegate_plan::git::Sha;

use crate::{PgConnection, Result, execute};

#[derive(Debug)]
pub struct StoredRun {
    pub id: i64,
    pub attempt: i32,
    pub cancelled: bool,
    pub workflow: String,
    pub branch: String,
    pub sha: Sha,
    pub actor: String,
    pub title: String,
    pub created_at: DateTime<Utc>,
    pub dispatch_id: Option<DeliveryId>,
}

/// Returns the run as it now stands, and whether this is the first news of a re-run. News of an earlier
/// attempt changes nothing.
pub async fn save(
    db: &mut PgConnection,
    project_id: ProjectId,
    run: &StoredRun,
) -> Result<(StoredRun, bool)> {
    let known = sqlx::query_scalar!(
        "SELECT attempt FROM workflow_runs WHERE project_id = $1 AND id = $2",
        project_id.0,
        run.id
    );
    let is_rerun = known.fetch_optional(&mut *db).await?.is_some_and(|attempt| attempt < run.attempt);
    let saved = sqlx::query_as!(
        StoredRun,
        "INSERT INTO workflow_runs AS w (project_id, id, attempt, cancelled, workflow, branch, sha, actor, title, created_at, dispatch_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
         ON CONFLICT (project_id, id) DO UPDATE SET attempt = greatest(w.attempt, $3), title = $9,
             cancelled = w.cancelled AND w.attempt >= $3 OR $4 AND $3 >= w.attempt
         RETURNING id, attempt, cancelled, workflow, branch, sha, actor, title, created_at, dispatch_id",
        project_id.0,
        run.id,
        run.attempt,
        run.cancelled,
        printable(&run.workflow),
        printable(&run.branch),
        run.sha.as_str(),
        printable(&run.actor),
        printable(&run.title),
        run.created_at,
        run.dispatch_id as _,
    );
    Ok((saved.fetch_one(db).await?, is_rerun))
}

/// For a run from GitHub's list, which must not take the news of a re-run away from its event.
pub async fn note_listed(db: &mut PgConnection, project_id: ProjectId, run: &StoredRun) -> Result<()> {
    let known = sqlx::query!(
        "UPDATE workflow_runs SET title = $3 WHERE project_id = $1 AND id = $2 RETURNING id",
        project_id.0,
        run.id,
        printable(&run.title)
    );
    if known.fetch_optional(&mut *db).await?.is_none() {
        save(db, project_id, run).await?;
    }
    Ok(())
}

/// Oldest first.
pub async fn unpaired(
    db: &mut PgConnection,
    project_id: ProjectId,
    since: DateTime<Utc>,
) -> Result<Vec<StoredRun>> {
    let runs = sqlx::query_as!(
        StoredRun,
        "SELECT id, attempt, cancelled, workflow, branch, sha, actor, title, created_at, dispatch_id
         FROM workflow_runs WHERE project_id = $1 AND dispatch_id IS NULL AND created_at >= $2 ORDER BY created_at, id",
        project_id.0,
        since
    );
    Ok(runs.fetch_all(db).await?)
}

pub async fn of_dispatch(db: &mut PgConnection, dispatch_id: DeliveryId) -> Result<Option<StoredRun>> {
    let run = sqlx::query_as!(
        StoredRun,
        "SELECT id, attempt, cancelled, workflow, branch, sha, actor, title, created_at, dispatch_id
         FROM workflow_runs WHERE dispatch_id = $1",
        dispatch_id.0
    );
    Ok(run.fetch_optional(db).await?)
}

pub async fn pair(
    db: &mut PgConnection,
    project_id: ProjectId,
    run_id: i64,
    dispatch_id: DeliveryId,
) -> Result<()> {
    execute!(
        db,
        "UPDATE workflow_runs SET dispatch_id = $3 WHERE project_id = $1 AND id = $2",
        project_id.0,
        run_id,
        dispatch_id.0
    )
}
