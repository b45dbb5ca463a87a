//! A project's triggers, and when its schedules are due.

use std::time::Duration;

use chrono::{DateTime, Utc};
use pacegate_api::{ProjectId, StoredTrigger, TriggerId};
use pacegate_lab::trigger::Trigger;
use pacegate_plan::git::Sha;
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::{PgConnection, PgPool, Result, StoreError, Topic, execute, from_now, from_row, jsonb, wake};

const MAX_TRIGGERS: i64 = 50;

pub struct DueSchedule {
    pub id: TriggerId,
    pub project: String,
    pub github: Option<String>,
    pub trigger: Json<Trigger>,
    pub now: DateTime<Utc>,
}

/// Adding the same trigger again changes nothing.
pub async fn add(
    db: &PgPool,
    project_id: ProjectId,
    trigger: &Trigger,
    next_at: Option<DateTime<Utc>>,
) -> Result<StoredTrigger> {
    let mut tx = db.begin().await?;
    let added = sqlx::query!(
        "INSERT INTO triggers (project_id, trigger, next_at)
         SELECT $1, $2, $3 WHERE (SELECT count(*) FROM triggers WHERE project_id = $1) < $4
         ON CONFLICT (project_id, md5(trigger::text)) DO UPDATE SET trigger = $2
         RETURNING next_at, last_sha, id",
        project_id.0,
        jsonb(trigger),
        next_at,
        MAX_TRIGGERS,
    );
    let full = || StoreError::Conflict(format!("a project can have at most {MAX_TRIGGERS} triggers"));
    let added = added.fetch_optional(&mut *tx).await?.ok_or_else(full)?;
    wake(&mut tx, Topic::Schedules).await?;
    tx.commit().await?;
    Ok(
        from_row!(added => StoredTrigger { id, next_at, last_sha; trigger: trigger.clone(), polled_at: None, poll_problem: None }),
    )
}

/// Of one project, or of all.
pub async fn list(db: impl PgExecutor<'_>, project_id: Option<ProjectId>) -> Result<Vec<StoredTrigger>> {
    let triggers = sqlx::query!(
        r#"SELECT id, trigger, next_at, last_sha, polled_at AS "polled_at?", problem AS "poll_problem?"
           FROM triggers t LEFT JOIN polls p ON p.project_id = t.project_id AND trigger ->> 'on' = 'push'
           WHERE coalesce(t.project_id = $1, true) ORDER BY id"#,
        project_id as _
    );
    let triggers = triggers.map(
        |row| from_row!(row => StoredTrigger { id, trigger, next_at, last_sha, polled_at, poll_problem }),
    );
    Ok(triggers.fetch_all(db).await?)
}

pub async fn remove(db: &PgPool, project_id: ProjectId, id: TriggerId) -> Result<Trigger> {
    let removed = sqlx::query_scalar!(
        "DELETE FROM triggers WHERE project_id = $1 AND id = $2 RETURNING trigger",
        project_id.0,
        id.0
    );
    let missing = || StoreError::NotFound(format!("the project has no trigger {id}"));
    Ok(removed.fetch_optional(db).await?.ok_or_else(missing)?.0)
}

pub async fn next_due(db: &PgPool) -> Result<Option<Duration>> {
    let seconds =
        sqlx::query_scalar!("SELECT extract(epoch FROM min(next_at) - now())::float8 FROM triggers");
    Ok(from_now(seconds.fetch_one(db).await?))
}

/// Kept from other servers until the transaction ends.
pub async fn claim(db: &mut PgConnection) -> Result<Option<DueSchedule>> {
    let due = sqlx::query_as!(
        DueSchedule,
        r#"SELECT t.id, p.name AS project, p.github, trigger, now() AS "now!"
           FROM triggers t JOIN projects p ON p.id = project_id WHERE next_at <= now() LIMIT 1 FOR NO KEY UPDATE OF t"#
    );
    Ok(due.fetch_optional(db).await?)
}

pub async fn reschedule(db: &mut PgConnection, id: TriggerId, next_at: Option<DateTime<Utc>>) -> Result<()> {
    execute!(db, "UPDATE triggers SET next_at = $2 WHERE id = $1", id.0, next_at)
}

pub async fn note_commit(db: &mut PgConnection, id: TriggerId, sha: &Sha) -> Result<()> {
    execute!(db, "UPDATE triggers SET last_sha = $2 WHERE id = $1", id.0, sha.as_str())
}
