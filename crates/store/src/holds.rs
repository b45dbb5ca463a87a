//! Why a commit that was asked for has no job.

use pacegate_api::WorkflowRun;
use pacegate_core::git::Sha;
use serde::{Deserialize, Serialize};
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::{PgConnection, Result, jsonb, outbox, unwrapped};

/// Stored, so new fields need a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Hold {
    /// It is a fork's.
    Approval {
        target: String,
        part: Option<String>,
    },
    /// It changes none of the trigger's paths.
    Skipped {
        target: String,
        part: Option<String>,
    },
    Refused {
        run: WorkflowRun,
        reason: String,
    },
}

#[derive(Debug, Clone, Deserialize)]
pub struct StoredHold {
    pub hold: Hold,
    pub delivery_id: i64,
    pub approved_by: Option<String>,
}

pub async fn add(
    db: &mut PgConnection,
    project_id: i64,
    sha: &Sha,
    hold: &Hold,
    delivery_id: i64,
) -> Result<()> {
    sqlx::query!(
        "INSERT INTO holds (project_id, sha, hold, delivery_id) VALUES ($1, $2, $3, $4)",
        project_id,
        sha.as_str(),
        jsonb(hold),
        delivery_id
    )
    .execute(&mut *db)
    .await?;
    outbox::note_commit(db, project_id, sha).await
}

/// Oldest first.
pub async fn of_commit(db: impl PgExecutor<'_>, project_id: i64, sha: &Sha) -> Result<Vec<StoredHold>> {
    let holds = sqlx::query_scalar!(
        r#"SELECT to_jsonb(holds) AS "hold!: Json<StoredHold>" FROM holds WHERE project_id = $1 AND sha = $2 ORDER BY id"#,
        project_id,
        sha.as_str()
    );
    Ok(unwrapped(holds.fetch_all(db).await?))
}

pub async fn approve(db: &mut PgConnection, project_id: i64, sha: &Sha, by: &str) -> Result<()> {
    sqlx::query!(
        "UPDATE holds SET approved_by = $3 WHERE project_id = $1 AND sha = $2 AND hold ->> 'kind' = 'approval'",
        project_id,
        sha.as_str(),
        by
    )
    .execute(db)
    .await?;
    Ok(())
}
