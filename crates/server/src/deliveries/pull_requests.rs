//! `pull_request`. A fork's commit waits until a writer has approved that very commit.

use pacegate_api::{DeliveryState, RequestSource};
use pacegate_core::text::counted;
use pacegate_core::trigger::{Occasion, Trigger};
use pacegate_github::events::PullRequest;
use pacegate_store::holds::{self, Hold};
use pacegate_store::pull_requests;
use pacegate_store::queue::{self, Withdrawal};

use super::{Handled, Handling, ignored};
use crate::error::Result;
use crate::intake::Intake;
use crate::mirror::Changes;

/// `approves` says that the sender is a writer who has just approved its head.
pub(super) async fn on_change(
    handling: &mut Handling<'_>,
    pull: &PullRequest,
    approves: bool,
) -> Result<Handled> {
    let (project_id, number, sha) = (handling.project.id, pull.number, &pull.head.sha);
    let mut triggers = handling.triggers(Occasion::PullRequest).await?;
    if triggers.is_empty() {
        return ignored(format!("{} has no trigger for pull requests", handling.project.name));
    }
    if !pull_requests::note_head(handling.db, project_id, number, sha, pull.updated_at).await? {
        return ignored(format!("pull request {number} has changed since"));
    }
    triggers.retain(|trigger| trigger.covers_branch(&pull.base.name, &handling.project.default_branch));
    let is_open = pull.state == "open";
    let (state, message) = match () {
        () if !is_open => ignored(format!("pull request {number} is closed")),
        () if pull.draft => ignored(format!("pull request {number} is a draft")),
        () if triggers.is_empty() => ignored("no trigger covers its base branch"),
        () if pull.is_from_fork() && handling.link.is_none() => {
            ignored("only the GitHub App can ask for a fork's approval")
        }
        () => measure(handling, pull, triggers, approves).await,
    }?;

    let by = format!("{} pull request {number}", if is_open { "a newer push to" } else { "the closing of" });
    let withdrawal = Withdrawal::PullRequest { number, except: is_open.then_some(sha) };
    Ok(match queue::withdraw(handling.db, project_id, withdrawal, &by).await? {
        0 => (state, message),
        jobs => {
            let state = if state == DeliveryState::Ignored { DeliveryState::Noted } else { state };
            (state, format!("{message}; it no longer wants {}", counted(jobs, "queued job")))
        }
    })
}

async fn measure(
    handling: &mut Handling<'_>,
    pull: &PullRequest,
    triggers: Vec<Trigger>,
    approves: bool,
) -> Result<Handled> {
    let (project_id, sha) = (handling.project.id, &pull.head.sha);
    let mut intake = Intake::open(handling.app, &handling.project).await?;
    if pull.is_from_fork() {
        intake.mirror.quarantine()?;
    }
    if approves {
        holds::approve(handling.db, project_id, sha, handling.sender).await?;
    }
    let is_approved = holds::of_commit(&mut *handling.db, project_id, sha)
        .await?
        .iter()
        .any(|held| held.approved_by.is_some());
    let must_wait = pull.is_from_fork() && !is_approved;

    let (mut planned, mut why_not) = (Vec::new(), "it changes none of the trigger's paths");
    for trigger in triggers {
        // A stranger's commit is not even fetched, unless its paths decide.
        if !must_wait || !trigger.paths.is_empty() {
            intake.mirror.obtain(sha).await?;
        }
        let is_touched =
            intake.mirror.touches(&trigger, Changes::SinceBranching(&pull.base.sha, sha)).await?;
        if is_touched && !must_wait {
            let mut ask = handling.ask(
                RequestSource::PullRequest,
                &format!("refs/pull/{}/head", pull.number),
                trigger.selection,
            );
            (ask.from_fork, ask.request.pull_request) = (pull.is_from_fork(), Some(pull.number));
            planned.push(intake.plan(&ask, sha).await);
            continue;
        }
        if is_touched {
            why_not = "it comes from a fork, and waits for a writer's approval";
        }
        for (target, part) in intake.usual_checks(&trigger.selection) {
            let hold =
                if is_touched { Hold::Approval { target, part } } else { Hold::Skipped { target, part } };
            holds::add(handling.db, project_id, sha, &hold, handling.delivery.id).await?;
        }
    }
    if planned.is_empty() {
        return Ok((DeliveryState::Noted, why_not.to_owned()));
    }
    handling.submit(planned).await
}
