//! The projects that are tied to GitLab. Their deliveries, holds and outbox are those of [`crate::github`].

use pacegate_api::ProjectId;
use pacegate_plan::git::Sha;

use crate::github::outbox;
use crate::{PgPool, Result, StoreError, execute};

/// It has no `Debug`, so that its secrets cannot be logged. They are as [`crate::access::keys::Keys`] encrypts them.
pub struct StoredLink {
    pub project_id: ProjectId,
    pub site: String,
    pub path: String,
    pub gitlab_id: i64,
    pub user_id: i64,
    pub token: String,
    pub webhook_secret: String,
    pub dashboard_url: String,
    pub allows_software: bool,
}

pub async fn of_project(db: &PgPool, project_id: ProjectId) -> Result<Option<StoredLink>> {
    let link =
        sqlx::query_as!(StoredLink, "SELECT * FROM gitlab_projects WHERE project_id = $1", project_id.0);
    Ok(link.fetch_optional(db).await?)
}

/// Projects on different GitLabs can have the same id.
pub async fn with_gitlab_id(db: &PgPool, gitlab_id: i64) -> Result<Vec<StoredLink>> {
    let links = sqlx::query_as!(StoredLink, "SELECT * FROM gitlab_projects WHERE gitlab_id = $1", gitlab_id);
    Ok(links.fetch_all(db).await?)
}

/// Statuses that the old token could not post are tried again at once.
pub async fn save(db: &PgPool, link: &StoredLink) -> Result<()> {
    let mut tx = db.begin().await?;
    execute!(&mut *tx, "DELETE FROM gitlab_projects WHERE project_id = $1", link.project_id.0)?;
    let saved = sqlx::query!(
        "INSERT INTO gitlab_projects (project_id, site, path, gitlab_id, user_id, token, webhook_secret, dashboard_url, allows_software)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING",
        link.project_id.0,
        link.site,
        link.path,
        link.gitlab_id,
        link.user_id,
        link.token,
        link.webhook_secret,
        link.dashboard_url,
        link.allows_software,
    );
    if saved.execute(&mut *tx).await?.rows_affected() == 0 {
        return Err(StoreError::Conflict(format!("another project is connected to {}", link.path)));
    }
    outbox::hasten(&mut tx).await?;
    Ok(tx.commit().await?)
}

/// Statuses that are still to be sent are dropped.
pub async fn remove(db: &PgPool, project_id: ProjectId) -> Result<()> {
    execute!(
        db,
        "WITH removed AS (DELETE FROM gitlab_projects WHERE project_id = $1 RETURNING project_id)
         DELETE FROM outbox WHERE project_id IN (SELECT project_id FROM removed)",
        project_id.0
    )
}

/// The branch under whose name the commit was last asked for.
pub async fn asked_branch(db: &PgPool, project_id: ProjectId, sha: &Sha) -> Result<Option<String>> {
    let git_ref = sqlx::query_scalar!(
        "SELECT git_ref FROM requests WHERE project_id = $1 AND sha = $2 AND git_ref LIKE 'refs/heads/%' ORDER BY id DESC LIMIT 1",
        project_id.0,
        sha.as_str()
    );
    Ok(git_ref.fetch_optional(db).await?.map(|git_ref| git_ref.trim_start_matches("refs/heads/").to_owned()))
}
