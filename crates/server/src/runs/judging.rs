//! Judges a run from the raw capture that its agent uploaded.

use pacegate_analysis::CachedFindings;
use pacegate_api::RunId;
use pacegate_plan::plan::Plan;
use pacegate_plan::run::RunRecord;
use pacegate_store::jobs::leases::{self, Lease};
use pacegate_store::runs;
use pacegate_store::runs::{artifacts, cached_findings};

use super::captured::{self, CapturedRun};
use super::{screenshots, stacks};
use crate::app::App;
use crate::captures::tasks::{Judgement, RunInFile, RunTerms, Task};
use crate::captures::{Reading, Requester};
use crate::error::{AppError, Result};

/// Nothing for a run that was stored before, or whose job has been cancelled. Its files stay with the job.
pub(crate) async fn accept_run(app: &App, lease: Lease, mut record: RunRecord) -> Result<Option<RunId>> {
    let (plan, profile) = leases::terms(&app.db, lease).await?;
    let (scenario, budget) =
        plan.find(&record.slot).ok_or_else(|| AppError::invalid("the job's plan has no such run"))?;
    if plan.supplied_build.is_some() {
        record.workload.push_str(pacegate_api::SUPPLIED_WORKLOAD);
    }
    if !artifacts::are_wanted(&app.db, lease).await? {
        return Ok(None);
    }
    let sha256 = match record.evidence.capture() {
        Some(path) => artifacts::uploaded(&app.db, lease, path).await?,
        None => None,
    };
    let stacks = stacks::of_lease(app, lease, &record).await?;
    let stacks_sha256 = stacks.iter().flatten().next().map(|stored| stored.sha256.clone());
    let terms = RunTerms { record, scenario: scenario.clone(), budget: budget.clone(), profile };
    let mut reading =
        sha256.map(|sha256| Reading::of_stored(&app.captures, Requester::Job, sha256).with_stacks(stacks));
    let (Judgement { record, mut verdict, envelope }, findings) = match &mut reading {
        Some(reading) => judge(app, reading, terms, &plan, stacks_sha256.as_deref()).await?,
        None => (terms.judge(None), None),
    };
    let findings = findings.or_else(|| captured::findings_without_frames(&verdict, &record, profile, &plan));
    let permit = match reading {
        Some(reading) => reading.into_permit(),
        None => app.measurement_lock.background_permit().await,
    };
    verdict.add_screenshot_notes(screenshots::against_default_branch(app, lease.job_id, &record).await?);
    let storing = app.captures.storing_runs.acquire().await;
    let run_id = runs::record(&app.db, lease, &record, &verdict, &envelope, findings.as_ref()).await?;
    drop((permit, storing));
    if let Some(run_id) = run_id.filter(|_| findings.is_some() && stacks_sha256.is_some())
        && let Err(error) = explain_with_symbols(app, run_id).await
    {
        tracing::warn!(run_id = run_id.0, error = error.message, "uploaded symbols could not be applied");
    }
    Ok(run_id.inspect(
        |RunId(run_id)| tracing::info!(job_id = lease.job_id.0, run_id, outcome = %verdict.outcome, "run judged"),
    ))
}

/// Symbols that were uploaded before the run apply before its job ends, so that its check run has their names.
async fn explain_with_symbols(app: &App, run_id: RunId) -> Result<()> {
    if cached_findings::get(&app.db, run_id).await?.is_none() {
        CapturedRun::from(&runs::get(&app.db, run_id).await?).findings(app).await?;
    }
    Ok(())
}

async fn judge(
    app: &App,
    reading: &mut Reading<'_>,
    terms: RunTerms,
    plan: &Plan,
    stacks_sha256: Option<&str>,
) -> Result<(Judgement, Option<CachedFindings>)> {
    let judged: Judgement = match reading.answer(&Task::JudgeRun(terms.clone().into())).await? {
        Ok(judged) => judged,
        Err(refusal) => return Ok((terms.judge(Some(Err(refusal.into_message()))), None)),
    };
    if judged.verdict.summary.frames == 0 {
        return Ok((judged, None));
    }
    let setting = captured::setting_of(&judged.verdict, &judged.record, terms.profile, plan);
    let run = RunInFile { place: 0, choices: terms.scenario.read, setting };
    // A verdict must be stored even if explaining it breaks down.
    let findings = captured::findings_of(reading, run.clone()).await.ok();
    if let Some(sha256) = stacks_sha256
        && let Err(error) = stacks::note_wanted(app, reading, run, sha256).await
    {
        tracing::warn!(error = error.message, "the modules of a run's stacks could not be listed");
    }
    Ok((judged, findings))
}
