//! `workflow_dispatch`, and the workflow run that knows its commit.

use pacegate_api::{DeliveryState, RequestSource, ShaOrigin, WorkflowRun};
use pacegate_frames::text::{counted, excerpt, quoted_list};
use pacegate_github::events::{self, Event};
use pacegate_github::pairing::{self, Candidate, RunMatch};
use pacegate_github::{DISPATCH_EVENT, Dispatch};
use pacegate_plan::git::Revision;
use pacegate_store::github::deliveries;
use pacegate_store::github::holds::{self, Hold, Why};
use pacegate_store::github::workflow_runs::{self, StoredRun};
use pacegate_store::jobs::queue::{self, Withdrawal};
use pacegate_store::jobs::requests::NewRequest;

use super::handling::Handling;
use super::{Handled, has_tries_left, ignored};
use crate::error::{AppError, Result};
use crate::intake::Intake;

pub(super) async fn on_dispatch(handling: &mut Handling<'_>, dispatch: &Dispatch) -> Result<Handled> {
    let project = &handling.project;
    if !project.allows(dispatch.workflow()) {
        let (workflow, allowed) = (excerpt(dispatch.workflow(), 100), quoted_list(&project.workflows));
        return ignored(format!("workflow `{workflow}` makes no jobs for {}; only {allowed}", project.name));
    }
    if handling.link.is_none() {
        let request = plan(handling, dispatch, None).await;
        return handling.submit(vec![request]).await;
    }
    if let Some(run) = workflow_runs::of_dispatch(handling.db, handling.delivery.id).await? {
        return measure(handling, dispatch, &run).await;
    }
    let mut found = find_run(handling, dispatch, false).await?;
    // The run's own event has had its chance.
    if found.is_none() && handling.delivery.tries > 0 {
        list_runs(handling, dispatch).await?;
        found = find_run(handling, dispatch, true).await?;
    }
    match found {
        Some(run) => {
            workflow_runs::pair(handling.db, handling.project.id, run.id, handling.delivery.id).await?;
            measure(handling, dispatch, &run).await
        }
        None if has_tries_left(handling.delivery) => {
            if handling.delivery.tries == 0 {
                Intake::fetch_ahead(handling.app, &handling.project);
            }
            Ok(Handled::new(DeliveryState::Pending, "waiting for its workflow run, which knows the commit"))
        }
        None => Err(AppError::invalid("no workflow run fits this dispatch, so its commit is not known")),
    }
}

pub(super) async fn on_run(handling: &mut Handling<'_>, run: &events::WorkflowRun) -> Result<Handled> {
    let project_id = handling.project.id;
    let attempt = WorkflowRun { id: run.id, attempt: run.run_attempt };
    let mut handled =
        Handled::new(DeliveryState::Ignored, "it is not a dispatch of one of the project's workflows");
    if handling.link.is_some() && run.event == DISPATCH_EVENT && handling.project.allows(run.workflow()) {
        handled =
            Handled::new(DeliveryState::Noted, format!("{attempt} is on commit {}", run.head_sha.short()));
        let (stored, is_rerun) = workflow_runs::save(handling.db, project_id, &to_store(run)).await?;
        match stored.dispatch_id {
            None => deliveries::hasten(handling.db, &handling.delivery.repository, DISPATCH_EVENT).await?,
            // GitHub sends no second dispatch.
            Some(id) if is_rerun => {
                if let Event::Dispatch(dispatch) = handling.recall(DISPATCH_EVENT, id).await? {
                    handled = measure(handling, &dispatch, &stored).await?.undone_if_waiting();
                }
            }
            Some(_) => {}
        }
    }
    if run.was_cancelled() {
        let by = format!("GitHub ({attempt})");
        let jobs = queue::withdraw(handling.db, project_id, Withdrawal::WorkflowRun(attempt), &by).await?;
        if jobs > 0 {
            handled = Handled::new(
                DeliveryState::Noted,
                format!("{attempt} was cancelled, and no longer wants {}", counted(jobs, "job")),
            );
        }
    }
    Ok(handled)
}

