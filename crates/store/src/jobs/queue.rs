//! The jobs that are waiting or running.

use std::collections::HashMap;

use itertools::Itertools;
use pacegate_api::{Cancellation, JobId, JobState, ProjectId, WorkflowRun};
use pacegate_frames::outcome::JobOutcome;
use pacegate_frames::text::{excerpt, printable};
use pacegate_hardware::needs::Needs;
use pacegate_lab::building::Demand;
use pacegate_lab::fair_share::Waiting;
use pacegate_lab::forge::MergeGroup;
use pacegate_lab::job_outcome::JobEnd;
use pacegate_plan::git::Sha;
use sqlx::PgExecutor;
use sqlx::types::Json;

use super::{affinity, fair_share, outcomes, requests};
use crate::builds::demands;
use crate::github::outbox;
use crate::{PgConnection, PgPool, Result, StoreError, events, execute, from_row, jsonb};

const CANCELLED_AT_ONCE: usize = 100;

/// An open job, for estimating waits.
pub struct OpenJob {
    pub id: JobId,
    pub project: String,
    pub needs: Json<Needs>,
    /// Set while it runs.
    pub host: Option<String>,
    /// Its host is making its build.
    pub is_building: bool,
    /// Set while it is queued, if it measures a stored build.
    pub demand: Option<Demand>,
    pub seconds_left: f64,
    pub preferred_host: Option<String>,
    /// Set with the preferred host, unless the job has a low priority and so waits for as long as that host is busy.
    pub queued_seconds: Option<f64>,
}

/// A queued job that no host can take.
pub struct BlockedJob {
    pub id: JobId,
    pub needs: Json<Needs>,
    pub blocked_seconds: f64,
}

/// A queued job ends at once. A running one ends when its agent has stopped the game and sent the evidence.
pub async fn cancel(db: &PgPool, job_id: JobId, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let outcome = sqlx::query_scalar!("SELECT outcome FROM jobs WHERE id = $1 FOR NO KEY UPDATE", job_id.0);
    match outcome.fetch_optional(&mut *tx).await?.ok_or_else(|| StoreError::missing("job", job_id))? {
        Some(JobOutcome::Cancelled) => return Ok(()),
        Some(outcome) => {
            return Err(StoreError::Conflict(format!("job {job_id} has already ended: {outcome}")));
        }
        None => {}
    }
    stop(&mut tx, job_id, by).await?;
    Ok(tx.commit().await?)
}

/// Cancels the project's open jobs that match, the queued ones first, and returns their ids.
pub async fn cancel_all(
    db: &PgPool,
    project_id: ProjectId,
    which: &Cancellation,
    by: &str,
) -> Result<Vec<JobId>> {
    let wanted = sqlx::query_scalar!(
        "SELECT id FROM jobs j WHERE project_id = $1 AND state <> 'finished' AND cancelled_by IS NULL AND (state = 'queued' OR NOT $2)
           AND (SELECT bool_and(withdrawn OR coalesce(requested_by = $3, true) AND (source = 'backfill' OR NOT $4))
                FROM request_jobs JOIN requests q ON q.id = request_id WHERE job_id = j.id)
         ORDER BY state = 'running', id",
        project_id.0,
        which.queued,
        which.requested_by.as_deref().map(printable),
        which.backfill,
    );
    let mut cancelled = Vec::new();
    for batch in wanted.fetch_all(db).await?.chunks(CANCELLED_AT_ONCE) {
        let mut tx = db.begin().await?;
        let open = sqlx::query_scalar!(
            "SELECT id FROM jobs WHERE id = ANY ($1) AND state <> 'finished' AND (state = 'queued' OR NOT $2) ORDER BY id FOR NO KEY UPDATE",
            batch as _,
            which.queued
        );
        for job_id in open.fetch_all(&mut *tx).await? {
            stop(&mut tx, job_id, by).await?;
            cancelled.push(job_id);
        }
        tx.commit().await?;
    }
    Ok(cancelled)
}

/// The caller holds the row of the job, which is open.
pub(crate) async fn stop(db: &mut PgConnection, job_id: JobId, by: &str) -> Result<()> {
    let state =
        sqlx::query_scalar!("UPDATE jobs SET cancelled_by = $2 WHERE id = $1 RETURNING state", job_id.0, by);
    if state.fetch_one(&mut *db).await? == JobState::Queued {
        outcomes::close(db, job_id, &JobEnd::cancelled(by)).await
    } else {
        events::on_deed(db, job_id, ["", by, " asked the host to stop"]).await?;
        outbox::queue_job(db, job_id).await
    }
}

