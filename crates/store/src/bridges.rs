//! A host that enters a new epoch measures the last commit of the old one again, to show its own effect.

use crate::{PgConnection, Result, events};

/// For each project and target, a copy of the job that measured its newest commit there.
pub(crate) async fn submit(db: &mut PgConnection, host_id: i64) -> Result<()> {
    let originals = sqlx::query_scalar!(
        r#"SELECT id AS "id!" FROM (
               SELECT DISTINCT ON (j.target_id) j.id, j.target_id
               FROM leases l JOIN jobs j ON j.id = l.job_id JOIN commits c ON (c.project_id, c.sha) = (j.project_id, j.sha)
               JOIN projects p ON p.id = j.project_id JOIN targets t ON t.id = j.target_id
               WHERE l.host_id = $1 AND l.ending = 'completed' AND l.ended_at > now() - interval '90 days'
                 AND j.purpose IN ('check', 'bridge') AND j.outcome IN ('pass', 'fail') AND c.position IS NOT NULL
                 AND coalesce(t.name = ANY (p.current_targets), true)
               ORDER BY j.target_id, l.epoch_id DESC, c.position DESC, j.planned_runs DESC, j.id DESC
           ) last WHERE NOT EXISTS (
               SELECT FROM jobs WHERE state <> 'finished' AND purpose = 'bridge' AND host_id = $1 AND target_id = last.target_id
           )"#,
        host_id
    );
    for original in originals.fetch_all(&mut *db).await? {
        let job_id = sqlx::query_scalar!(
            "WITH request AS (
                 INSERT INTO requests (project_id, source, requested_by, git_ref, sha, sha_origin, policy_sha, selection)
                 SELECT project_id, 'new_epoch', (SELECT name FROM hosts WHERE id = $2), sha, sha, 'given', policy_sha, selection
                 FROM requests WHERE id = (SELECT min(request_id) FROM request_jobs WHERE job_id = $1) RETURNING id
             ), job AS (
                 INSERT INTO jobs (kind, purpose, host_id, preferred_host_id, priority, project_id, target_id, sha, config_sha, labels, plan,
                                   planned_runs, playing_seconds, part, needs)
                 SELECT kind, 'bridge', $2, $2, -1, project_id, target_id, sha, config_sha, labels, plan,
                        planned_runs, playing_seconds, part, needs
                 FROM jobs WHERE id = $1 RETURNING id
             )
             INSERT INTO request_jobs (job_id, request_id) SELECT job.id, request.id FROM job, request RETURNING job_id",
            original,
            host_id
        );
        let job_id = job_id.fetch_one(&mut *db).await?;
        events::on_job(db, job_id, &format!("Repeats job {original}, to show what the host's change did"))
            .await?;
    }
    Ok(())
}
