//! Where each pull request's head is.

use chrono::{DateTime, Utc};
use pacegate_api::ProjectId;
use pacegate_frames::text::printable;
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

pub async fn note_source_branch(
    db: &mut PgConnection,
    project_id: ProjectId,
    number: i32,
    branch: &str,
) -> Result<()> {
    execute!(
        db,
        "UPDATE pull_requests SET source_branch = $3 WHERE project_id = $1 AND number = $2",
        project_id.0,
        number,
        printable(branch)
    )
}

/// Each one's number, and its source branch if that was noted.
pub async fn with_head(db: &PgPool, project_id: ProjectId, sha: &Sha) -> Result<Vec<(i32, Option<String>)>> {
    let found = sqlx::query!(
        "SELECT number, source_branch FROM pull_requests WHERE project_id = $1 AND sha = $2",
        project_id.0,
        sha.as_str()
    );
    Ok(found.map(|row| (row.number, row.source_branch)).fetch_all(db).await?)
}