/// Which requests are no longer wanted.
pub enum Withdrawal<'a> {
    WorkflowRun(WorkflowRun),
    /// Those whose jobs are still queued, unless they are for the commit `except` under the gate of `branch`.
    PullRequest {
        number: i32,
        except: Option<&'a Sha>,
        /// The one that it goes into.
        branch: &'a str,
    },
    /// Those for a merge queue's commit whose jobs are still queued.
    MergeGroup(&'a MergeGroup),
}

/// Cancels the jobs that no other request wants, and returns how many jobs were affected.
pub async fn withdraw(
    db: &mut PgConnection,
    project_id: ProjectId,
    which: Withdrawal<'_>,
    by: &str,
) -> Result<usize> {
    let (run, pull_request, except, branch) = match which {
        Withdrawal::WorkflowRun(run) => (Some(run), None, None, None),
        Withdrawal::PullRequest { number, except, branch } => (None, Some(number), except, Some(branch)),
        Withdrawal::MergeGroup(_) => (None, None, None, None),
    };
    let group = if let Withdrawal::MergeGroup(group) = which { Some(group) } else { None };
    requests::lock_project(db, Some(project_id)).await?;
    let wanted = sqlx::query!(
        "SELECT job_id, request_id FROM requests q JOIN request_jobs ON request_id = q.id JOIN jobs j ON j.id = job_id
         WHERE q.project_id = $1 AND NOT withdrawn AND j.state <> 'finished' AND j.cancelled_by IS NULL
           AND (workflow_run_id = $2 AND workflow_run_attempt = $3 OR q.sha = $7 AND q.git_ref = $8 AND j.state = 'queued'
                OR pull_request = $4 AND j.state = 'queued' AND (q.sha, j.branch_id) IS DISTINCT FROM (
                    $5::text, (SELECT id FROM branches WHERE project_id = $1 AND name = $6 AND is_tracked)
                ))
         ORDER BY job_id FOR NO KEY UPDATE OF j",
        project_id.0,
        run.map(|run| run.id),
        run.map(|run| run.attempt),
        pull_request,
        except.map(Sha::as_str),
        branch.map(printable),
        group.map(|group| group.head.as_str()),
        group.map(|group| excerpt(&group.git_ref, 300)),
    );
    let wanted = wanted.fetch_all(&mut *db).await?;
    for link in &wanted {
        let is_shared = sqlx::query_scalar!(
            r#"UPDATE request_jobs SET withdrawn = true WHERE job_id = $1 AND request_id = $2
               RETURNING EXISTS (SELECT FROM request_jobs WHERE job_id = $1 AND request_id <> $2 AND NOT withdrawn) AS "is_shared!""#,
            link.job_id.0,
            link.request_id.0
        );
        if is_shared.fetch_one(&mut *db).await? {
            events::on_deed(db, link.job_id, ["A request was withdrawn by ", by, "; another still stands"])
                .await?;
        } else {
            stop(db, link.job_id, by).await?;
        }
    }
    Ok(wanted.len())
}

/// Running jobs, then queued ones in the order in which they are expected to be handed out. A job is expected to
/// take its playing time plus what checking out and building lately took for its project.
pub async fn open_jobs(db: &PgPool) -> Result<Vec<OpenJob>> {
    let jobs = sqlx::query!(
        r#"WITH overheads AS MATERIALIZED (
               SELECT p.id AS project_id, p.name AS project, (
                   SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FROM (
                       SELECT extract(epoch FROM l.ended_at - l.started_at)::float8 - j.playing_seconds AS seconds
                       FROM jobs j JOIN leases l ON l.job_id = j.id AND ending = 'completed'
                           AND NOT EXISTS (SELECT FROM leases WHERE job_id = j.id AND fence < l.fence AND NOT is_build)
                       WHERE j.project_id = p.id AND j.outcome IN ('pass', 'fail') ORDER BY j.finished_at DESC LIMIT 5
                   ) recent
               ) AS seconds FROM projects p
           )
           SELECT j.id, project AS "project!", j.project_id, priority, needs,
                  (SELECT name FROM hosts WHERE id = l.host_id) AS host,
                  coalesce(l.is_build, false) AS "is_building!", greatest(0, playing_seconds + greatest(0, o.seconds)
                              - coalesce(extract(epoch FROM now() - l.started_at)::float8, 0)) AS "seconds_left!"
           FROM jobs j JOIN overheads o USING (project_id) LEFT JOIN leases l ON l.job_id = j.id AND l.ended_at IS NULL
           WHERE j.state <> 'finished' ORDER BY j.id"#
    );
    let db = &mut *db.acquire().await?;
    let rows = jobs.fetch_all(&mut *db).await?;
    let firsts = fair_share::firsts(&mut *db).await?;
    let waiting = Vec::from_iter(rows.iter().filter(|row| row.host.is_none()).map(|row| {
        let has_risen = firsts.iter().any(|first| first.id == row.id && first.has_risen);
        from_row!(row => Waiting { id, project_id, priority; has_risen })
    }));
    let mut affinities = affinity::of_jobs(db, &waiting.iter().map(|job| job.id).collect_vec()).await?;
    let stored = rows.iter().filter(|row| row.host.is_none() && row.needs.build_tools.is_some());
    let stored = stored.map(|row| row.id).collect_vec();
    let mut demands =
        if stored.is_empty() { Default::default() } else { demands::of_jobs(db, Some(&stored)).await? };
    let jobs = rows.into_iter().map(|row| {
        let affinity = affinities.remove(&row.id);
        from_row!(row => OpenJob {
            id, project, needs, host, is_building, seconds_left;
            demand: demands.remove(&row.id),
            queued_seconds: affinity.as_ref().filter(|it| it.priority >= 0).map(|it| it.queued_seconds),
            preferred_host: affinity.map(|it| it.host.name),
        })
    });
    let (mut jobs, queued): (Vec<_>, Vec<_>) = jobs.partition(|job| job.host.is_some());
    let mut queued: HashMap<JobId, OpenJob> = queued.into_iter().map(|job| (job.id, job)).collect();
    let in_order = fair_share::turns(db, None).await?.forecast(waiting, |id| queued[&id].seconds_left);
    jobs.extend(in_order.iter().filter_map(|job| queued.remove(&job.id)));
    Ok(jobs)
}

