//! Gathers what decides a job's outcome, and stores the decision. The rules are in [`pacegate_lab::job_outcome`].

use pacegate_api::JobId;
use pacegate_frames::outcome::JobOutcome;
use pacegate_frames::text::printable;
use pacegate_lab::job_outcome::{self, AttemptEnding, Attempts, Decision, Evidence, JobEnd};

use super::{affinity, reruns};
use crate::github::outbox;
use crate::regressions::series;
use crate::runs::judged;
use crate::{PgConnection, Result, Topic, events, execute, hosts, wake};

/// For a job whose attempt has just ended. The caller holds the job's row.
pub(super) async fn after_attempt(db: &mut PgConnection, job_id: JobId, reason: &str) -> Result<()> {
    let job = sqlx::query!(
        r#"SELECT cancelled_by, host_id, needs,
                  ARRAY(SELECT ending FROM leases WHERE job_id = $1 ORDER BY fence) AS "endings!: Vec<AttemptEnding>",
                  (SELECT name FROM leases JOIN hosts h ON h.id = host_id WHERE job_id = $1 ORDER BY fence DESC LIMIT 1) AS "host!"
           FROM jobs WHERE id = $1"#,
        job_id.0
    );
    let job = job.fetch_one(&mut *db).await?;
    let may_move = job.host_id.is_none() && job.endings.last() == Some(&AttemptEnding::Disturbed);
    let hosts = if may_move { hosts::list(&mut *db).await? } else { Vec::new() };
    let others = hosts.iter().filter(|host| host.name != job.host && host.can_take(&job.needs));
    let attempts = Attempts {
        endings: &job.endings,
        reason,
        cancelled_by: job.cancelled_by.as_deref(),
        other_host: others.min_by_key(|host| host.job_id.is_some()).map(|host| host.name.as_str()),
    };
    match job_outcome::decide(&attempts) {
        Decision::Retry { on } => {
            requeue(db, job_id, on, job.endings.last() == Some(&AttemptEnding::Built)).await
        }
        Decision::Cancel { by } => close(db, job_id, &JobEnd::cancelled(by)).await,
        Decision::Conclude { error } => conclude(db, job_id, error.as_deref()).await,
    }
}

/// For a job that gets no further attempt, or whose evidence has changed since its end.
pub(super) async fn conclude(db: &mut PgConnection, job_id: JobId, error: Option<&str>) -> Result<()> {
    let evidence = evidence(db, job_id).await?;
    let end = evidence.conclude(error);
    if end.outcome == JobOutcome::Fail {
        reruns::count_in(db, job_id, &evidence.earlier_runs).await?;
    }
    close(db, job_id, &end).await?;
    affinity::choose_home(db, job_id).await
}

async fn evidence(db: &mut PgConnection, job_id: JobId) -> Result<Evidence> {
    let job = sqlx::query!(
        r#"SELECT plan AS "plan!", ARRAY(SELECT digest FROM accepted_workloads WHERE project_id = j.project_id) AS "accepted!"
           FROM jobs j WHERE id = $1"#,
        job_id.0
    );
    let job = job.fetch_one(&mut *db).await?;
    Ok(Evidence {
        job_id,
        plan: job.plan.0,
        runs: judged::of_job(&mut *db, job_id).await?,
        earlier_runs: reruns::earlier(db, job_id).await?,
        accepted_workloads: job.accepted,
    })
}

async fn requeue(
    db: &mut PgConnection,
    job_id: JobId,
    preferred_host: Option<&str>,
    is_built: bool,
) -> Result<()> {
    execute!(
        &mut *db,
        "UPDATE jobs SET state = 'queued', queued_at = now(), preferred_host_id = (SELECT id FROM hosts WHERE name = $2) WHERE id = $1",
        job_id.0,
        preferred_host
    )?;
    let news = if is_built {
        "Back in the queue, to be measured"
    } else {
        "Back in the queue; runs that were finished are kept"
    };
    events::on_job(db, job_id, news).await?;
    outbox::queue_job(db, job_id).await?;
    wake(db, Topic::Work).await
}

/// The failed runs of a job count against the later jobs of its commit, even if it was cancelled.
pub(super) async fn close(db: &mut PgConnection, job_id: JobId, end: &JobEnd) -> Result<()> {
    save(db, job_id, end).await?;
    if matches!(end.outcome, JobOutcome::Fail | JobOutcome::Cancelled) {
        for later in reruns::overtaking(db, job_id).await? {
            let evidence = evidence(db, later).await?;
            let end = evidence.conclude(None);
            if end.outcome == JobOutcome::Fail {
                reruns::count_in(db, later, &evidence.earlier_runs).await?;
                save(db, later, &end).await?;
            }
        }
    }
    Ok(())
}

async fn save(db: &mut PgConnection, job_id: JobId, JobEnd { outcome, message }: &JobEnd) -> Result<()> {
    let cancelled_by = sqlx::query_scalar!(
        "UPDATE jobs SET state = 'finished', outcome = $2, message = $3, finished_at = coalesce(finished_at, now())
         WHERE id = $1 RETURNING cancelled_by",
        job_id.0,
        outcome as _,
        printable(message),
    );
    let cancelled_by = cancelled_by.fetch_one(&mut *db).await?;
    series::note_job(db, job_id).await?;
    match cancelled_by.filter(|_| *outcome == JobOutcome::Cancelled) {
        Some(by) => events::on_deed(db, job_id, ["Ended as cancelled: Cancelled by ", &by, ""]).await?,
        None => events::on_job(db, job_id, &format!("Ended as {outcome}: {message}")).await?,
    }
    outbox::queue_job(db, job_id).await
}
