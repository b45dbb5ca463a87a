//! A merge queue's commits. The queue waits for the same checks as its pull requests did, so each of those gets an
//! answer: a job, a skip or a refusal.

use pacegate_api::{DeliveryState, RequestSource};
use pacegate_frames::text::{counted, excerpt};
use pacegate_lab::forge::MergeGroup;
use pacegate_lab::merge::Gate;
use pacegate_lab::trigger::{Occasion, Trigger};
use pacegate_store::github::holds::{self, Hold, Why};
use pacegate_store::github::{deliveries, outbox};
use pacegate_store::jobs::queue::{self, Withdrawal};

use super::handling::{Handling, why_held};
use super::{Handled, ignored};
use crate::error::Result;
use crate::intake::Ask;
use crate::mirror::commits::Changes;

pub(super) async fn on_change(handling: &mut Handling<'_>, group: &MergeGroup) -> Result<Handled> {
    if group.is_gone {
        return withdraw(handling, group).await;
    }
    if deliveries::is_group_gone(handling.db, handling.delivery, &group.head).await? {
        return ignored("the merge group has ended since");
    }
    let triggers = triggers_of(handling, group).await?;
    if triggers.is_empty() {
        let (name, into) = (&handling.project.name, excerpt(&group.into, 100));
        return ignored(format!("{name} has no trigger for pull requests into `{into}`"));
    }
    match measure(handling, group, &triggers).await {
        Err(error) if handling.is_final(&error) => {
            // The gate could not be read, so the names are those that were last known.
            let branch = Some(group.into.clone()).filter(|into| handling.project.tracks(into));
            for target in outbox::usual_targets(handling.db, handling.project.id, branch.as_deref()).await? {
                hold(handling, group, branch.clone(), (target, None), Why::Refused(error.message.clone()))
                    .await?;
            }
            Ok(Handled::new(DeliveryState::Rejected, error.message))
        }
        handled => handled,
    }
}

/// Those for pull requests into its branch, and those for pushes to the queue's own.
async fn triggers_of(handling: &mut Handling<'_>, group: &MergeGroup) -> Result<Vec<Trigger>> {
    let mut triggers = Vec::new();
    let own_branch = group.git_ref.trim_start_matches("refs/heads/");
    for (occasion, branch) in [(Occasion::PullRequest, group.into.as_str()), (Occasion::Push, own_branch)] {
        let all = handling.triggers(occasion).await?.into_iter();
        triggers.extend(all.filter(|trigger| handling.project.is_covered_by(trigger, branch)));
    }
    Ok(triggers)
}

async fn measure(handling: &mut Handling<'_>, group: &MergeGroup, triggers: &[Trigger]) -> Result<Handled> {
    let intake = handling.intake(None)?;
    handling.obtain(&group.head, false).await?;
    // Not the group before it, since a queue can land several on the checks of the last.
    let base = handling.tip_of(&group.into).await?;
    let gate = intake.policy_of(&group.into).await?;
    // Any writer can name a branch like a queue's, and so choose a base against which nothing has changed.
    let has_own_gate = gate.branch_name().is_some() || group.into == handling.project.default_branch.as_str();
    let trusts_base = has_own_gate || handling.delivery.event == "merge_group";
    let mut planned = Vec::new();
    for trigger in triggers {
        let why = if !trusts_base
            || intake.mirror.touches(trigger, Changes::SinceBranching(&base, &group.head)).await?
        {
            let ask = handling.ask(RequestSource::MergeGroup, &group.git_ref, trigger.selection.clone());
            let ask = Ask { branch: Some(group.into.clone()), ..ask };
            let request = intake.plan(&ask, &group.head).await;
            let held = request.as_ref().err().map(why_held);
            let is_sound = request.as_ref().is_ok_and(|request| request.work.is_ok());
            planned.push(request);
            // Without a comparison, the queue would hold to its budgets a game that is gated on regressions.
            if is_sound && trusts_base && handling.project.gate != Gate::Budgets {
                planned.push(intake.plan_against_branch(&ask, &group.head, &base).await);
            }
            let Some(why) = held else { continue };
            why
        } else {
            Why::Skipped
        };
        for check in gate.usual_checks(&trigger.selection) {
            hold(handling, group, gate.branch_name(), check, why.clone()).await?;
        }
    }
    if planned.is_empty() {
        return Ok(Handled::new(DeliveryState::Noted, "it changes none of the trigger's paths"));
    }
    Ok(handling.submit(planned).await?.undone_if_waiting())
}

async fn withdraw(handling: &mut Handling<'_>, group: &MergeGroup) -> Result<Handled> {
    deliveries::note_commit(handling.db, handling.delivery.id, &group.head).await?;
    let by = "the end of its merge group";
    let jobs = queue::withdraw(handling.db, handling.project.id, Withdrawal::MergeGroup(group), by).await?;
    let message = format!("the merge group has ended, and no longer wants {}", counted(jobs, "queued job"));
    Ok(Handled::new(DeliveryState::Noted, message))
}

async fn hold(
    handling: &mut Handling<'_>,
    group: &MergeGroup,
    branch: Option<String>,
    check: (String, Option<String>),
    why: Why,
) -> Result<()> {
    let hold = Hold { why, check: Some(check), branch, pull_request: None, run: None, for_merge_group: true };
    Ok(holds::add(handling.db, handling.project.id, &group.head, &hold, handling.delivery.id).await?)
}
