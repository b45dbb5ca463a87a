//! Finds regressions as results arrive, bisects them, and announces each once.

mod announce;
mod bisecting;
mod detection;
mod proofs;
mod recovery;
mod rises;
mod steps;
#[cfg(test)]
mod tests;

use std::time::Duration;

use pacegate_store::jobs::queue;
use pacegate_store::regressions::{announcements, series};

use crate::app::App;
use crate::error::Result;

/// Returns the time until it has more to do, if it knows of any.
pub(crate) async fn step(app: App) -> Result<Option<Duration>> {
    if !series::are_current(&app.db).await? {
        detection::search(&app).await?;
        return Ok(Some(Duration::ZERO));
    }
    if bisecting::advance_one(&app).await? {
        return Ok(Some(Duration::ZERO));
    }
    for job_id in queue::stranded(&app.db).await? {
        queue::give_up(&app.db, job_id, "gave up after a day: the one host that can take it has not").await?;
    }
    announcements::announce(&app.db).await?;
    announce::send_next(&app).await
}
