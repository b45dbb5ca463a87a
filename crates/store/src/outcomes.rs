//! What becomes of a job when an attempt ends.

use pacegate_api::AttemptEnding;
use pacegate_frames::outcome::{JobOutcome, RunOutcome};
use pacegate_frames::text::{counted, printable};
use pacegate_hardware::needs::Needs;
use pacegate_plan::plan::Slot;
use sqlx::types::Json;

use crate::leases::Lease;
use crate::{PgConnection, Result, comparisons, events, histories, hosts, notify, reruns, workloads};

const MAX_LOST_HOSTS: i64 = 2;
const MAX_DISTURBED_HOSTS: i64 = 2;
/// Bounds a job that takes its agent down every time.
const MAX_INTERRUPTIONS: i64 = 5;
pub(crate) const JOBS_THAT_CHOOSE_A_HOME: i64 = 20;

/// Decides what becomes of a job whose attempt has just ended. The caller holds the job's row.
pub(crate) async fn after_attempt(
    db: &mut PgConnection,
    lease: Lease,
    ending: AttemptEnding,
    message: &str,
) -> Result<()> {
    let job_id = lease.job_id;
    let job = sqlx::query!(
        r#"SELECT cancelled_by, host_id, needs AS "needs: Json<Needs>",
                  (SELECT count(*) FROM leases WHERE job_id = $1 AND ending = 'disturbed') AS "disturbed!",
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
    if ending == AttemptEnding::Disturbed
        && job.host_id.is_none()
        && job.disturbed < MAX_DISTURBED_HOSTS
        && hand_on(db, lease, &job.needs).await?
    {
        return requeue(db, job_id).await;
    }
    let error = match ending {
        AttemptEnding::Completed | AttemptEnding::Disturbed => None,
        AttemptEnding::Error => Some(message.to_owned()),
        _ if job.lost >= MAX_LOST_HOSTS => Some(format!("its host was lost {MAX_LOST_HOSTS} times")),
        _ if job.interrupted >= MAX_INTERRUPTIONS => {
            let last = if message.is_empty() { String::new() } else { format!(", last because {message}") };
            Some(format!("it was interrupted {MAX_INTERRUPTIONS} times{last}"))
        }
        _ => return requeue(db, job_id).await,
    };
    conclude(db, job_id, error).await
}

/// Reserves the job for another host that could take it, if there is one.
async fn hand_on(db: &mut PgConnection, lease: Lease, needs: &Needs) -> Result<bool> {
    let mut others = hosts::list(&mut *db).await?;
    others.retain(|host| host.can_take(needs));
    others.sort_by_key(|host| host.job_id.is_some());
    let names: Vec<String> = others.into_iter().map(|host| host.name).collect();
    let reserved = sqlx::query_scalar!(
        "UPDATE jobs SET preferred_host_id = (
             SELECT id FROM hosts WHERE name = ANY ($2) AND id <> (SELECT host_id FROM leases WHERE id = $3)
             ORDER BY array_position($2, name) LIMIT 1
         ) WHERE id = $1 RETURNING preferred_host_id",
        lease.job_id,
        &names,
        lease.id
    );
    Ok(reserved.fetch_one(db).await?.is_some())
}

async fn requeue(db: &mut PgConnection, job_id: i64) -> Result<()> {
    sqlx::query!("UPDATE jobs SET state = 'queued', queued_at = now() WHERE id = $1", job_id)
        .execute(&mut *db)
        .await?;
    events::on_job(db, job_id, "Back in the queue; runs that were finished are kept").await?;
    notify(db).await
}

pub(crate) async fn conclude(db: &mut PgConnection, job_id: i64, error: Option<String>) -> Result<()> {
    let (outcome, message) = match comparisons::conclusion(db, job_id, error.as_deref()).await? {
        Some(conclusion) => conclusion,
        None => conclusion(db, job_id, error).await?,
    };
    close(db, job_id, outcome, &message).await?;
    choose_home(db, job_id).await
}

