//! `push`.

use pacegate_api::RequestSource;
use pacegate_core::trigger::Occasion;
use pacegate_github::events::Push;

use super::{Handled, Handling, ignored};
use crate::error::Result;
use crate::intake::Intake;
use crate::mirror::Changes;

pub(super) async fn on_push(handling: &mut Handling<'_>, push: &Push) -> Result<Handled> {
    let Some(branch) = push.git_ref.strip_prefix("refs/heads/").filter(|_| !push.deleted) else {
        return ignored("it is a tag or a deletion");
    };
    let mut triggers = handling.triggers(Occasion::Push).await?;
    triggers.retain(|trigger| trigger.covers_branch(branch, &handling.project.default_branch));
    if triggers.is_empty() {
        return ignored(format!("{} has no trigger for pushes to this branch", handling.project.name));
    }
    let intake = Intake::open(handling.app, &handling.project).await?;
    intake.mirror.obtain(&push.after).await?;
    let mut planned = Vec::new();
    for trigger in triggers {
        if intake.mirror.touches(&trigger, Changes::Between(&push.before, &push.after)).await? {
            let ask = handling.ask(RequestSource::Push, &push.git_ref, trigger.selection);
            planned.push(intake.plan(&ask, &push.after).await);
        }
    }
    if planned.is_empty() {
        return ignored("it changes none of the trigger's paths");
    }
    handling.submit(planned).await
}
