//! Reading jobs. Their outlook is the server's to fill in.

use pacegate_api::{Job, JobFilter, JobLog};
use pacegate_frames::outcome::JobOutcome;
use pacegate_frames::text::printable;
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
    // One of three branches runs, each on its own index: by host, by project, or among the open jobs. With `=` for
    // BETWEEN, Postgres would go back through every project's jobs to find those of a quiet one.
    let ids = sqlx::query_scalar!(
        r#"WITH wanted AS (SELECT id FROM projects WHERE coalesce(name = $1, true) AND coalesce(name = ANY ($6), true))
           SELECT id AS "id!" FROM (
               (SELECT DISTINCT job_id AS id FROM leases l,
                LATERAL (SELECT FROM jobs WHERE id = job_id AND project_id IN (SELECT id FROM wanted) AND coalesce(state = $3, true) LIMIT 1) j
                WHERE coalesce($3, 'finished') = 'finished' AND host_id = (SELECT id FROM hosts WHERE name = $2) AND job_id < $4
                ORDER BY job_id DESC LIMIT $5)
               UNION ALL SELECT j.id FROM wanted, LATERAL (
                   SELECT id FROM jobs WHERE project_id BETWEEN wanted.id AND wanted.id AND coalesce(state = $3, true) AND id < $4
                   ORDER BY project_id DESC, id DESC LIMIT $5
               ) j WHERE coalesce($3, 'finished') = 'finished' AND $2::text IS NULL
               UNION ALL SELECT id FROM jobs j
               WHERE $3 <> 'finished' AND state <> 'finished' AND state = $3 AND id < $4 AND project_id IN (SELECT id FROM wanted)
                 AND ($2::text IS NULL OR EXISTS (SELECT FROM leases l JOIN hosts h ON h.id = l.host_id WHERE job_id = j.id AND h.name = $2 OFFSET 0))
           ) found ORDER BY id DESC LIMIT $5"#,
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
        r#"SELECT json_build_object(
               'id', j.id, 'project', p.name, 'target', coalesce(t.name, 'all'), 'labels', j.labels, 'sha', j.sha,
               'purpose', j.purpose, 'base_sha', j.base_sha, 'bisection_id', j.bisection_id,
               'config_sha', j.config_sha, 'subject', c.subject, 'state', j.state, 'outcome', j.outcome, 'message', j.message,
               'partial', j.part IS NOT NULL, 'provisional', coalesce(j.plan -> 'provisional', '[]'),
               'cancelled_by', j.cancelled_by, 'planned_runs', j.planned_runs, 'created_at', j.created_at, 'finished_at', j.finished_at,
               'from_fork', j.from_fork, 'needs', j.needs, 'priority', j.priority, 'request', asked.requests[1], 'shared_with', asked.requests[2:],
               'attempts', ARRAY(
                   SELECT json_build_object('number', l.fence, 'host', h.name, 'profile', e.profile, 'phase', l.phase,
                                             'ending', l.ending, 'reason', l.reason, 'started_at', l.started_at, 'ended_at', l.ended_at)
                   FROM leases l JOIN hosts h ON h.id = l.host_id JOIN epochs e ON e.id = l.epoch_id
                   WHERE l.job_id = j.id ORDER BY l.fence
               ),
               'workload_changes', ARRAY(
                   SELECT change || jsonb_build_object('accepted_by', (
                       SELECT accepted_by FROM accepted_workloads WHERE project_id = j.project_id AND digest = change ->> 'digest'
                   )) FROM jsonb_array_elements(j.plan -> 'workload_changes') change
               ),
               'runs', coalesce(told.own, '[]'), 'earlier_runs', coalesce(told.earlier, '[]')
           ) AS "job!: Json<Job>"
           FROM unnest($1::bigint[]) WITH ORDINALITY AS wanted (id, place) JOIN jobs j USING (id)
           JOIN projects p ON p.id = j.project_id JOIN commits c ON (c.project_id, c.sha) = (j.project_id, j.sha)
           LEFT JOIN targets t ON t.id = j.target_id, LATERAL (SELECT ARRAY(
               SELECT json_build_object('source', source, 'requested_by', requested_by, 'ref', git_ref, 'sha_origin', sha_origin,
                   'pull_request', pull_request, 'workflow_run', CASE WHEN workflow_run_id IS NOT NULL
                       THEN json_build_object('id', workflow_run_id, 'attempt', workflow_run_attempt) END)
               FROM request_jobs JOIN requests q ON q.id = request_id WHERE job_id = j.id ORDER BY q.id LIMIT 21
           ) AS requests) asked, LATERAL (
               SELECT json_agg(run ORDER BY fence, id) FILTER (WHERE job_id = j.id) AS own,
                      json_agg(run ORDER BY id) FILTER (WHERE job_id <> j.id) AS earlier
               FROM (
                   SELECT r.id, r.job_id, l.fence, json_build_object(
                       'id', r.id, 'scenario', r.scenario, 'preset', r.preset, 'repeat', r.repeat, 'is_baseline', r.is_baseline,
                       'attempt', l.fence, 'superseded', r.superseded, 'outcome', v.outcome, 'headline', v.headline,
                       'reasons', coalesce(v.gist -> 'reasons', '[]'), 'failures', v.gist -> 'failures', 'summary', v.gist -> 'summary'
                   ) AS run
                   FROM unnest(ARRAY(SELECT id FROM runs WHERE job_id = j.id) || j.earlier_runs) run_id,
                   LATERAL (SELECT id, job_id, lease_id, scenario, preset, repeat, is_baseline, superseded FROM runs WHERE id = run_id LIMIT 1) r,
                   LATERAL (SELECT fence FROM leases WHERE id = r.lease_id LIMIT 1) l, LATERAL (
                       SELECT outcome, headline, verdict - 'checks' AS gist FROM verdicts WHERE verdicts.run_id = r.id ORDER BY id DESC LIMIT 1
                   ) v
               ) each
           ) told
           ORDER BY wanted.place"#,
        ids
    );
    Ok(unwrapped(jobs.fetch_all(db).await?))
}

