//! Pushes, whether a forge told of them or a poll found them.

use pacegate_api::{DeliveryState, RequestSource};
use pacegate_lab::forge::Push;
use pacegate_lab::trigger::Occasion;
use pacegate_store::github::deliveries::{self, POLL_EVENT};
use pacegate_store::projects::polls;

use super::handling::Handling;
use super::{Handled, ignored, merge_groups};
use crate::error::Result;
use crate::mirror::commits::Changes;

pub(super) async fn on_push(handling: &mut Handling<'_>, push: &Push) -> Result<Handled> {
    if let Some(group) = push.merge_group() {
        return merge_groups::on_change(handling, &group).await;
    }
    let Some(branch) = push.branch().filter(|_| !push.is_deletion()) else {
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
            planned.push(intake.plan(&ask, &push.after).await);
        }
    }
    if handling.delivery.event != POLL_EVENT {
        polls::note_push(handling.db, handling.project.id, branch, push).await?;
    }
    if planned.is_empty() {
        return ignored("it changes none of the trigger's paths");
    }
    if let Some(guid) =
        deliveries::twin_of_push(handling.db, handling.delivery, handling.project.id, push).await?
    {
        return Ok(Handled::new(
            DeliveryState::Noted,
            format!("delivery {guid} has had this commit measured"),
        ));
    }
    handling.submit(planned).await
}
