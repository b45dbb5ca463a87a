//! A schedule that is due becomes a delivery, and so is retried, listed and replayed like any other.

use std::time::Duration;

use pacegate_api::RequestSource;
use pacegate_api::ShaOrigin;
use pacegate_store::deliveries::{self, Arrival, Pending};
use pacegate_store::{self as store, PgConnection, projects, triggers};
use serde::{Deserialize, Serialize};

use super::{Handled, Handling, ignored};
use crate::App;
use crate::error::{AppError, Result};
use crate::intake::Intake;
use crate::mirror::Changes;

pub(super) const EVENT: &str = "schedule";

#[derive(Serialize, Deserialize)]
struct Payload {
    project: String,
    trigger: i64,
}

/// Returns the time until the next is due. Times that were missed while down count as one.
pub(crate) async fn fire_next(app: App) -> Result<Option<Duration>> {
    let mut tx = store::begin(&app.db).await?;
    if let Some(due) = triggers::claim(tx.connection()).await? {
        let body = serde_json::json!(Payload { project: due.project.clone(), trigger: due.id }).to_string();
        let arrival = Arrival {
            guid: &format!("schedule-{}-{}", due.id, due.now.timestamp_millis()),
            event: EVENT,
            action: None,
            repository: due.github.as_ref().unwrap_or(&due.project),
            body: body.as_bytes(),
            missed_at: None,
            ignored_because: None,
        };
        deliveries::receive(tx.connection(), arrival).await?;
        triggers::reschedule(tx.connection(), due.id, due.trigger.next_time(due.now).ok().flatten()).await?;
    }
    tx.commit().await?;
    Ok(triggers::next_due(&app.db).await?)
}

pub(super) async fn on_time(app: &App, db: &mut PgConnection, delivery: &Pending) -> Result<Handled> {
    let payload: Payload =
        serde_json::from_slice(&delivery.body).map_err(|error| AppError::invalid(error.to_string()))?;
    let project = projects::named(&app.db, &payload.project).await?;
    let stored = triggers::list(&mut *db, Some(project.id))
        .await?
        .into_iter()
        .find(|stored| stored.id == payload.trigger);
    let Some(stored) = stored else { return ignored("its trigger has been removed") };
    let branch =
        stored.trigger.branches.first().map_or(project.default_branch.as_str(), |branch| branch.trim());
    let git_ref = format!("refs/heads/{}", branch.trim_start_matches("refs/heads/"));

    let intake = Intake::open(app, &project).await?;
    let tip = intake.mirror.resolve(&git_ref.parse().map_err(AppError::internal)?).await?;
    if let Some(last) = &stored.last_sha
        && !intake.mirror.touches(&stored.trigger, Changes::Between(last, &tip)).await?
    {
        return ignored("none of the trigger's paths has changed since its last job");
    }
    let mut handling = Handling { app, db, delivery, project, sender: "pacegate", link: None };
    let mut ask = handling.ask(RequestSource::Schedule, &git_ref, stored.trigger.selection);
    ask.request.sha_origin = ShaOrigin::TipAtReceipt;
    let request = intake.plan(&ask, &tip).await?;
    triggers::note_commit(handling.db, stored.id, &tip).await?;
    handling.submit(vec![Ok(request)]).await
}
