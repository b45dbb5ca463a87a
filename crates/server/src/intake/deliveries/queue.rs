//! Acts on stored deliveries: those of one repository in turn, and a few repositories at once.

use std::sync::Arc;
use std::time::Duration;

use pacegate_api::{DeliveryId, DeliveryState};
use pacegate_store::github::deliveries::{self, Pending};
use pacegate_store::{Connection, PgTransaction, Topic};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use super::fetching::Fetched;
use super::{Handled, has_tries_left, routing};
use crate::app::App;
use crate::error::{AppError, Result};
use crate::wakeups::{LONGEST_SLEEP, SOON};

/// So many deliveries are in a transaction at once. One whose repository is being fetched does not count.
const AT_ONCE: usize = 4;

/// A delivery that is kept from other servers.
struct Claimed {
    delivery: Pending,
    tx: PgTransaction<'static>,
    _permit: OwnedSemaphorePermit,
}

pub(crate) async fn process(app: App) {
    // An error is logged where it arises, and costs only a fetch.
    app.mirrors.adopt_named_folders(&app.db).await.ok();
    let (permits, mut tasks, mut busy) = (Arc::new(Semaphore::new(AT_ONCE)), JoinSet::new(), Vec::new());
    loop {
        let mut waiting = app.wakeups.about(Topic::Deliveries, LONGEST_SLEEP);
        let pause = start_next(&app, &permits, &mut tasks, &mut busy).await.unwrap_or(SOON);
        tokio::select! {
            biased;
            Some(done) = tasks.join_next() => {
                let done = done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                busy.retain(|repository| *repository != done);
            }
            _ = waiting.next_within(pause) => {}
        }
    }
}

/// Returns the time until it is worth looking again. Each task ends with its repository's name.
async fn start_next(
    app: &App,
    permits: &Arc<Semaphore>,
    tasks: &mut JoinSet<String>,
    busy: &mut Vec<String>,
) -> Result<Duration> {
    let due_in = deliveries::next_due(&app.db, busy).await?.unwrap_or(LONGEST_SLEEP);
    if !due_in.is_zero() {
        return Ok(due_in);
    }
    // Another server has it.
    let Some(claimed) = claim(app, permits, busy, None).await? else { return Ok(SOON) };
    let (app, permits, repository) = (app.clone(), permits.clone(), claimed.delivery.repository.clone());
    busy.push(repository.clone());
    tasks.spawn(async move {
        // An error is logged where it arises, and the delivery stays pending.
        if see_through(&app, &permits, claimed).await.is_err() {
            tokio::time::sleep(SOON).await;
        }
        repository
    });
    Ok(Duration::ZERO)
}

/// The delivery `id` if it is still due, or else the next.
async fn claim(
    app: &App,
    permits: &Arc<Semaphore>,
    busy: &[String],
    id: Option<DeliveryId>,
) -> Result<Option<Claimed>> {
    let _permit = permits.clone().acquire_owned().await.map_err(AppError::internal)?;
    let mut tx = app.db.begin().await?;
    let delivery = deliveries::claim(&mut tx, busy, id).await?;
    Ok(delivery.map(|delivery| Claimed { delivery, tx, _permit }))
}

async fn see_through(app: &App, permits: &Arc<Semaphore>, mut claimed: Claimed) -> Result<()> {
    let (id, mut fetched) = (claimed.delivery.id, Fetched::default());
    loop {
        settle(app, claimed, &mut fetched).await?;
        let Some(wanted) = fetched.wanted.take() else { return Ok(()) };
        fetched.fetch(app, wanted).await;
        let Some(again) = claim(app, permits, &[], Some(id)).await? else { return Ok(()) };
        claimed = again;
    }
}

/// The jobs and the delivery's new state are stored together, or not at all. Nothing is, if a fetch is wanted.
async fn settle(app: &App, claimed: Claimed, fetched: &mut Fetched) -> Result<()> {
    let Claimed { ref delivery, mut tx, _permit } = claimed;
    deliveries::take_turn(&mut tx, delivery).await?;
    let mut changes = tx.begin().await?;
    let handled = routing::act_on(app, &mut changes, delivery, fetched).await;
    let Handled { state, message, pause, keeps_changes } =
        handled.unwrap_or_else(|error| failed(delivery, error));
    if keeps_changes && fetched.wanted.is_none() {
        changes.commit().await?
    } else {
        drop(changes)
    }
    if fetched.wanted.is_none() {
        if state != DeliveryState::Ignored {
            tracing::info!(delivery = delivery.id.0, %state, "{message}");
        }
        deliveries::settle(&mut tx, delivery.id, state, &message, pause).await?;
    }
    // Awaited even if nothing changed, so that the delivery is free before it is claimed again.
    Ok(tx.commit().await?)
}

fn failed(delivery: &Pending, error: AppError) -> Handled {
    let (state, message) = if error.retry_after.is_some() || error.is_transient() && has_tries_left(delivery)
    {
        (DeliveryState::Pending, format!("{}; trying again", error.message))
    } else {
        (DeliveryState::Rejected, error.message)
    };
    Handled { state, message, pause: error.retry_after, keeps_changes: false }
}
