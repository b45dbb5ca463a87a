//! Judges a run from the raw capture that its agent uploaded.

use pacegate_analysis::Digest;
use pacegate_plan::plan::Plan;
use pacegate_plan::run::RunRecord;
use pacegate_store::leases::{self, Lease};
use pacegate_store::{artifacts, runs};
use tokio::sync::Semaphore;

use crate::captures::tasks::{JudgedRun, RunTerms, Subject, Task};
use crate::captures::{Caller, Reading};
use crate::error::{AppError, Result};
use crate::{App, chores, studies};

/// Each holds a verdict in several forms, and a whole fleet can report at once.
static STORING: Semaphore = Semaphore::const_new(4);

/// Nothing for a run that was stored before, or whose job has been cancelled. Its files stay with the job.
pub(crate) async fn accept_run(app: &App, lease: Lease, record: RunRecord) -> Result<Option<i64>> {
    let (plan, profile) = leases::terms(&app.db, lease).await?;
    let (scenario, budget) =
        plan.find(&record.slot).ok_or_else(|| AppError::invalid("the job's plan has no such run"))?;
    if record.is_baseline != plan.is_baseline(&record.slot) {
        return Err(AppError::invalid("this agent is too old to compare two commits; upgrade it"));
    }
    if !artifacts::are_wanted(&app.db, lease).await? {
        return Ok(None);
    }
    let sha256 = match &record.capture {
        Some(path) => artifacts::uploaded(&app.db, lease, path).await?,
        None => None,
    };
    let terms = RunTerms { record, scenario: scenario.clone(), budget: budget.clone(), profile };
    let mut reading = sha256.map(|sha256| Reading::of_stored(app, Caller::Job, sha256));
    let (JudgedRun { record, verdict, envelope }, digest) = match &mut reading {
        Some(reading) => judge(reading, terms, &plan).await?,
        None => (terms.judge(None), None),
    };
    let digest = digest.or_else(|| studies::digest_without_frames(&verdict, &record, profile, &plan));
    let _chore = match reading {
        Some(reading) => reading.into_chore(),
        None => chores::turn().await,
    };
    let _storing = STORING.acquire().await;
    let run_id = runs::record(&app.db, lease, &record, &verdict, &envelope, digest.as_ref()).await?;
    Ok(run_id.inspect(
        |run_id| tracing::info!(job_id = lease.job_id, run_id, outcome = %verdict.outcome, "run judged"),
    ))
}

async fn judge(
    reading: &mut Reading<'_>,
    terms: RunTerms,
    plan: &Plan,
) -> Result<(JudgedRun, Option<Digest>)> {
    let judged: JudgedRun = match reading.answer(&Task::JudgeRun(terms.clone().into())).await? {
        Ok(judged) => judged,
        Err(refusal) => return Ok((terms.judge(Some(Err(refusal.into_message()))), None)),
    };
    if judged.verdict.summary.frames == 0 {
        return Ok((judged, None));
    }
    let setting = studies::setting_of(&judged.verdict, &judged.record, terms.profile, plan);
    // A verdict must be stored even if explaining it breaks down.
    let digest =
        studies::digest_of(reading, Subject { place: 0, choices: terms.scenario.read, setting }).await;
    Ok((judged, digest.ok()))
}
