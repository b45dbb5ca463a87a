//! The host that each queued job prefers. What that means for other hosts is in [`pacegate_lab::affinity`].

use std::collections::HashMap;

use itertools::Itertools;
use pacegate_api::{HostId, JobId};
use pacegate_hardware::needs::Needs;
use pacegate_lab::affinity::{Affinity, PreferredHost};

use crate::{PgConnection, Result, execute, from_row, jsonb};

pub(super) const JOBS_THAT_CHOOSE_A_HOME: i64 = 20;

/// By job. One that was not handed on prefers its target's home, if its commit is on the branch of its gate and so
/// feeds a series.
pub(super) async fn of_jobs(db: &mut PgConnection, job_ids: &[JobId]) -> Result<HashMap<JobId, Affinity>> {
    let jobs = sqlx::query!(
        r#"SELECT id, priority, needs, extract(epoch FROM now() - queued_at)::float8 AS "queued_seconds!",
                  ARRAY(SELECT host_id FROM leases WHERE job_id = j.id AND ending = 'disturbed') AS "disturbed_by!: Vec<HostId>",
                  coalesce(preferred_host_id, (
                      SELECT home_host_id FROM targets t JOIN commits c USING (project_id)
                      WHERE t.id = j.target_id AND c.sha = j.sha AND position_on(j.branch_id, c) IS NOT NULL
                  )) AS "host_id: HostId"
           FROM jobs j WHERE id = ANY ($1)"#,
        job_ids as _
    );
    let jobs = jobs.fetch_all(&mut *db).await?;
    let hosts = sqlx::query_as!(
        PreferredHost,
        "SELECT id, name, labels, missing_tools, (
             SELECT extract(epoch FROM now() - coalesce(ended_at, now()))::float8 FROM leases WHERE host_id = h.id ORDER BY ended_at DESC LIMIT 1
         ) AS idle_seconds
         FROM hosts h WHERE id = ANY ($1) AND health IN ('qualified', 'unknown')",
        &jobs.iter().filter_map(|job| job.host_id).unique().collect_vec() as _
    );
    let hosts = hosts.fetch_all(db).await?;
    let affinities = jobs.into_iter().filter_map(|job| {
        let host = hosts
            .iter()
            .find(|host| Some(host.id) == job.host_id && host.is_worth_waiting_for(&job.needs))?
            .clone();
        Some((job.id, from_row!(job => Affinity { priority, queued_seconds, disturbed_by; host })))
    });
    Ok(affinities.collect())
}

/// Becomes the home of one target that has none and has a backfill waiting, or every idle host would take a
/// share of it. A host that asks at the same moment waits here, and then finds the target taken.
pub(super) async fn claim_new_target(
    db: &mut PgConnection,
    host_id: HostId,
    suitable: &[Needs],
) -> Result<()> {
    execute!(
        db,
        "UPDATE targets SET home_host_id = $1 WHERE home_host_id IS NULL AND id = (
             SELECT id FROM targets t WHERE home_host_id IS NULL AND EXISTS (
                 SELECT FROM jobs WHERE project_id = t.project_id AND target_id = t.id AND purpose = 'check' AND state = 'queued'
                   AND priority < 0 AND needs = ANY (ARRAY(SELECT jsonb_array_elements($2)))
             ) ORDER BY id LIMIT 1
         )",
        host_id.0,
        jsonb(&suitable),
    )
}

/// By majority, so that a stand-in for a day does not take a target's series over. A tracked branch's jobs choose
/// only for a target that the default branch does not have, or one that has no home yet.
pub(super) async fn choose_home(db: &mut PgConnection, job_id: JobId) -> Result<()> {
    execute!(
        db,
        "WITH chosen AS (
             SELECT target_id, (
                 SELECT mode() WITHIN GROUP (ORDER BY host_id) FROM (
                     SELECT l.host_id FROM jobs j,
                     LATERAL (SELECT position_on(j.branch_id, own) AS position FROM commits own WHERE (project_id, sha) = (j.project_id, j.sha) LIMIT 1) c,
                     LATERAL (SELECT host_id FROM leases WHERE job_id = j.id AND ending = 'completed' LIMIT 1) l
                     WHERE j.target_id = ended.target_id AND j.purpose IN ('check', 'fill') AND j.outcome IN ('pass', 'fail') AND c.position IS NOT NULL
                       AND j.branch_id IS NOT DISTINCT FROM ended.branch_id
                     ORDER BY j.id DESC LIMIT $2
                 ) recent
             ) AS host_id FROM jobs ended WHERE id = $1 AND (branch_id IS NULL OR EXISTS (
                 SELECT FROM targets t JOIN projects p ON p.id = t.project_id
                 WHERE t.id = ended.target_id AND (home_host_id IS NULL OR t.name <> ALL (p.current_targets))
             )) LIMIT 1
         )
         UPDATE targets t SET home_host_id = host_id FROM chosen WHERE t.id = target_id AND host_id IS NOT NULL AND home_host_id IS DISTINCT FROM host_id",
        job_id.0,
        JOBS_THAT_CHOOSE_A_HOME
    )
}
