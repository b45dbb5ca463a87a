//! Jobs that pacegate repeats on one host by itself, so that a series can be read.

use pacegate_api::{BranchId, HostId, JobId, ProjectId, Purpose, RequestSource};

use super::affinity::JOBS_THAT_CHOOSE_A_HOME;
use crate::{PgConnection, Result, Topic, builds, events, hosts, wake};

/// For each target. A lab that never has time for them must not pile them up.
const MAX_OPEN_FILLS: i64 = 50;

/// A host that enters a new epoch measures the last commit of the old one again, for each target of
/// each default or tracked branch, to show its own effect.
pub(crate) async fn bridge_epochs(db: &mut PgConnection, host_id: HostId) -> Result<()> {
    let originals = sqlx::query_scalar!(
        r#"SELECT id AS "id!" FROM (
               SELECT DISTINCT ON (j.target_id, j.branch_id) j.id, j.target_id, j.branch_id
               FROM leases l JOIN jobs j ON j.id = l.job_id JOIN commits c ON (c.project_id, c.sha) = (j.project_id, j.sha)
               JOIN projects p ON p.id = j.project_id JOIN targets t ON t.id = j.target_id LEFT JOIN branches b ON b.id = j.branch_id
               WHERE l.host_id = $1 AND l.ending = 'completed' AND l.ended_at > now() - interval '90 days'
                 AND j.purpose IN ('check', 'bridge', 'fill') AND j.outcome IN ('pass', 'fail') AND position_on(j.branch_id, c) IS NOT NULL
                 AND coalesce(b.is_tracked, true) AND coalesce(t.name = ANY (CASE WHEN b.id IS NULL THEN p.current_targets ELSE b.current_targets END), true)
               ORDER BY j.target_id, j.branch_id, l.epoch_id DESC, position_on(j.branch_id, c) DESC, j.planned_runs DESC, j.id DESC
           ) last WHERE NOT EXISTS (
               SELECT FROM jobs WHERE state <> 'finished' AND purpose = 'bridge' AND host_id = $1 AND target_id = last.target_id
                 AND branch_id IS NOT DISTINCT FROM last.branch_id
           )"#,
        host_id.0
    );
    for original in originals.fetch_all(&mut *db).await? {
        repeat(db, original, host_id, Purpose::Bridge).await?;
    }
    Ok(())
}

/// Numbers from two hosts do not compare, so a change could hide between them. Each target's usual host
/// therefore also measures the branch's recent commits that a stand-in took.
pub async fn fill_gaps(db: &mut PgConnection, project_id: ProjectId, branch: Option<BranchId>) -> Result<()> {
    let gaps = sqlx::query!(
        r#"SELECT DISTINCT ON (t.id, j.sha, j.part) j.id AS "id!", j.needs AS "needs!", h.id AS host_id, h.name AS host
           FROM targets t JOIN hosts h ON h.id = t.home_host_id, LATERAL (
               SELECT j.* FROM jobs j,
               LATERAL (SELECT position_on($4, own) AS position FROM commits own WHERE (project_id, sha) = (j.project_id, j.sha) LIMIT 1) c
               WHERE j.project_id = $1 AND j.target_id = t.id AND j.purpose = 'check' AND j.outcome IN ('pass', 'fail') AND c.position IS NOT NULL
                 AND (j.branch_id = $4 OR $4::bigint IS NULL AND j.branch_id IS NULL)
               ORDER BY j.id DESC LIMIT $2
           ) j
           WHERE t.project_id = $1 AND h.health = 'qualified' AND NOT j.from_fork
             AND (SELECT count(*) FROM jobs WHERE state <> 'finished' AND purpose = 'fill' AND target_id = t.id) < $3
             AND NOT EXISTS (
                 SELECT FROM jobs other WHERE (project_id, sha) = (j.project_id, j.sha) AND target_id = t.id
                   AND other.branch_id IS NOT DISTINCT FROM j.branch_id AND (part IS NULL OR part = j.part) AND (
                       purpose = 'fill' AND host_id = h.id
                       OR purpose = 'check' AND EXISTS (SELECT FROM leases WHERE job_id = other.id AND host_id = h.id AND coalesce(ending = 'completed', true))
                   )
             )
           ORDER BY t.id, j.sha, j.part"#,
        project_id.0,
        JOBS_THAT_CHOOSE_A_HOME,
        MAX_OPEN_FILLS,
        branch as _,
    );
    let mut gaps = gaps.fetch_all(&mut *db).await?;
    let hosts = if gaps.is_empty() { Vec::new() } else { hosts::list(&mut *db).await? };
    gaps.sort_by_key(|gap| gap.id);
    for gap in gaps {
        if hosts.iter().any(|host| host.name == gap.host && host.can_take(&gap.needs)) {
            repeat(db, gap.id, gap.host_id, Purpose::Fill).await?;
        }
    }
    Ok(())
}

async fn repeat(db: &mut PgConnection, original: JobId, host_id: HostId, purpose: Purpose) -> Result<()> {
    if !crate::builds::supplied::can_repeat(db, original).await? {
        return Ok(());
    }
    let (source, why) = match purpose {
        Purpose::Bridge => (RequestSource::NewEpoch, "to show what the host's change did"),
        _ => (RequestSource::Gap, "on the host that has its series"),
    };
    let job_id = sqlx::query_scalar!(
        "WITH request AS (
             INSERT INTO requests (project_id, source, requested_by, git_ref, sha, sha_origin, policy_sha, selection)
             SELECT project_id, $3, (SELECT name FROM hosts WHERE id = $2), sha, sha, 'given', policy_sha, selection
             FROM requests WHERE id = (SELECT min(request_id) FROM request_jobs WHERE job_id = $1) RETURNING id
         ), job AS (
             INSERT INTO jobs (purpose, host_id, preferred_host_id, priority, project_id, target_id, sha, config_sha, labels, plan,
                               planned_runs, playing_seconds, part, needs, branch_id)
             SELECT $4, $2, $2, -1, project_id, target_id, sha, config_sha, labels, plan - 'workload_changes',
                    planned_runs, playing_seconds, part, needs, branch_id
             FROM jobs WHERE id = $1 RETURNING id
         )
         INSERT INTO request_jobs (job_id, request_id) SELECT job.id, request.id FROM job, request RETURNING job_id",
        original.0,
        host_id.0,
        source as _,
        purpose as _,
    );
    let job_id = job_id.fetch_one(&mut *db).await?;
    builds::note_wants(db, job_id).await?;
    events::on_job(db, job_id, &format!("Repeats job {original}, {why}")).await?;
    wake(db, Topic::Work).await
}
