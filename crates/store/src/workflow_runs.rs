//! Dispatched workflow runs, and the dispatch that each is paired with.

use chrono::{DateTime, Utc};
use pacegate_frames::text::printable;
use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use crate::{PgConnection, Result, jsonb, unwrapped};

#[derive(Debug, Serialize, Deserialize)]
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
    pub dispatch_id: Option<i64>,
}

/// Returns the run as it now stands, and whether this is the first news of a re-run. News of an earlier
/// attempt changes nothing.
pub async fn save(db: &mut PgConnection, project_id: i64, run: &StoredRun) -> Result<(StoredRun, bool)> {
    let saved = sqlx::query!(
        r#"INSERT INTO workflow_runs AS w
           SELECT * FROM jsonb_populate_record(NULL::workflow_runs, $2::jsonb || jsonb_build_object('project_id', $1::bigint))
           ON CONFLICT (project_id, id) DO UPDATE SET attempt = greatest(w.attempt, excluded.attempt), title = excluded.title,
               cancelled = w.cancelled AND w.attempt >= excluded.attempt OR excluded.cancelled AND excluded.attempt >= w.attempt
           RETURNING to_jsonb(w) AS "run!: Json<StoredRun>",
               w.attempt > (SELECT attempt FROM workflow_runs WHERE project_id = $1 AND id = w.id) AS is_rerun"#,
        project_id,
        jsonb(run),
    );
    let saved = saved.fetch_one(db).await?;
    Ok((saved.run.0, saved.is_rerun == Some(true)))
}

/// For a run from GitHub's list, which must not take the news of a re-run away from its event.
pub async fn note_listed(db: &mut PgConnection, project_id: i64, run: &StoredRun) -> Result<()> {
    let known = sqlx::query!(
        "UPDATE workflow_runs SET title = $3 WHERE project_id = $1 AND id = $2 RETURNING id",
        project_id,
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
    project_id: i64,
    since: DateTime<Utc>,
) -> Result<Vec<StoredRun>> {
    let runs = sqlx::query_scalar!(
        r#"SELECT to_jsonb(w) AS "run!: Json<StoredRun>" FROM workflow_runs w
           WHERE project_id = $1 AND dispatch_id IS NULL AND created_at >= $2 ORDER BY created_at, id"#,
        project_id,
        since
    );
    Ok(unwrapped(runs.fetch_all(db).await?))
}

pub async fn of_dispatch(db: &mut PgConnection, dispatch_id: i64) -> Result<Option<StoredRun>> {
    let run = sqlx::query_scalar!(
        r#"SELECT to_jsonb(w) AS "run!: Json<StoredRun>" FROM workflow_runs w WHERE dispatch_id = $1"#,
        dispatch_id
    );
    Ok(run.fetch_optional(db).await?.map(|run| run.0))
}

pub async fn pair(db: &mut PgConnection, project_id: i64, run_id: i64, dispatch_id: i64) -> Result<()> {
    sqlx::query!(
        "UPDATE workflow_runs SET dispatch_id = $3 WHERE project_id = $1 AND id = $2",
        project_id,
        run_id,
        dispatch_id
    )
    .execute(db)
    .await?;
    Ok(())
}
