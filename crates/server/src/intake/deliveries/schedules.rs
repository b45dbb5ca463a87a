//! A schedule that is due becomes a delivery, and so is retried, listed and replayed like any other.

use std::time::Duration;

use pacegate_api::{DeliveryState, Project, RequestSource, ShaOrigin, StoredTrigger, TriggerId};
use pacegate_store::github::deliveries::{self, Arrival, Pending};
use pacegate_store::projects::triggers;
use pacegate_store::{PgConnection, projects};
use serde::{Deserialize, Serialize};

use super::handling::Handling;
use super::{Handled, ignored};
use crate::app::App;
use crate::error::{AppError, Result};
use crate::mirror::commits::Changes;

pub(super) const EVENT: &str = "schedule";

#[derive(Serialize, Deserialize)]
struct Payload {
    project: String,
    trigger: TriggerId,
}

/// Returns the time until the next is due. Times that were missed while down count as one.
pub(crate) async fn fire_next(app: App) -> Result<Option<Duration>> {
    let mut tx = app.db.begin().await?;
    if let Some(due) = triggers::claim(&mut tx).await? {
        let body = serde_json::json!(Payload { project: due.project.clone(), trigger: due.id }).to_string();
        let arrival = Arrival {
            guid: &format!("schedule-{}-{}", due.id, due.now.timestamp_millis()),
            event: EVENT,
            action: None,
            repository: due.github.as_ref().unwrap_or(&due.project),
            project_id: None,
            body: body.as_bytes(),
            missed_at: None,
            ignored_because: None,
        };
        deliveries::receive(&mut *tx, arrival).await?;
        triggers::reschedule(&mut tx, due.id, due.trigger.next_time(due.now).ok().flatten()).await?;
    }
    tx.commit().await?;
    Ok(triggers::next_due(&app.db).await?)
}

/// Nothing, if it has been removed. A trigger's id finds it even after its project was renamed.
pub(super) async fn trigger_of(
    app: &App,
    db: &mut PgConnection,
    delivery: &Pending,
) -> Result<Option<(Project, StoredTrigger)>> {
    let payload: Payload =
        serde_json::from_slice(&delivery.body).map_err(|error| AppError::invalid(error.to_string()))?;
    for project in projects::list(&app.db).await? {
        let own = triggers::list(&mut *db, Some(project.id)).await?;
        if let Some(stored) = own.into_iter().find(|stored| stored.id == payload.trigger) {
            return Ok(Some((project, stored)));
        }
    }
    Ok(None)
}

pub(super) async fn on_time(handling: &mut Handling<'_>, stored: StoredTrigger) -> Result<Handled> {
    let default_branch = handling.project.default_branch.as_str();
    let branch = stored.trigger.branches.first().map_or(default_branch, |branch| branch.trim());
    let git_ref = format!("refs/heads/{}", branch.trim_start_matches("refs/heads/"));

    let intake = handling.intake(None)?;
    let tip = handling.tip_at_receipt(&git_ref.parse().map_err(AppError::internal)?).await?;
    if let Some(last) = &stored.last_sha
        && !intake.mirror.touches(&stored.trigger, Changes::Between(last, &tip)).await?
    {
        return ignored("none of the trigger's paths has changed since its last job");
    }
    let mut ask = handling.ask(RequestSource::Schedule, &git_ref, stored.trigger.selection);
    ask.request.sha_origin = ShaOrigin::TipAtReceipt;
    let request = intake.plan(&ask, &tip).await;
    let handled = handling.submit(vec![request]).await?;
    if handled.state == DeliveryState::Accepted {
        triggers::note_commit(handling.db, stored.id, &tip).await?;
    }
    Ok(handled)
}
