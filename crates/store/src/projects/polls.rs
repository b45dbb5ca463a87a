//! What was last seen of the remotes that are asked for their branches.

use std::time::Duration;

use pacegate_api::ProjectId;
use pacegate_frames::text::printable;
use pacegate_lab::forge::{NO_COMMIT, Push, Tips};
use pacegate_plan::git::RepoUrl;

use crate::{PgConnection, PgPool, Result, execute, from_now, from_row};

pub struct Seen {
    /// Nothing before the remote's first answer.
    pub tips: Option<Tips>,
    pub repo: Option<String>,
    version: i64,
}

/// A project is polled while it has a push trigger, unless the GitHub App hears of its pushes.
pub async fn reconcile(db: &PgPool) -> Result<()> {
    execute!(
        db,
        "WITH wanted AS (
             SELECT id FROM projects p
             WHERE github_id IS NULL AND EXISTS (SELECT FROM triggers WHERE project_id = p.id AND trigger ->> 'on' = 'push')
         ), unwanted AS (DELETE FROM polls WHERE project_id NOT IN (SELECT id FROM wanted))
         INSERT INTO polls (project_id) SELECT id FROM wanted WHERE id NOT IN (SELECT project_id FROM polls) ON CONFLICT DO NOTHING"
    )
}

/// Up to `most` projects that are due and not `busy`, longest waiting first. No server gets them again within `period`.
pub async fn claim(db: &PgPool, busy: &[ProjectId], most: usize, period: Duration) -> Result<Vec<ProjectId>> {
    let due = sqlx::query_scalar!(
        "UPDATE polls SET due_at = now() + make_interval(secs => $3) WHERE project_id IN (
             SELECT project_id FROM polls WHERE due_at <= now() AND project_id <> ALL ($1)
             ORDER BY due_at LIMIT $2 FOR NO KEY UPDATE
         ) RETURNING project_id",
        &numbers(busy),
        most as i64,
        period.as_secs_f64(),
    );
    Ok(due.fetch_all(db).await?)
}

pub async fn next_due(db: &PgPool, busy: &[ProjectId]) -> Result<Option<Duration>> {
    let seconds = sqlx::query_scalar!(
        "SELECT extract(epoch FROM min(due_at) - now())::float8 FROM polls WHERE project_id <> ALL ($1)",
        &numbers(busy)
    );
    Ok(from_now(seconds.fetch_one(db).await?))
}

/// Nothing, if the project is not polled.
pub async fn seen(db: &PgPool, project_id: ProjectId) -> Result<Option<Seen>> {
    let seen = sqlx::query!("SELECT tips, repo, version FROM polls WHERE project_id = $1", project_id.0);
    Ok(seen.map(|row| from_row!(row => Seen { tips, repo, version })).fetch_optional(db).await?)
}

/// Stores a listing that was begun after `seen` was read. False if another server or a webhook has brought news
/// meanwhile, which may be newer.
pub async fn note_tips(
    db: &mut PgConnection,
    project_id: ProjectId,
    seen: &Seen,
    repo: &RepoUrl,
    tips: &Tips,
) -> Result<bool> {
    let changed = (seen.tips.as_ref() != Some(tips)).then(|| serde_json::json!(tips));
    let noted = sqlx::query!(
        "UPDATE polls SET tips = coalesce($4, tips), version = version + ($4 IS NOT NULL)::int, repo = $3, polled_at = now(), problem = NULL
         WHERE project_id = $1 AND version = $2",
        project_id.0,
        seen.version,
        repo.as_str(),
        changed as _,
    );
    Ok(noted.execute(db).await?.rows_affected() > 0)
}

/// A push that a webhook told of is no news to the next poll, unless an earlier one was missed.
pub async fn note_push(
    db: &mut PgConnection,
    project_id: ProjectId,
    branch: &str,
    push: &Push,
) -> Result<()> {
    execute!(
        db,
        "UPDATE polls SET tips = tips || jsonb_build_object($2::text, $4::text), version = version + 1
         WHERE project_id = $1 AND tips IS NOT NULL AND coalesce(tips ->> $2, $5) = $3",
        project_id.0,
        printable(branch),
        push.before.as_str(),
        push.after.as_str(),
        NO_COMMIT,
    )
}

pub async fn note_problem(db: &PgPool, project_id: ProjectId, problem: &str) -> Result<()> {
    execute!(db, "UPDATE polls SET problem = $2 WHERE project_id = $1", project_id.0, printable(problem))
}

/// Each with its project's name.
pub async fn problems(db: &PgPool) -> Result<Vec<(String, String)>> {
    let problems = sqlx::query!(
        r#"SELECT name, problem AS "problem!" FROM polls JOIN projects p ON p.id = project_id WHERE problem IS NOT NULL ORDER BY name"#
    );
    Ok(problems.map(|row| (row.name, row.problem)).fetch_all(db).await?)
}

fn numbers(ids: &[ProjectId]) -> Vec<i64> {
    ids.iter().map(|id| id.0).collect()
}
