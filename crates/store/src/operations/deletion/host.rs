//! Deleting a retired host. What it measured belongs to the projects, and stays.

use pacegate_api::Deletion;

use super::statements::execute_all;
use crate::jobs::queue;
use crate::regressions::bisections;
use crate::{PgConnection, PgPool, Result, StoreError, hosts};

pub(super) async fn survey(db: &PgPool, name: &str) -> Result<Deletion> {
    let host = hosts::named(db, name).await?;
    if !host.offline || host.job_id.is_some() {
        return Err(in_service(name));
    }
    Ok(Deletion { subject: format!("host `{name}`"), jobs: 0, runs: 0, files: 0 })
}

fn in_service(name: &str) -> StoreError {
    StoreError::Conflict(format!("host `{name}` is online; stop its agent, and wait until it is offline"))
}

pub(super) async fn delete(db: &mut PgConnection, name: &str, by: &str) -> Result<()> {
    let id = sqlx::query_scalar!("SELECT id FROM hosts WHERE name = $1 AND offline FOR UPDATE", name);
    let id = id.fetch_optional(&mut *db).await?.ok_or_else(|| in_service(name))?;
    let searches =
        sqlx::query_scalar!("SELECT id FROM bisections WHERE host_id = $1 AND outcome IS NULL", id.0);
    for bisection_id in searches.fetch_all(&mut *db).await? {
        bisections::stop(db, bisection_id, by).await?;
    }
    let waiting = sqlx::query_scalar!(
        "SELECT id FROM jobs WHERE host_id = $1 AND state = 'queued' FOR NO KEY UPDATE",
        id.0
    );
    for job_id in waiting.fetch_all(&mut *db).await? {
        queue::stop(db, job_id, by).await?;
    }
    let statements = [
        "UPDATE tokens t SET revoked_at = coalesce(revoked_at, now()) FROM hosts h WHERE h.id = ANY ($1) AND t.id = h.token_id
           AND t.role = 'agent' AND NOT EXISTS (SELECT FROM hosts WHERE token_id = t.id AND id <> h.id AND NOT is_deleted)",
        "UPDATE targets SET home_host_id = NULL WHERE home_host_id = ANY ($1)",
        "UPDATE jobs SET preferred_host_id = NULL WHERE state <> 'finished' AND preferred_host_id = ANY ($1)",
        "DELETE FROM events WHERE host_id = ANY ($1)",
        "DELETE FROM calibrations WHERE host_id = ANY ($1)",
        // No host can have such a name.
        "WITH old AS (SELECT id, name, format('(deleted host %s)', id) AS stand_in FROM hosts WHERE id = ANY ($1)),
         muted AS (UPDATE mutes SET host = stand_in FROM old WHERE host = old.name)
         UPDATE hosts h SET name = stand_in, is_deleted = true, agent_key = gen_random_uuid(), labels = '{}', fingerprint = '{}',
             rules = NULL, failures = '{}', calibration_failures = '{}', missing_tools = '{}', drained = NULL
         FROM old WHERE h.id = old.id",
    ];
    execute_all(db, &[id], &statements).await
}