/// For each target, the job that says where the default branch stands: that of its newest judged commit.
/// A partial pass clears only an earlier failure of the same part, so it gives way to any other and to
/// the newest full check. A configuration error on top covers all targets.
pub async fn standing(db: &PgPool, project_id: i64) -> Result<Vec<Job>> {
    // Walks down from the tip. Nothing below a target's newest full check can matter.
    let newest = sqlx::query_scalar!(
        r#"WITH current AS (
               SELECT t.id FROM targets t JOIN projects p ON p.id = t.project_id WHERE p.id = $1 AND coalesce(t.name = ANY (p.current_targets), true)
           ), whole AS (
               SELECT t.id AS target_id, newest.* FROM current t LEFT JOIN LATERAL (
                   SELECT j.id, c.position FROM commits c, LATERAL (
                       SELECT id FROM (SELECT * FROM jobs WHERE project_id = $1 AND sha = c.sha OFFSET 0) j
                       WHERE target_id = t.id AND part IS NULL AND purpose = 'check' AND outcome <> 'cancelled' ORDER BY id DESC LIMIT 1
                   ) j
                   WHERE c.project_id = $1 AND c.position IS NOT NULL AND (
                       SELECT part IS NULL FROM jobs WHERE project_id = $1 AND purpose = 'check' AND target_id = t.id ORDER BY part IS NULL DESC LIMIT 1
                   ) ORDER BY c.position DESC LIMIT 1
               ) newest ON true
           ), others AS (
               SELECT w.target_id, parts.part, coalesce(w.position, 0) AS floor FROM whole w, LATERAL (
                   SELECT DISTINCT part FROM jobs WHERE project_id = $1 AND purpose = 'check' AND target_id = w.target_id AND (part IS NULL) < true
               ) parts
               UNION ALL SELECT NULL, NULL, coalesce((SELECT max(position) FROM whole), 0)
               WHERE EXISTS (SELECT FROM jobs WHERE project_id = $1 AND purpose = 'check' AND target_id IS NULL)
           )
           SELECT id AS "id!" FROM (
               SELECT id, position FROM whole WHERE id IS NOT NULL
               UNION ALL SELECT newest.* FROM others o, LATERAL (
                   SELECT j.id, c.position FROM commits c, LATERAL (
                       SELECT id FROM (SELECT * FROM jobs WHERE project_id = $1 AND sha = c.sha OFFSET 0) j
                       WHERE (target_id, part) IS NOT DISTINCT FROM (o.target_id, o.part) AND purpose = 'check' AND outcome <> 'cancelled'
                       ORDER BY id DESC LIMIT 1
                   ) j WHERE c.project_id = $1 AND c.position >= o.floor ORDER BY c.position DESC LIMIT 1
               ) newest
           ) found ORDER BY position DESC, id DESC"#,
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
