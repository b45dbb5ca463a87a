//! What forges, polls and schedules tell of. Each delivery is stored as it arrives, and `queue` acts on it later.

mod buttons;
mod dispatches;
mod fetching;
pub(crate) mod from_gitlab;
mod handling;
mod merge_groups;
pub(crate) mod missed;
pub(crate) mod polling;
mod pull_requests;
mod pushes;
pub(crate) mod queue;
mod repeats;
mod routing;
pub(crate) mod schedules;

use std::time::Duration;

use chrono::{DateTime, Utc};
use pacegate_api::DeliveryState;
use pacegate_github::events::Metadata;
use pacegate_store::github::deliveries::{self, Arrival, Pending};

use crate::app::App;
use crate::error::Result;

/// With a doubling pause, this rides out about ten minutes of trouble with the repository or GitHub.
const MAX_TRIES: i32 = 8;
/// Of all that come from GitLab. Their action says which kind each is.
pub(crate) const GITLAB_EVENT: &str = "gitlab";
const ASKS_NOTHING: &str = "this event asks for nothing";

/// What came of a delivery, and why.
struct Handled {
    state: DeliveryState,
    message: String,
    /// Set by a delivery that waits without using up a try.
    pause: Option<Duration>,
    keeps_changes: bool,
}

/// False if it was stored before.
pub(crate) async fn store(
    app: &App,
    guid: &str,
    event: &str,
    body: &[u8],
    missed_at: Option<DateTime<Utc>>,
) -> Result<bool> {
    let metadata = Metadata::parse(event, body);
    // Most of what an App hears asks for nothing, and need not pass through the queue.
    let ignored_because =
        metadata.as_ref().is_ok_and(|metadata| !metadata.matters(event)).then_some(ASKS_NOTHING);
    let Metadata { action, repository, .. } = metadata.unwrap_or_default();
    let repository = repository.as_ref().map_or("", |repository| &repository.full_name);
    let arrival = Arrival {
        guid,
        event,
        action: action.as_deref(),
        repository,
        project_id: None,
        body,
        missed_at,
        ignored_because,
    };
    Ok(deliveries::receive(&app.db, arrival).await?)
}

fn has_tries_left(delivery: &Pending) -> bool {
    delivery.tries + 1 < MAX_TRIES
}

fn ignored(why: impl Into<String>) -> Result<Handled> {
    Ok(Handled::new(DeliveryState::Ignored, why))
}

impl Handled {
    fn new(state: DeliveryState, message: impl Into<String>) -> Self {
        Self { state, message: message.into(), pause: None, keeps_changes: true }
    }

    /// Its other changes are kept meanwhile, such as a cancellation or the run that it was paired with.
    fn waiting(pause: Duration, why: String) -> Self {
        Self { pause: Some(pause), ..Self::new(DeliveryState::Pending, why) }
    }

    /// For a delivery whose own changes would make its next try look like old news.
    fn undone_if_waiting(self) -> Self {
        Self { keeps_changes: self.pause.is_none(), ..self }
    }
}