async fn conclusion(
    db: &mut PgConnection,
    job_id: i64,
    error: Option<String>,
) -> Result<(JobOutcome, String)> {
    let planned = sqlx::query_scalar!("SELECT planned_runs FROM jobs WHERE id = $1", job_id);
    let planned = planned.fetch_one(&mut *db).await? as usize;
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
    let told = |outcome| {
        let mut alike = runs.iter().filter(|run| run.outcome.0 == outcome);
        // Earlier spoiled runs may have been made good since.
        let run = if outcome == RunOutcome::Spoiled { alike.next_back() } else { alike.next() }?;
        let slot =
            Slot { scenario: run.scenario.clone(), preset: run.preset.clone(), repeat: run.repeat as u32 };
        Some(format!("{slot}: {}", run.headline))
    };
    let measured = JobOutcome::of_runs(&outcomes, planned);
    let outcome = if error.is_some() { measured.after_error() } else { measured };

    let earlier = reruns::earlier(db, job_id).await?;
    let failed_before = earlier.first().filter(|run| run.has_failed);
    if !earlier.is_empty() && (outcome == JobOutcome::Fail || failed_before.is_some()) {
        reruns::count_in(db, job_id, &earlier).await?;
    }
    if let Some(run) = failed_before.filter(|_| outcome != JobOutcome::Fail) {
        let failed = earlier.iter().filter(|run| run.has_failed).count();
        let judged = earlier.len() + outcomes.iter().filter(|it| it.is_trustworthy()).count();
        let (first, headline) =
            (format!("job {}, {} / {}", run.job_id, run.scenario, run.preset), &run.headline);
        let message = format!(
            "This commit is flaky: {failed} of its {judged} runs failed, first in {first}: {headline}"
        );
        return Ok((JobOutcome::Fail, message));
    }
    let message = match outcome {
        JobOutcome::Fail => told(RunOutcome::Fail).unwrap_or_default(),
        JobOutcome::Error => error.unwrap_or_default(),
        JobOutcome::Pass => {
            let within = format!("{} within budget", counted(planned, "run"));
            if let Some(change) = workloads::unaccepted(db, job_id).await?.first() {
                let advice =
                    format!("If that is meant, an admin can accept it with `pacegate job accept {job_id}`");
                return Ok((JobOutcome::Inconclusive, format!("{within}, but {change}. {advice}")));
            }
            within + if doubted { ", after a spoiled or superseded run that was over budget" } else { "" }
        }
        _ => told(RunOutcome::Invalid)
            .or_else(|| told(RunOutcome::Spoiled))
            .unwrap_or_else(|| "some runs are missing".to_owned()),
    };
    Ok((outcome, message))
}

/// By majority, so that a stand-in for a day does not take a target's series over.
async fn choose_home(db: &mut PgConnection, job_id: i64) -> Result<()> {
    sqlx::query!(
        "WITH chosen AS (
             SELECT target_id, (
                 SELECT mode() WITHIN GROUP (ORDER BY host_id) FROM (
                     SELECT l.host_id FROM jobs j,
                     LATERAL (SELECT position FROM commits WHERE (project_id, sha) = (j.project_id, j.sha) LIMIT 1) c,
                     LATERAL (SELECT host_id FROM leases WHERE job_id = j.id AND ending = 'completed' LIMIT 1) l
                     WHERE j.target_id = ended.target_id AND j.purpose IN ('check', 'fill') AND j.outcome IN ('pass', 'fail') AND c.position IS NOT NULL
                     ORDER BY j.id DESC LIMIT $2
                 ) recent
             ) AS host_id FROM jobs ended WHERE id = $1 LIMIT 1
         )
         UPDATE targets t SET home_host_id = host_id FROM chosen WHERE t.id = target_id AND host_id IS NOT NULL AND home_host_id IS DISTINCT FROM host_id",
        job_id,
        JOBS_THAT_CHOOSE_A_HOME
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Also for a job that is cancelled, whose failed runs are evidence all the same.
pub(crate) async fn close(
    db: &mut PgConnection,
    job_id: i64,
    outcome: JobOutcome,
    message: &str,
) -> Result<()> {
    set_outcome(db, job_id, outcome, message).await?;
    if matches!(outcome, JobOutcome::Fail | JobOutcome::Cancelled) {
        for later in reruns::overtaking(db, job_id).await? {
            if let (JobOutcome::Fail, message) = conclusion(db, later, None).await? {
                set_outcome(db, later, JobOutcome::Fail, &message).await?;
            }
        }
    }
    Ok(())
}

async fn set_outcome(db: &mut PgConnection, job_id: i64, outcome: JobOutcome, message: &str) -> Result<()> {
    sqlx::query!(
        "UPDATE jobs SET state = 'finished', outcome = $2, message = $3, finished_at = coalesce(finished_at, now()) WHERE id = $1",
        job_id,
        outcome.to_string(),
        printable(message),
    )
    .execute(&mut *db)
    .await?;
    histories::note_job(db, job_id).await?;
    events::on_job(db, job_id, &format!("Ended as {outcome}: {message}")).await
}
