//! Where each pull request's head is.

use chrono::{DateTime, Utc};
use pacegate_api::ProjectId;
use pacegate_frames::text::printable;
use pacegate_lab::forge::{KnownPullRequest, PullRequest};
use pacegate_plan::git::Sha;

use crate::{PgConnection, PgPool, Result, execute};

/// Nothing if something newer is known. False if another event has the same second, since either may be the later.
pub async fn note_head(
    db: &mut PgConnection,
    project_id: ProjectId,
    number: i32,
    sha: &Sha,
    updated_at: DateTime<Utc>,
) -> Result<Option<bool>> {
    let noted = sqlx::query_scalar!(
        r#"INSERT INTO pull_requests AS p (project_id, number, sha, updated_at) VALUES ($1, $2, $3, $4)
         ON CONFLICT (project_id, number) DO UPDATE SET sha = $3, updated_at = $4 WHERE p.updated_at <= $4
           RETURNING NOT EXISTS (SELECT FROM pull_requests WHERE project_id = $1 AND number = $2 AND updated_at = $4) AS "is_newest!""#,
        project_id.0,
        number,
        sha.as_str(),
        updated_at
    );
    Ok(noted.fetch_optional(db).await?)
}

/// Unless something newer is known of it.
pub async fn note_branches(
    db: &mut PgConnection,
    project_id: ProjectId,
    pull: &PullRequest,
    source: Option<&str>,
) -> Result<()> {
    execute!(
        db,
        "UPDATE pull_requests SET source_branch = $4, target_branch = $5 WHERE project_id = $1 AND number = $2 AND updated_at <= $3",
        project_id.0,
        pull.number,
        pull.updated_at,
        source.map(printable),
        printable(&pull.into),
    )
}

pub async fn head_of(db: &mut PgConnection, project_id: ProjectId, number: i32) -> Result<Option<Sha>> {
    let head = sqlx::query_scalar!(
        r#"SELECT sha AS "sha: Sha" FROM pull_requests WHERE project_id = $1 AND number = $2"#,
        project_id.0,
        number
    );
    Ok(head.fetch_optional(db).await?)
}

pub async fn with_head(db: &PgPool, project_id: ProjectId, sha: &Sha) -> Result<Vec<KnownPullRequest>> {
    let found = sqlx::query_as!(
        KnownPullRequest,
        r#"SELECT number, source_branch, coalesce(target_branch, '') AS "target_branch!" FROM pull_requests
           WHERE project_id = $1 AND sha = $2"#,
        project_id.0,
        sha.as_str()
    );
    Ok(found.fetch_all(db).await?)
}
