//! Computes a new metric for the captures that are already stored, so that its trend has a past.

use std::time::Duration;

use pacegate_api::{ProjectId, Run, RunId};
use pacegate_frames::budget::Budget;
use pacegate_frames::gate::Verdict;
use pacegate_frames::metric::Source;
use pacegate_store::projects::definitions;
use pacegate_store::runs::{self, catch_ups};

use crate::app::App;
use crate::captures::tasks::{RunTerms, Task};
use crate::captures::{Reading, Requester};
use crate::error::Result;
use crate::measurement_lock::BackgroundPermit;

/// Does one run. Returns the time until more is due.
pub(super) async fn step(app: App) -> Result<Option<Duration>> {
    let due_in = catch_ups::next_due(&app.db).await?;
    if due_in != Some(Duration::ZERO) {
        return Ok(due_in);
    }
    let permit = app.measurement_lock.background_permit().await;
    let Some(catch_up) = catch_ups::claim(&app.db).await? else { return Ok(due_in) };
    let Some(run_id) = catch_ups::next_run(&app.db, &catch_up).await? else { return Ok(due_in) };
    // A reading takes its own.
    drop(permit);
    match measure_again(&app, catch_up.project_id, run_id).await? {
        Some((run, afresh, _permit)) => catch_ups::save(&app.db, &catch_up, &run, &afresh).await?,
        None => catch_ups::pass_over(&app.db, &catch_up, run_id).await?,
    }
    Ok(due_in)
}

/// Judges the run as its job planned, but with the metrics now in force. Only the figures of that verdict are used.
async fn measure_again(
    app: &App,
    project_id: ProjectId,
    run_id: RunId,
) -> Result<Option<(Run, Verdict, BackgroundPermit)>> {
    let Some((sha256, plan)) = runs::capture(&app.db, run_id).await? else { return Ok(None) };
    let run = runs::get(&app.db, run_id).await?;
    let Some((scenario, budget)) = plan.find(&run.record.slot) else { return Ok(None) };
    let budget = Budget { metrics: definitions::in_force(&app.db, project_id).await?, ..budget.clone() };
    let terms =
        RunTerms { record: run.record.clone(), scenario: scenario.clone(), budget, profile: run.profile };
    let mut reading = Reading::of_stored(&app.captures, Requester::Visitor, sha256);
    let why_not = match reading.answer::<Verdict>(&Task::JudgeAgain(terms.into())).await? {
        Ok(mut afresh) if has_same_frames(&afresh, &run.verdict) => {
            // The rest of a run's figures are what its host measured then, and never a later release's reading of them.
            afresh.metrics.retain(|metric, _| metric.defined_by(None).source != Source::Run);
            return Ok(Some((run, afresh, reading.into_permit())));
        }
        Ok(_) => "its capture no longer gives the frames that were judged".to_owned(),
        Err(refusal) => refusal.into_message(),
    };
    tracing::warn!(run_id = run_id.0, "a stored run gets no new metrics: {why_not}");
    Ok(None)
}

fn has_same_frames(one: &Verdict, other: &Verdict) -> bool {
    let frames = |it: &Verdict| {
        let sections = Vec::from_iter(it.sections.iter().map(|section| (section.name, section.frames())));
        (it.summary.warmup_frames, it.summary.frames, sections, it.interval_source.clone())
    };
    frames(one) == frames(other)
}
