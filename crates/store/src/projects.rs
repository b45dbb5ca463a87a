//! Projects.

use pacegate_api::{NewProject, Project};
use pacegate_core::git::Revision;
use pacegate_core::text::{excerpt, quoted_list};
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::{PgPool, Result, StoreError, unwrapped};

pub async fn add(db: &PgPool, new: &NewProject, default_branch: &Revision) -> Result<Project> {
    let added = sqlx::query_scalar!(
        r#"INSERT INTO projects (name, repo, default_branch, github, workflows) VALUES ($1, $2, $3, $4, $5)
           ON CONFLICT DO NOTHING RETURNING to_jsonb(projects) AS "project!: Json<Project>""#,
        new.name,
        new.repo.as_str(),
        default_branch.as_str(),
        new.github,
        &new.workflows,
    );
    let taken = || {
        StoreError::Conflict("a project with that name or that GitHub repository exists already".to_owned())
    };
    Ok(added.fetch_optional(db).await?.ok_or_else(taken)?.0)
}

/// Changes where a project's commits and webhooks come from. Its history stays.
pub async fn replace(db: &PgPool, new: &NewProject, default_branch: &Revision) -> Result<Project> {
    let replaced = sqlx::query_scalar!(
        r#"UPDATE projects SET repo = $2, default_branch = $3, github = $4, workflows = $5
           WHERE name = $1 AND NOT EXISTS (SELECT FROM projects WHERE name <> $1 AND lower(github) = lower($4))
           RETURNING to_jsonb(projects) AS "project!: Json<Project>""#,
        new.name,
        new.repo.as_str(),
        default_branch.as_str(),
        new.github,
        &new.workflows,
    );
    let taken = || StoreError::Conflict("another project has that GitHub repository".to_owned());
    Ok(replaced.fetch_optional(db).await?.ok_or_else(taken)?.0)
}

/// The last verdict of a target that is gone must not keep the project red.
pub async fn note_targets(db: &PgPool, id: i64, targets: &[String]) -> Result<()> {
    sqlx::query!(
        "UPDATE projects SET current_targets = $2 WHERE id = $1 AND current_targets IS DISTINCT FROM $2",
        id,
        targets
    )
    .execute(db)
    .await?;
    Ok(())
}

pub async fn list(db: impl PgExecutor<'_>) -> Result<Vec<Project>> {
    let projects = sqlx::query_scalar!(
        r#"SELECT to_jsonb(projects) AS "project!: Json<Project>" FROM projects ORDER BY name"#
    );
    Ok(unwrapped(projects.fetch_all(db).await?))
}

pub async fn named(db: &PgPool, name: &str) -> Result<Project> {
    let projects = list(db).await?;
    projects.iter().find(|project| project.name == name).cloned().ok_or_else(|| {
        let known = match quoted_list(projects.iter().map(|project| &project.name)) {
            names if names.is_empty() => "add it with `pacegate project add`".to_owned(),
            names => format!("the projects are {names}"),
        };
        StoreError::NotFound(format!("unknown project `{}`; {known}", excerpt(name, 80)))
    })
}
