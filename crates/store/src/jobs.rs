//! Reading jobs. Their outlook is the server's to fill in.

use pacegate_api::{Job, JobFilter, JobLog};
use pacegate_core::outcome::JobOutcome;
use pacegate_core::text::printable;
use sqlx::types::Json;

use crate::{PgPool, Result, StoreError, events, unwrapped};

pub(crate) fn missing(id: i64) -> StoreError {
    StoreError::NotFound(format!("there is no job {id}"))
}

pub async fn get(db: &PgPool, id: i64) -> Result<Job> {
    load(db, &[id]).await?.pop().ok_or_else(|| missing(id))
}

/// Newest first, of all projects or only of `projects`.
pub async fn list(db: &PgPool, filter: &JobFilter, projects: Option<&[String]>) -> Result<Vec<Job>> {
    let ids = sqlx::query_scalar!(
        "SELECT id FROM jobs
         WHERE ($1::text IS NULL OR project_id = (SELECT id FROM projects WHERE name = $1))
           AND ($2::text IS NULL OR id IN (SELECT job_id FROM leases l JOIN hosts h ON h.id = l.host_id WHERE h.name = $2))
           AND ($3::text IS NULL OR state = $3) AND id < $4
           AND ($6::text[] IS NULL OR project_id IN (SELECT id FROM projects WHERE name = ANY ($6)))
         ORDER BY id DESC LIMIT $5",
        filter.project.as_deref().map(printable),
        filter.host.as_deref().map(printable),
        filter.state.map(|state| state.to_string()),
        filter.before.unwrap_or(i64::MAX),
        i64::from(filter.limit.unwrap_or(100).min(1000)),
        projects,
    );
    load(db, &ids.fetch_all(db).await?).await
}

/// In the order given.
pub async fn load(db: &PgPool, ids: &[i64]) -> Result<Vec<Job>> {
    let jobs = sqlx::query_scalar!(
        r#"SELECT jsonb_build_object(
               'id', j.id, 'project', p.name, 'target', coalesce(t.name, 'all'), 'labels', j.labels, 'sha', j.sha,
               'purpose', j.purpose, 'base_sha', j.base_sha, 'bisection_id', j.bisection_id,
               'config_sha', j.config_sha, 'subject', c.subject, 'state', j.state, 'outcome', j.outcome, 'message', j.message,
               'partial', j.part IS NOT NULL, 'provisional', coalesce(j.plan -> 'provisional', '[]'),
               'cancelled_by', j.cancelled_by, 'planned_runs', j.planned_runs, 'created_at', j.created_at, 'finished_at', j.finished_at,
               'from_fork', j.from_fork, 'needs', j.needs, 'priority', j.priority, 'request', asked.requests[1], 'shared_with', asked.requests[2:],
               'attempts', ARRAY(
                   SELECT jsonb_build_object('number', l.fence, 'host', h.name, 'profile', e.profile, 'phase', l.phase,
                                             'ending', l.ending, 'reason', l.reason, 'started_at', l.started_at, 'ended_at', l.ended_at)
                   FROM leases l JOIN hosts h ON h.id = l.host_id JOIN epochs e ON e.id = l.epoch_id
                   WHERE l.job_id = j.id ORDER BY l.fence
               ),
               'runs', ARRAY(
                   SELECT jsonb_build_object('id', r.id, 'scenario', r.scenario, 'preset', r.preset, 'repeat', r.repeat,
                                             'is_baseline', r.record ? 'is_baseline',
                                             'attempt', l.fence, 'superseded', r.superseded, 'outcome', v.outcome,
                                             'headline', v.headline, 'failures', v.verdict -> 'failures',
                                             'summary', v.verdict -> 'summary')
                   FROM runs r JOIN leases l ON l.id = r.lease_id JOIN latest_verdicts v ON v.run_id = r.id
                   WHERE r.job_id = j.id ORDER BY l.fence, r.id
               )
           ) AS "job!: Json<Job>"
           FROM unnest($1::bigint[]) WITH ORDINALITY AS wanted (id, place) JOIN jobs j USING (id)
           JOIN projects p ON p.id = j.project_id JOIN commits c ON (c.project_id, c.sha) = (j.project_id, j.sha)
           LEFT JOIN targets t ON t.id = j.target_id, LATERAL (SELECT ARRAY(
               SELECT jsonb_build_object('source', source, 'requested_by', requested_by, 'ref', git_ref, 'sha_origin', sha_origin,
                   'pull_request', pull_request, 'workflow_run', CASE WHEN workflow_run_id IS NOT NULL
                       THEN jsonb_build_object('id', workflow_run_id, 'attempt', workflow_run_attempt) END)
               FROM request_jobs JOIN requests q ON q.id = request_id WHERE job_id = j.id ORDER BY q.id LIMIT 21
           ) AS requests) asked
           ORDER BY wanted.place"#,
        ids
    );
    Ok(unwrapped(jobs.fetch_all(db).await?))
}

/// For each target, the job that says where the default branch stands: that of its newest judged commit.
/// A partial pass clears only an earlier failure of the same part, so it gives way to any other and to
/// the newest full check. A configuration error on top covers all targets.
pub async fn standing(db: &PgPool, project_id: i64) -> Result<Vec<Job>> {
    let newest = sqlx::query_scalar!(
        r#"SELECT id AS "id!" FROM (
               SELECT DISTINCT ON (j.target_id, j.part) j.id, c.position
               FROM jobs j JOIN commits c USING (project_id, sha) JOIN projects p ON p.id = j.project_id
               LEFT JOIN targets t ON t.id = j.target_id
               WHERE j.project_id = $1 AND j.purpose = 'check' AND c.position IS NOT NULL AND j.outcome <> 'cancelled'
                 AND coalesce(t.name = ANY (p.current_targets), true)
               ORDER BY j.target_id, j.part, c.position DESC, j.id DESC
           ) newest ORDER BY position DESC, id DESC"#,
        project_id
    );
    let is_partial_pass = |job: &Job| job.partial && job.outcome == Some(JobOutcome::Pass);
    let mut standing: Vec<Job> = Vec::new();
    for job in load(db, &newest.fetch_all(db).await?).await? {
        let is_unconfigured = job.planned_runs == 0;
        match standing.iter().position(|held| held.target == job.target) {
            None if is_unconfigured && standing.is_empty() => return Ok(vec![job]),
            None if !is_unconfigured => standing.push(job),
            Some(place) if is_partial_pass(&standing[place]) && !is_partial_pass(&job) => {
                standing[place] = job
            }
            _ => {}
        }
    }
    standing.sort_by(|a, b| a.target.cmp(&b.target));
    Ok(standing)
}

pub async fn log(db: &PgPool, id: i64) -> Result<JobLog> {
    let tail = sqlx::query_scalar!(
        "SELECT (SELECT log_tail FROM leases WHERE job_id = $1 ORDER BY fence DESC LIMIT 1) FROM jobs WHERE id = $1",
        id
    );
    let tail = tail.fetch_optional(db).await?.ok_or_else(|| missing(id))?;
    Ok(JobLog { events: events::of_job(db, id).await?, tail: tail.unwrap_or_default() })
}
