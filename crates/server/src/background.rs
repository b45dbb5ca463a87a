//! Small loops that reconcile stored state, so that a restart needs no special handling.

use std::time::{Duration, Instant};

use pacegate_core::text::rough_duration;
use pacegate_store::hosts::SILENCE_SECONDS;
use pacegate_store::{self as store, hosts, leases, queue};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::error::Result;
use crate::{App, dispatches, outlook};

const TICK: Duration = Duration::from_secs(5);
/// How long a job waits for a matching host that is offline or unqualified.
const MAX_BLOCKED_SECONDS: f64 = 24.0 * 3600.0;

pub(crate) fn start(app: &App) -> JoinSet<()> {
    let mut loops = JoinSet::new();
    loops.spawn(relay_notices(app.clone()));
    loops.spawn(process_deliveries(app.clone()));
    loops.spawn(end_overdue_work(app.clone()));
    loops
}

async fn relay_notices(app: App) {
    loop {
        if let Err(error) = store::listen(&app.db, || app.wake.send_replace(())).await {
            tracing::warn!(%error, "lost the database's notifications");
        }
        sleep(Duration::from_secs(1)).await;
    }
}

async fn process_deliveries(app: App) {
    let mut wake = app.wake.subscribe();
    loop {
        // An error is logged where it arises, and the delivery stays pending.
        if !matches!(dispatches::process_next(&app).await, Ok(true)) {
            timeout(TICK, wake.changed()).await.ok();
        }
    }
}

async fn end_overdue_work(app: App) {
    let mut reachable_since = Instant::now();
    loop {
        // Agents could not report while we or the database were away, so they get a full period first.
        let may_expire = reachable_since.elapsed().as_secs_f64() > SILENCE_SECONDS;
        if sweep(&app, may_expire).await.is_err() {
            reachable_since = Instant::now();
        }
        sleep(TICK).await;
    }
}

async fn sweep(app: &App, may_expire: bool) -> Result<()> {
    if may_expire {
        leases::expire(&app.db).await?;
    }
    let blocked = queue::blocked_jobs(&app.db).await?;
    if blocked.is_empty() {
        return Ok(());
    }
    let hosts = hosts::list(&app.db).await?;
    for job in blocked {
        let is_hopeless = outlook::labels_are_unknown(&hosts, &job.labels);
        let limit = if is_hopeless { app.unknown_label_seconds } else { MAX_BLOCKED_SECONDS };
        if job.blocked_seconds >= limit && (is_hopeless || may_expire) {
            let reason = format!(
                "gave up after {}: {}",
                rough_duration(limit),
                outlook::why_blocked(&hosts, &job.labels)
            );
            queue::give_up(&app.db, job.id, &reason).await?;
        }
    }
    Ok(())
}