async fn find_run(
    handling: &mut Handling<'_>,
    dispatch: &Dispatch,
    are_all: bool,
) -> Result<Option<StoredRun>> {
    let sent_at = handling.delivery.sent_at;
    let mut runs =
        workflow_runs::unpaired(handling.db, handling.project.id, sent_at - pairing::WINDOW).await?;
    runs.retain(|run| {
        run.workflow == dispatch.workflow()
            && run.branch == dispatch.short_ref()
            && run.actor.eq_ignore_ascii_case(handling.sender)
    });
    let candidates = runs.iter().map(|run| Candidate {
        title: &run.title,
        sha: run.sha.as_str(),
        created_at: run.created_at,
    });
    match pairing::pair(dispatch, sent_at, &candidates.collect::<Vec<_>>(), are_all) {
        RunMatch::Found(index) => Ok(Some(runs.swap_remove(index))),
        RunMatch::NotYet => Ok(None),
        RunMatch::Ambiguous => Err(AppError::invalid(
            "workflow runs of several commits fit this dispatch; give the workflow the `run-name` that `pacegate init` writes",
        )),
    }
}

async fn list_runs(handling: &mut Handling<'_>, dispatch: &Dispatch) -> Result<()> {
    let Some(link) = handling.link.clone() else { return Ok(()) };
    let since = handling.delivery.sent_at - pairing::WINDOW;
    for run in
        link.repository_of(&handling.project).await?.dispatched_runs(dispatch.workflow(), since).await?
    {
        workflow_runs::note_listed(handling.db, handling.project.id, &to_store(&run)).await?;
    }
    Ok(())
}

fn to_store(run: &events::WorkflowRun) -> StoredRun {
    StoredRun {
        id: run.id,
        attempt: run.run_attempt,
        cancelled: run.was_cancelled(),
        workflow: run.workflow().to_owned(),
        branch: run.head_branch.clone().unwrap_or_default(),
        sha: run.head_sha.clone(),
        actor: run.actor.clone().map(|actor| actor.login).unwrap_or_default(),
        title: run.display_title.clone(),
        created_at: run.created_at,
        dispatch_id: None,
    }
}

/// A refusal is no error here: the run stays paired, and a check run tells whoever is waiting.
async fn measure(handling: &mut Handling<'_>, dispatch: &Dispatch, run: &StoredRun) -> Result<Handled> {
    let attempt = WorkflowRun { id: run.id, attempt: run.attempt };
    if run.cancelled {
        return ignored(format!("{attempt} was cancelled"));
    }
    let request = plan(handling, dispatch, Some(run)).await;
    let handled = handling.submit(vec![request]).await?;
    if handled.state == DeliveryState::Rejected {
        let hold = Hold {
            why: Why::Refused(handled.message.clone()),
            check: None,
            branch: None,
            pull_request: None,
            run: Some(attempt),
            for_merge_group: false,
        };
        holds::add(handling.db, handling.project.id, &run.sha, &hold, handling.delivery.id).await?;
    }
    Ok(handled)
}

async fn plan(
    handling: &mut Handling<'_>,
    dispatch: &Dispatch,
    run: Option<&StoredRun>,
) -> Result<NewRequest> {
    let git_ref =
        dispatch.git_ref.parse::<Revision>().map_err(|error| AppError::invalid(error.to_string()))?;
    let pinned = dispatch.pinned().map_err(AppError::invalid)?;
    let mut ask = handling.ask(
        RequestSource::Webhook,
        git_ref.as_str(),
        dispatch.selection().map_err(AppError::invalid)?,
    );
    ask.request.workflow_run = run.map(|run| WorkflowRun { id: run.id, attempt: run.attempt });
    let intake = handling.intake(run.map(|run| &run.sha))?;
    let (tip, origin) = match run {
        Some(run) => {
            (handling.obtain(&run.sha, false).await.map(|()| run.sha.clone())?, ShaOrigin::WorkflowRun)
        }
        None => (handling.tip_at_receipt(&git_ref).await?, ShaOrigin::TipAtReceipt),
    };
    let sha = match pinned {
        Some(pinned) => intake.ancestor(&pinned, &tip, git_ref.as_str()).await?,
        None => {
            ask.request.sha_origin = origin;
            tip
        }
    };
    intake.plan(&ask, &sha).await
}
