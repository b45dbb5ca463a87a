//! Pull requests and merge requests. A fork's commit waits until a writer has approved that very commit.

use pacegate_api::{DeliveryState, RequestSource};
use pacegate_frames::text::counted;
use pacegate_lab::forge::PullRequest;
use pacegate_lab::merge::Gate;
use pacegate_lab::trigger::{Occasion, Trigger};
use pacegate_plan::git::Sha;
use pacegate_store::github::holds::{self, Hold, Why};
use pacegate_store::github::pull_requests;
use pacegate_store::jobs::queue::{self, Withdrawal};
use pacegate_store::jobs::requests::NewRequest;

use super::handling::{Handling, why_held};
use super::{Handled, ignored};
use crate::error::Result;
use crate::intake::{Ask, Intake};
use crate::mirror::commits::Changes;

/// `approves` says that the sender is a writer who has just approved its head.
pub(super) async fn on_change(
    handling: &mut Handling<'_>,
    pull: &PullRequest,
    approves: bool,
) -> Result<Handled> {
    let (project_id, number, sha) = (handling.project.id, pull.number, &pull.head);
    let mut triggers = handling.triggers(Occasion::PullRequest).await?;
    if triggers.is_empty() {
        return ignored(format!("{} has no trigger for pull requests", handling.project.name));
    }
    let Some(is_surely_newest) =
        pull_requests::note_head(handling.db, project_id, number, sha, pull.updated_at).await?
    else {
        return ignored(format!("pull request {number} has changed since"));
    };
    triggers.retain(|trigger| handling.project.is_covered_by(trigger, &pull.into));
    let is_open = pull.is_open;
    if is_open && !pull.is_draft {
        if approves {
            holds::approve(handling.db, project_id, sha, handling.sender).await?;
        }
        holds::release(handling.db, project_id, sha, number).await?;
    }
    let mut handled = match () {
        () if !is_open => ignored(format!("pull request {number} is closed")),
        () if pull.is_draft => ignored(format!("pull request {number} is a draft")),
        () if triggers.is_empty() => ignored("no trigger covers its base branch"),
        () if pull.is_from_fork && !handling.can_ask_for_approval() => {
            ignored("only the GitHub App can ask for a fork's approval")
        }
        () => match measure(handling, pull, triggers).await {
            // No error, so that an earlier skip does not outlive it.
            Err(error) if handling.is_final(&error) => {
                holds::release(handling.db, project_id, sha, number).await?;
                hold(handling, pull, None, None, Why::Refused(error.message.clone())).await?;
                Ok(Handled::new(DeliveryState::Rejected, error.message))
            }
            handled => handled,
        },
    }?;
    if is_open && !is_surely_newest {
        return Ok(handled);
    }

    let by = format!("{} pull request {number}", if is_open { "a newer push to" } else { "the closing of" });
    let withdrawal = Withdrawal::PullRequest { number, except: is_open.then_some(sha), branch: &pull.into };
    let jobs = queue::withdraw(handling.db, project_id, withdrawal, &by).await?;
    if jobs > 0 {
        handled.message += &format!("; it no longer wants {}", counted(jobs, "queued job"));
        if handled.state == DeliveryState::Ignored {
            handled.state = DeliveryState::Noted;
        }
    }
    Ok(handled)
}

async fn measure(handling: &mut Handling<'_>, pull: &PullRequest, triggers: Vec<Trigger>) -> Result<Handled> {
    let sha = &pull.head;
    let intake = handling.intake(None)?;
    let gate = intake.policy_of(&pull.into).await?;
    let holds = holds::of_commit(&mut *handling.db, handling.project.id, sha).await?;
    let base = base_of(handling, pull).await?;
    let must_wait = pull.is_from_fork && holds.iter().all(|held| held.approved_by.is_none());

    let (mut planned, mut why_not) = (Vec::new(), "it changes none of the trigger's paths");
    for trigger in triggers {
        // A stranger's commit is not even fetched, unless its paths decide.
        if !must_wait || !trigger.paths.is_empty() {
            handling.obtain(sha, pull.is_from_fork).await?;
        }
        let why = if !intake.mirror.touches(&trigger, Changes::SinceBranching(&base, sha)).await? {
            Why::Skipped
        } else if must_wait {
            why_not = "it comes from a fork, and waits for a writer's approval";
            Why::Approval
        } else {
            let mut ask = handling.ask(RequestSource::PullRequest, &pull.git_ref, trigger.selection.clone());
            (ask.from_fork, ask.request.pull_request) = (pull.is_from_fork, Some(pull.number));
            ask.branch = Some(pull.into.clone());
            let request = intake.plan(&ask, sha).await;
            let held = request.as_ref().err().map(why_held);
            let is_sound = request.as_ref().is_ok_and(|request| request.work.is_ok());
            planned.push(request);
            if is_sound {
                planned.extend(comparison(handling, &intake, pull, ask).await.transpose());
            }
            let Some(why) = held else { continue };
            why
        };
        for check in gate.usual_checks(&trigger.selection) {
            hold(handling, pull, gate.branch_name(), Some(check), why.clone()).await?;
        }
    }
    if planned.is_empty() {
        return Ok(Handled::new(DeliveryState::Noted, why_not));
    }
    handling.submit(planned).await
}

/// With its merge base. One that gates nothing waits behind other work.
async fn comparison(
    handling: &mut Handling<'_>,
    intake: &Intake,
    pull: &PullRequest,
    ask: Ask,
) -> Result<Option<NewRequest>> {
    let project = &handling.project;
    if project.gate == Gate::Budgets && !project.compares_pull_requests {
        return Ok(None);
    }
    let ask = Ask { priority: if project.gate == Gate::Budgets { -1 } else { 0 }, ..ask };
    let base = base_of(handling, pull).await?;
    handling.obtain(&base, pull.is_from_fork).await?;
    intake.plan_against_branch(&ask, &pull.head, &base).await.map(Some)
}

async fn base_of(handling: &mut Handling<'_>, pull: &PullRequest) -> Result<Sha> {
    match &pull.base {
        Some(base) => Ok(base.clone()),
        None => handling.tip_of(&pull.into).await,
    }
}

async fn hold(
    handling: &mut Handling<'_>,
    pull: &PullRequest,
    branch: Option<String>,
    check: Option<(String, Option<String>)>,
    why: Why,
) -> Result<()> {
    let hold =
        Hold { why, check, branch, pull_request: Some(pull.number), run: None, for_merge_group: false };
    Ok(holds::add(handling.db, handling.project.id, &pull.head, &hold, handling.delivery.id).await?)
}
