//! `push`.

use pacegate_api::RequestSource;
use pacegate_github::events::Push;
use pacegate_lab::merge::Gate;
use pacegate_lab::trigger::Occasion;
use pacegate_plan::git::{Revision, Sha};
use pacegate_store::jobs::requests::NewRequest;

use super::handling::Handling;
use super::{Handled, ignored};
use crate::error::{AppError, Result};
use crate::intake::{Ask, Intake};
use crate::mirror::commits::Changes;

pub(super) async fn on_push(handling: &mut Handling<'_>, push: &Push) -> Result<Handled> {
    let Some(branch) = push.git_ref.strip_prefix("refs/heads/").filter(|_| !push.deleted) else {
        return ignored("it is a tag or a deletion");
    };
    let mut triggers = handling.triggers(Occasion::Push).await?;
    triggers.retain(|trigger| handling.project.is_covered_by(trigger, branch));
    if triggers.is_empty() {
        return ignored(format!("{} has no trigger for pushes to this branch", handling.project.name));
    }
    let intake = handling.intake(None)?;
    handling.obtain(&push.after, false).await?;
    let mut planned = Vec::new();
    for trigger in triggers {
        if intake.mirror.touches(&trigger, Changes::Between(&push.before, &push.after)).await? {
            let ask = handling.ask(RequestSource::Push, &push.git_ref, trigger.selection);
            let request = intake.plan(&ask, &push.after).await;
            let is_sound = request.as_ref().is_ok_and(|request| request.work.is_ok());
            planned.push(request);
            // Without a comparison, the queue would hold to its budgets a game that is gated on regressions.
            if let Some(base) =
                queued_for(branch).filter(|_| is_sound && handling.project.gate != Gate::Budgets)
            {
                planned.push(comparison(&intake, &ask, base, &push.after).await);
            }
        }
    }
    if planned.is_empty() {
        return ignored("it changes none of the trigger's paths");
    }
    handling.submit(planned).await
}

/// The branch that a merge queue's own is about to be merged into.
fn queued_for(branch: &str) -> Option<&str> {
    Some(branch.strip_prefix("gh-readonly-queue/")?.rsplit_once("/pr-")?.0)
}

async fn comparison(intake: &Intake, ask: &Ask, base_branch: &str, sha: &Sha) -> Result<NewRequest> {
    let name = format!("refs/heads/{base_branch}").parse::<Revision>();
    let tip = intake.mirror.resolve(&name.map_err(|error| AppError::invalid(error.to_string()))?).await?;
    intake.plan_against_branch(ask, sha, &tip).await
}
