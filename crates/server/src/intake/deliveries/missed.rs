//! GitHub never sends a failed delivery again, so we read its list for those that we lack.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use pacegate_github::events::matters;
use pacegate_store::github::{app as github_app, deliveries};

use crate::app::App;
use crate::error::Result;
use crate::github::Link;

/// An attempt can join the list after later ones.
const OVERLAP: TimeDelta = TimeDelta::minutes(10);

/// Returns the time until the next poll.
pub(crate) async fn poll(app: App) -> Result<Option<Duration>> {
    let Some(link) = app.github.link().await? else { return Ok(None) };
    let since = github_app::polling(&app.db).await?.polled_until - OVERLAP;
    let (newest, problem) = match recover(&app, &link, since).await {
        Ok(newest) => (newest, None),
        Err(error) => (None, Some(error.message)),
    };
    github_app::note_poll(&app.db, newest, problem.as_deref()).await?;
    Ok(Some(app.timing.github_poll))
}

/// Returns the time of the newest attempt.
async fn recover(app: &App, link: &Link, since: DateTime<Utc>) -> Result<Option<DateTime<Utc>>> {
    let mut attempts = link.api.attempts_since(since).await?;
    let newest = attempts.iter().map(|attempt| attempt.delivered_at).max();
    attempts.retain(|attempt| matters(&attempt.event, attempt.action.as_deref()));
    let guids: Vec<String> = attempts.iter().map(|attempt| attempt.guid.clone()).collect();
    let mut known: HashSet<String> = deliveries::known(&app.db, &guids).await?.into_iter().collect();
    let mut result = Ok(newest);
    for attempt in attempts.iter().filter(|attempt| known.insert(attempt.guid.clone())) {
        match link.api.payload_of(attempt).await {
            // GitHub itself gave it to us, so it needs no signature.
            Ok(Some(body)) => {
                _ = super::store(app, &attempt.guid, &attempt.event, &body, Some(attempt.delivered_at))
                    .await?
            }
            Ok(None) => {}
            // It is asked for again next time, and holds no other up.
            Err(error) => result = Err(error.into()),
        }
    }
    result
}
