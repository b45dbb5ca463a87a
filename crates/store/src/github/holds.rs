//! Why a commit that was asked for has no job.

use pacegate_api::{DeliveryId, ProjectId, WorkflowRun};
use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;

use super::outbox;
use crate::{PgConnection, Result, execute, from_row, jsonb};

/// Stored, so new fields need a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hold {
    pub why: Why,
    /// The target and the part of the matrix whose check it stands in for.
    pub check: Option<(String, Option<String>)>,
    /// The tracked branch under whose gate that check is.
    #[serde(default)]
    pub branch: Option<String>,
    pub pull_request: Option<i32>,
    pub run: Option<WorkflowRun>,
    #[serde(default)]
    pub for_merge_group: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Why {
    Refused(String),
    /// It is a fork's.
    Approval,
    /// The project's builds come from outside, and this commit's has yet to.
    AwaitsBuild,
    /// It changes none of the trigger's paths.
    Skipped,
}

#[derive(Debug, Clone)]
pub struct StoredHold {
    pub hold: Hold,
    pub delivery_id: DeliveryId,
    pub approved_by: Option<String>,
}

pub async fn add(
    db: &mut PgConnection,
    project_id: ProjectId,
    sha: &Sha,
    hold: &Hold,
    delivery_id: DeliveryId,
) -> Result<()> {
    execute!(
        &mut *db,
        "INSERT INTO holds (project_id, sha, hold, delivery_id) VALUES ($1, $2, $3, $4)",
        project_id.0,
        sha.as_str(),
        jsonb(hold),
        delivery_id.0
    )?;
    outbox::queue_commit(db, project_id, sha).await
}

/// For a pull request that is considered afresh, perhaps against another base. An approval stays.
pub async fn release(
    db: &mut PgConnection,
    project_id: ProjectId,
    sha: &Sha,
    pull_request: i32,
) -> Result<()> {
    execute!(
        &mut *db,
        "DELETE FROM holds WHERE project_id = $1 AND sha = $2 AND (hold ->> 'pull_request')::int = $3 AND approved_by IS NULL",
        project_id.0,
        sha.as_str(),
        pull_request
    )?;
    outbox::queue_commit(db, project_id, sha).await
}

/// Oldest first.
pub async fn of_commit(db: impl PgExecutor<'_>, project_id: ProjectId, sha: &Sha) -> Result<Vec<StoredHold>> {
    let holds = sqlx::query!(
        "SELECT hold, delivery_id, approved_by FROM holds WHERE project_id = $1 AND sha = $2 ORDER BY id",
        project_id.0,
        sha.as_str()
    );
    let holds = holds.map(|row| from_row!(row => StoredHold { hold, delivery_id, approved_by }));
    Ok(holds.fetch_all(db).await?)
}

pub async fn approve(db: &mut PgConnection, project_id: ProjectId, sha: &Sha, by: &str) -> Result<()> {
    execute!(
        db,
        "UPDATE holds SET approved_by = $3 WHERE project_id = $1 AND sha = $2 AND hold ->> 'why' = 'approval'",
        project_id.0,
        sha.as_str(),
        by
    )
}
