//! How a job leaves the queue, or goes back to it.

use pacegate_api::AttemptEnding;
use pacegate_core::outcome::{JobOutcome, RunOutcome};
use pacegate_core::plan::Slot;
use pacegate_core::text::{counted, printable};
use sqlx::types::Json;

use crate::hosts::SILENCE_SECONDS;
use crate::{PgConnection, PgPool, Result, StoreError, events, notify};

const MAX_LOST_HOSTS: i64 = 2;
/// Bounds a job that takes its agent down every time.
const MAX_INTERRUPTIONS: i64 = 5;

/// An open job, for estimating waits.
pub struct OpenJob {
    pub id: i64,
    pub labels: Vec<String>,
    /// Set while it runs.
    pub host: Option<String>,
    pub seconds_left: f64,
}

/// A queued job that no host can take.
pub struct BlockedJob {
    pub id: i64,
    pub labels: Vec<String>,
    pub blocked_seconds: f64,
}

/// A queued job ends at once. A running one ends when its agent has stopped the game and sent the evidence.
pub async fn cancel(db: &PgPool, job_id: i64, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let job = sqlx::query!("SELECT state, outcome FROM jobs WHERE id = $1 FOR NO KEY UPDATE", job_id);
    let job = job.fetch_optional(&mut *tx).await?.ok_or_else(|| crate::jobs::missing(job_id))?;
    match job.outcome.as_deref() {
        Some("cancelled") => return Ok(()),
        Some(outcome) => {
            return Err(StoreError::Conflict(format!("job {job_id} has already ended: {outcome}")));
        }
        None => {}
    }
    sqlx::query!("UPDATE jobs SET cancelled_by = $2 WHERE id = $1", job_id, by).execute(&mut *tx).await?;
    if job.state == "queued" {
        close(&mut tx, job_id, JobOutcome::Cancelled, &format!("Cancelled by {by}")).await?;
    } else {
        events::on_job(&mut tx, job_id, &format!("{by} asked the host to stop")).await?;
    }
    Ok(tx.commit().await?)
}

/// Decides what becomes of a job whose attempt has just ended. The caller holds the job's row.
pub(crate) async fn after_attempt(
    db: &mut PgConnection,
    job_id: i64,
    ending: AttemptEnding,
    message: &str,
) -> Result<()> {
    let job = sqlx::query!(
        r#"SELECT cancelled_by, planned_runs,
                  (SELECT count(*) FROM leases WHERE job_id = $1 AND ending = 'lost') AS "lost!",
                  (SELECT count(*) FROM leases WHERE job_id = $1 AND ending IN ('interrupted', 'cancelled')) AS "interrupted!"
           FROM jobs WHERE id = $1"#,
        job_id
    )
    .fetch_one(&mut *db)
    .await?;
    if let Some(by) = job.cancelled_by {
        return close(db, job_id, JobOutcome::Cancelled, &format!("Cancelled by {by}")).await;
    }
    let error = match ending {
        AttemptEnding::Completed => None,
        AttemptEnding::Error => Some(message.to_owned()),
        _ if job.lost >= MAX_LOST_HOSTS => Some(format!("its host was lost {MAX_LOST_HOSTS} times")),
        _ if job.interrupted >= MAX_INTERRUPTIONS => {
            Some(format!("it was interrupted {MAX_INTERRUPTIONS} times"))
        }
        _ => return requeue(db, job_id).await,
    };
    conclude(db, job_id, job.planned_runs as usize, error).await
}

async fn requeue(db: &mut PgConnection, job_id: i64) -> Result<()> {
    sqlx::query!("UPDATE jobs SET state = 'queued' WHERE id = $1", job_id).execute(&mut *db).await?;
    events::on_job(db, job_id, "Back in the queue; runs that were finished are kept").await?;
    notify(db).await
}

