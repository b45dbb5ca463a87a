//! Deleting a project.

use pacegate_api::{Cancellation, Deletion};

use super::results::{delete_jobs, delete_runs, delete_series};
use super::statements::{begin, execute_all};
use crate::jobs::queue;
use crate::operations::retention;
use crate::{PgConnection, PgPool, Result, projects};

const JOBS_AT_ONCE: i64 = 200;

pub(super) async fn survey(db: &PgPool, name: &str) -> Result<Deletion> {
    let deletion = sqlx::query_as!(
        Deletion,
        r#"SELECT format('project `%s`', name) AS "subject!", (SELECT count(*) FROM jobs WHERE project_id = p.id) AS "jobs!",
                  (SELECT count(*) FROM runs WHERE project_id = p.id) AS "runs!",
                  (SELECT count(*) FROM jobs j JOIN artifacts a ON a.job_id = j.id WHERE j.project_id = p.id)
                      + (SELECT count(*) FROM runs r JOIN artifacts a ON a.run_id = r.id WHERE r.project_id = p.id AND r.purpose = 'upload')
                      + (SELECT count(*) FROM symbol_files WHERE project_id = p.id) AS "files!"
           FROM projects p WHERE id = $1"#,
        projects::named(db, name).await?.id.0
    );
    Ok(deletion.fetch_one(db).await?)
}

/// Deletes most of it in short transactions, so that no host or request waits for long.
pub(super) async fn thin_out(db: &PgPool, name: &str, by: &str) -> Result<()> {
    let project_id = projects::named(db, name).await?.id;
    queue::cancel_all(db, project_id, &Cancellation::default(), by).await?;
    loop {
        let mut tx = begin(db).await?;
        let jobs = sqlx::query_scalar!(
            "SELECT id FROM jobs WHERE project_id = $1 AND state = 'finished' ORDER BY project_id, id LIMIT $2",
            project_id.0,
            JOBS_AT_ONCE
        );
        let jobs = jobs.fetch_all(&mut *tx).await?;
        if jobs.is_empty() {
            return Ok(());
        }
        delete_jobs(&mut tx, &jobs).await?;
        tx.commit().await?;
    }
}

/// A token that has no other project is revoked. None may gain a later project of this name.
pub(super) async fn delete(db: &mut PgConnection, name: &str) -> Result<()> {
    // The lock keeps anything new from referring to it.
    let id = sqlx::query_scalar!("SELECT id FROM projects WHERE name = $1 FOR UPDATE", name);
    let Some(id) = id.fetch_optional(&mut *db).await? else { return Ok(()) };
    let jobs =
        sqlx::query_scalar!("SELECT id FROM jobs WHERE project_id = $1", id.0).fetch_all(&mut *db).await?;
    delete_jobs(db, &jobs).await?;
    let uploads =
        sqlx::query_scalar!("SELECT id FROM runs WHERE project_id = $1", id.0).fetch_all(&mut *db).await?;
    delete_runs(db, &uploads).await?;
    let series =
        sqlx::query_scalar!("SELECT id FROM series WHERE project_id = $1", id.0).fetch_all(&mut *db).await?;
    delete_series(db, &series).await?;
    let symbols =
        sqlx::query_scalar!("DELETE FROM symbol_files WHERE project_id = $1 RETURNING sha256", id.0);
    let symbols = symbols.fetch_all(&mut *db).await?;
    retention::remove_unused(db, &symbols).await?;
    let statements = [
        "DELETE FROM accepted_workloads WHERE project_id = ANY ($1)",
        "DELETE FROM bisections WHERE project_id = ANY ($1)",
        "DELETE FROM regressions WHERE project_id = ANY ($1)",
        "DELETE FROM holds WHERE project_id = ANY ($1)",
        "DELETE FROM line_starts WHERE project_id = ANY ($1)",
        "DELETE FROM mutes WHERE project_id = ANY ($1)",
        "DELETE FROM outbox WHERE project_id = ANY ($1)",
        "DELETE FROM posts WHERE project_id = ANY ($1)",
        "DELETE FROM pull_requests WHERE project_id = ANY ($1)",
        "DELETE FROM requests WHERE project_id = ANY ($1)",
        "DELETE FROM targets WHERE project_id = ANY ($1)",
        "DELETE FROM triggers WHERE project_id = ANY ($1)",
        "DELETE FROM waivers WHERE project_id = ANY ($1)",
        "DELETE FROM workflow_runs WHERE project_id = ANY ($1)",
        "DELETE FROM commits WHERE project_id = ANY ($1)",
        // Another project may have had the repository before.
        "DELETE FROM deliveries WHERE id IN (
             SELECT d.id FROM deliveries d JOIN projects p ON lower(d.repository) IN (lower(p.github), lower(p.name)) OR d.project_id = p.id
             WHERE p.id = ANY ($1) AND NOT EXISTS (SELECT FROM requests WHERE delivery_id = d.id)
               AND NOT EXISTS (SELECT FROM holds WHERE delivery_id = d.id) AND NOT EXISTS (SELECT FROM workflow_runs WHERE dispatch_id = d.id)
             FOR UPDATE OF d SKIP LOCKED
         )",
        "UPDATE tokens t SET projects = array_remove(t.projects, p.name),
             revoked_at = coalesce(revoked_at, CASE WHEN t.projects <@ ARRAY[p.name] THEN now() END)
         FROM projects p WHERE p.id = ANY ($1) AND p.name = ANY (t.projects)",
        "INSERT INTO dead_objects SELECT object FROM packs WHERE project_id = ANY ($1)",
        "DELETE FROM projects WHERE id = ANY ($1)",
    ];
    execute_all(db, &[id], &statements).await
}