/// The different needs of the queued jobs, which are few however long the queue is. It skips
/// through an index from each to the next.
pub async fn queued_needs(db: impl PgExecutor<'_>) -> Result<Vec<Needs>> {
    let needs = sqlx::query_scalar!(
        r#"WITH RECURSIVE different AS (
               (SELECT needs, queued_needs FROM jobs WHERE queued_needs IS NOT NULL ORDER BY queued_needs LIMIT 1)
               UNION ALL SELECT next.* FROM different last, LATERAL (
                   SELECT needs, queued_needs FROM jobs WHERE queued_needs > last.queued_needs ORDER BY queued_needs LIMIT 1
               ) next
           )
           SELECT needs AS "needs!: Json<Needs>" FROM different"#
    );
    Ok(needs.fetch_all(db).await?.into_iter().map(|needs| needs.0).collect())
}

/// Notes since when the queued jobs with these needs or ids, and no others, have had no host, and returns them.
pub async fn block(db: &PgPool, unmet: &[Needs], ids: &[JobId]) -> Result<Vec<BlockedJob>> {
    execute!(
        db,
        "UPDATE jobs SET blocked_since = CASE WHEN blocked_since IS NULL THEN now() END WHERE id IN (
             SELECT id FROM jobs WHERE state = 'queued' AND (blocked_since IS NULL) = (needs IN (SELECT jsonb_array_elements($1)) OR id = ANY ($2))
             FOR NO KEY UPDATE SKIP LOCKED
         )",
        jsonb(&unmet),
        ids as _
    )?;
    let jobs = sqlx::query_as!(
        BlockedJob,
        r#"SELECT id, needs, extract(epoch FROM now() - blocked_since)::float8 AS "blocked_seconds!"
           FROM jobs WHERE state = 'queued' AND blocked_since IS NOT NULL"#
    );
    Ok(jobs.fetch_all(db).await?)
}

/// Ends a job that has waited too long, unless a host has taken it meanwhile.
pub async fn give_up(db: &PgPool, job_id: JobId, reason: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let queued = sqlx::query_scalar!(
        "SELECT id FROM jobs WHERE id = $1 AND state = 'queued' FOR NO KEY UPDATE",
        job_id.0
    );
    if queued.fetch_optional(&mut *tx).await?.is_some() {
        outcomes::conclude(&mut tx, job_id, Some(reason)).await?;
    }
    Ok(tx.commit().await?)
}

/// Queued jobs that only one host may take, and that it has not been able to take for a day.
pub async fn stranded(db: &PgPool) -> Result<Vec<JobId>> {
    let ids = sqlx::query_scalar!(
        "SELECT j.id FROM jobs j JOIN hosts h ON h.id = j.host_id
         WHERE j.state = 'queued' AND j.queued_at < now() - interval '1 day'
           AND (h.health <> 'qualified' OR NOT EXISTS (SELECT FROM leases WHERE host_id = h.id AND coalesce(ended_at, now()) > now() - interval '1 hour'))"
    );
    Ok(ids.fetch_all(db).await?)
}