async fn conclude(db: &mut PgConnection, job_id: i64, planned: usize, error: Option<String>) -> Result<()> {
    let mut runs = sqlx::query!(
        r#"SELECT to_jsonb(v.outcome) AS "outcome!: Json<RunOutcome>",
                  r.scenario, r.preset, r.repeat, v.headline AS "headline!",
                  jsonb_path_exists(v.verdict, '$.checks.* ? (@.measured > @.budget)') AS "over_budget!", r.superseded
           FROM runs r JOIN latest_verdicts v ON v.run_id = r.id WHERE r.job_id = $1 ORDER BY r.id"#,
        job_id
    )
    .fetch_all(&mut *db)
    .await?;
    let doubted = runs.iter().any(|run| run.over_budget);
    runs.retain(|run| !run.superseded);
    let outcomes: Vec<RunOutcome> = runs.iter().map(|run| run.outcome.0).collect();
    let first = |outcome| {
        let run = runs.iter().find(|run| run.outcome.0 == outcome)?;
        let slot =
            Slot { scenario: run.scenario.clone(), preset: run.preset.clone(), repeat: run.repeat as u32 };
        Some(format!("{slot}: {}", run.headline))
    };
    let measured = JobOutcome::of_runs(&outcomes, planned);
    let outcome = if error.is_some() { measured.after_error() } else { measured };
    let message = match outcome {
        JobOutcome::Fail => first(RunOutcome::Fail).unwrap_or_default(),
        JobOutcome::Error => error.unwrap_or_default(),
        JobOutcome::Pass => {
            let caveat =
                if doubted { ", after a spoiled or superseded run that was over budget" } else { "" };
            format!("{} within budget{caveat}", counted(planned, "run"))
        }
        _ => first(RunOutcome::Invalid).unwrap_or_else(|| "some runs are missing".to_owned()),
    };
    close(db, job_id, outcome, &message).await
}

pub(crate) async fn close(
    db: &mut PgConnection,
    job_id: i64,
    outcome: JobOutcome,
    message: &str,
) -> Result<()> {
    sqlx::query!(
        "UPDATE jobs SET state = 'finished', outcome = $2, message = $3, finished_at = now() WHERE id = $1",
        job_id,
        outcome.to_string(),
        printable(message),
    )
    .execute(&mut *db)
    .await?;
    events::on_job(db, job_id, &format!("Ended as {outcome}: {message}")).await
}

/// Running jobs, then queued ones in the order in which they will be handed out. A job is expected to
/// take its playing time plus what checking out and building lately took for its project.
pub async fn open_jobs(db: &PgPool) -> Result<Vec<OpenJob>> {
    let jobs = sqlx::query_as!(
        OpenJob,
        r#"WITH overheads AS MATERIALIZED (
               SELECT p.id AS project_id, (
                   SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) FROM (
                       SELECT extract(epoch FROM l.ended_at - l.started_at)::float8 - j.playing_seconds AS seconds
                       FROM jobs j JOIN leases l ON l.job_id = j.id AND l.fence = 1 AND l.ending = 'completed'
                       WHERE j.project_id = p.id AND j.outcome IN ('pass', 'fail') ORDER BY j.id DESC LIMIT 5
                   ) recent
               ) AS seconds FROM projects p
           )
           SELECT j.id, j.labels, h.name AS "host?",
                  greatest(0, j.playing_seconds + greatest(0, o.seconds)
                              - coalesce(extract(epoch FROM now() - l.started_at)::float8, 0)) AS "seconds_left!"
           FROM jobs j LEFT JOIN overheads o USING (project_id)
           LEFT JOIN leases l ON l.job_id = j.id AND l.ended_at IS NULL LEFT JOIN hosts h ON h.id = l.host_id
           WHERE j.state <> 'finished' ORDER BY j.state = 'queued', j.priority DESC, j.id"#
    );
    Ok(jobs.fetch_all(db).await?)
}

/// Notes which queued jobs have no qualified, online host with their labels, and returns them.
pub async fn blocked_jobs(db: &PgPool) -> Result<Vec<BlockedJob>> {
    sqlx::query!(
        "UPDATE jobs SET blocked_since = CASE WHEN blocked_since IS NULL THEN now() END WHERE id IN (
             SELECT id FROM jobs j WHERE state = 'queued' AND (blocked_since IS NULL) = NOT EXISTS (
                 SELECT FROM hosts h
                 WHERE h.qualified AND h.labels @> j.labels AND h.last_seen_at > now() - make_interval(secs => $1)
             ) FOR NO KEY UPDATE SKIP LOCKED
         )",
        SILENCE_SECONDS
    )
    .execute(db)
    .await?;
    let jobs = sqlx::query_as!(
        BlockedJob,
        r#"SELECT id, labels, extract(epoch FROM now() - blocked_since)::float8 AS "blocked_seconds!"
           FROM jobs WHERE state = 'queued' AND blocked_since IS NOT NULL"#
    );
    Ok(jobs.fetch_all(db).await?)
}

/// Ends a job that has waited too long, unless a host has taken it meanwhile.
pub async fn give_up(db: &PgPool, job_id: i64, reason: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let queued = sqlx::query_scalar!(
        "SELECT planned_runs FROM jobs WHERE id = $1 AND state = 'queued' FOR NO KEY UPDATE",
        job_id
    );
    if let Some(planned) = queued.fetch_optional(&mut *tx).await? {
        conclude(&mut tx, job_id, planned as usize, Some(reason.to_owned())).await?;
    }
    Ok(tx.commit().await?)
}
