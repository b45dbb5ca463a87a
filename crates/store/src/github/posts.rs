//! What we have posted on GitHub, or tried to. Each change is committed at once, since it records
//! something that a rollback would not undo.

use pacegate_api::ProjectId;

use crate::{PgPool, Result, StoreError, execute};

pub struct Posted {
    pub tag: String,
    pub name: String,
    /// Null while it is not known whether GitHub created it.
    pub github_id: Option<i64>,
    pub conclusion: Option<String>,
    /// Null while it is not known what GitHub shows.
    pub digest: Option<String>,
    /// Since its last write began.
    pub age_seconds: f64,
}

pub async fn at(db: &PgPool, project_id: ProjectId, place: &str) -> Result<Vec<Posted>> {
    let posts = sqlx::query_as!(
        Posted,
        r#"SELECT tag, name, github_id, conclusion, digest, extract(epoch FROM now() - created_at)::float8 AS "age_seconds!"
           FROM posts WHERE project_id = $1 AND place = $2 ORDER BY name"#,
        project_id.0,
        place
    );
    Ok(posts.fetch_all(db).await?)
}

/// Call it before creating. Returns the new post's tag; one of the same name is forgotten, but only if it is
/// the one that the caller has `seen`.
pub async fn begin(
    db: &PgPool,
    project_id: ProjectId,
    place: &str,
    name: &str,
    seen: Option<&str>,
) -> Result<String> {
    let tag = sqlx::query_scalar!(
        "INSERT INTO posts (project_id, place, name) VALUES ($1, $2, $3)
         ON CONFLICT (project_id, place, name) DO UPDATE
         SET tag = excluded.tag, github_id = NULL, conclusion = NULL, digest = NULL, created_at = now()
         WHERE posts.tag = $4 RETURNING tag",
        project_id.0,
        place,
        name,
        seen,
    );
    tag.fetch_optional(db)
        .await?
        .ok_or_else(|| StoreError::Conflict("another server has posted it meanwhile".to_owned()))
}

/// Call it before updating.
pub async fn begin_update(db: &PgPool, tag: &str, name: &str) -> Result<()> {
    execute!(db, "UPDATE posts SET name = $2, digest = NULL, created_at = now() WHERE tag = $1", tag, name)
}

pub async fn confirm(
    db: &PgPool,
    tag: &str,
    github_id: i64,
    conclusion: Option<&str>,
    digest: &str,
) -> Result<()> {
    execute!(
        db,
        "UPDATE posts SET github_id = $2, conclusion = $3, digest = $4 WHERE tag = $1",
        tag,
        github_id,
        conclusion,
        digest
    )
}

/// For one that GitHub does not have.
pub async fn forget(db: &PgPool, tag: &str) -> Result<()> {
    execute!(db, "DELETE FROM posts WHERE tag = $1", tag)
}

/// Whether a check run of this name has ever let a merge through.
pub async fn has_passed(db: &PgPool, project_id: ProjectId, name: &str) -> Result<bool> {
    let has_passed = sqlx::query_scalar!(
        r#"SELECT EXISTS (
               SELECT FROM posts WHERE project_id = $1 AND name = $2 AND conclusion IN ('success', 'neutral', 'skipped')
           ) AS "has_passed!""#,
        project_id.0,
        name
    );
    Ok(has_passed.fetch_one(db).await?)
}
