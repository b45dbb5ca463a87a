//! Commits, and their places on the default branch.

use pacegate_api::{Commit, JobId, ProjectId};
use pacegate_plan::git::Sha;
use sqlx::PgExecutor;

use crate::regressions::series;
use crate::{PgConnection, PgPool, Result, execute, jsonb};

/// Returns the line's tip, and holds off its other writers until the transaction ends.
pub async fn lock_line(db: &mut PgConnection, project_id: ProjectId) -> Result<Option<Commit>> {
    execute!(&mut *db, "SELECT FROM projects WHERE id = $1 FOR NO KEY UPDATE", project_id.0)?;
    tip(db, project_id).await
}

/// The newest commit of the stored first-parent line.
pub async fn tip(db: impl PgExecutor<'_>, project_id: ProjectId) -> Result<Option<Commit>> {
    let tip = sqlx::query_as!(
        Commit,
        "SELECT sha, parents, subject, author, committed_at, position FROM commits
         WHERE project_id = $1 AND position IS NOT NULL ORDER BY position DESC LIMIT 1",
        project_id.0
    );
    Ok(tip.fetch_optional(db).await?)
}

/// Keeps the commits of a job's project where they are until the transaction ends. Points move with their
/// commits, so storing some meanwhile could deadlock with that.
pub(crate) async fn hold_places(db: &mut PgConnection, job_id: JobId) -> Result<()> {
    execute!(
        db,
        "SELECT FROM jobs, pg_advisory_xact_lock_shared(hashtext('places'), project_id::int) WHERE id = $1",
        job_id.0
    )
}

pub(super) async fn lock_places(db: &mut PgConnection, project_id: ProjectId) -> Result<()> {
    execute!(db, "SELECT FROM pg_advisory_xact_lock(hashtext('places'), $1::bigint::int)", project_id.0)
}

/// After a force-push, takes their places from the commits that `line` does not have there. They and their runs stay.
pub async fn forget_places(db: &mut PgConnection, project_id: ProjectId, line: &[Commit]) -> Result<()> {
    lock_places(db, project_id).await?;
    let (shas, positions): (Vec<String>, Vec<i32>) =
        line.iter().filter_map(|commit| Some((commit.sha.to_string(), commit.position?))).unzip();
    execute!(
        &mut *db,
        "UPDATE commits SET position = NULL WHERE project_id = $1 AND position IN (
             SELECT position FROM (
                 SELECT sha, position FROM commits WHERE project_id = $1 EXCEPT SELECT * FROM unnest($2::text[], $3::int[])
             ) displaced
         )",
        project_id.0,
        &shas,
        &positions,
    )?;
    series::note_commits(db, project_id, None).await
}

/// A commit that is known already only gains its position, if it has one here.
pub async fn save(db: &mut PgConnection, project_id: ProjectId, commits: &[Commit]) -> Result<()> {
    if commits.iter().any(|commit| commit.position.is_some()) {
        lock_places(db, project_id).await?;
    }
    let mut placed = Vec::new();
    for batch in commits.chunks(5000) {
        let saved = sqlx::query_scalar!(
            "INSERT INTO commits (project_id, sha, parents, subject, author, committed_at, position)
             SELECT $1, sha, parents, subject, author, committed_at, position
             FROM jsonb_populate_recordset(NULL::commits, $2)
             ON CONFLICT (project_id, sha) DO UPDATE SET position = excluded.position
             WHERE excluded.position IS NOT NULL AND excluded.position IS DISTINCT FROM commits.position
             RETURNING CASE WHEN position IS NOT NULL THEN sha END",
            project_id.0,
            jsonb(&batch),
        );
        placed.extend(saved.fetch_all(&mut *db).await?.into_iter().flatten());
    }
    // A commit that was measured on a branch joins its series when it is merged.
    if placed.is_empty() { Ok(()) } else { series::note_commits(db, project_id, Some(&placed)).await }
}

/// The one known commit whose id begins so.
pub async fn find(db: &PgPool, project_id: ProjectId, prefix: &str) -> Result<Option<Commit>> {
    let found = sqlx::query_as!(
        Commit,
        "SELECT sha, parents, subject, author, committed_at, position FROM commits
         WHERE project_id = $1 AND starts_with(sha, $2) LIMIT 2",
        project_id.0,
        prefix.to_lowercase(),
    );
    let mut found = found.fetch_all(db).await?;
    Ok(found.pop().filter(|_| found.is_empty()))
}

/// The default branch from `first` to `last`. Empty, if either is not on it.
pub(crate) async fn line(
    db: &mut PgConnection,
    project_id: ProjectId,
    first: &str,
    last: &str,
) -> Result<Vec<Sha>> {
    let shas = sqlx::query_scalar!(
        r#"SELECT sha AS "sha!" FROM commits WHERE project_id = $1
           AND position BETWEEN (SELECT position FROM commits WHERE project_id = $1 AND sha = $2)
                            AND (SELECT position FROM commits WHERE project_id = $1 AND sha = $3) ORDER BY position"#,
        project_id.0,
        first,
        last,
    );
    Ok(shas.fetch_all(db).await?)
}
