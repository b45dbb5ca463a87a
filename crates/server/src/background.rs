//! Small loops that reconcile stored state, so that a restart needs no special handling. They sleep
//! while nothing is due, since a game may be running on this machine.

use std::time::{Duration, Instant};

use pacegate_frames::text::rough_duration;
use pacegate_store::{self as store, Notice, Topic, hosts, leases, queue};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::error::Result;
use crate::github::{outbox, recovery};
use crate::visibility::Audience;
use crate::{App, alerting, deletion, deliveries, hunting, outlook, retention};

pub(crate) const SOON: Duration = Duration::from_secs(2);
/// In case a notice was lost.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_secs(300);
/// How long a job waits for a suitable host that is out of service.
const MAX_BLOCKED_SECONDS: f64 = 24.0 * 3600.0;

pub(crate) fn start(app: &App) -> JoinSet<()> {
    let mut loops = JoinSet::new();
    loops.spawn(relay_notices(app.clone()));
    loops.spawn(until_shutdown(app.clone(), deliveries::process(app.clone())));
    loops.spawn(until_shutdown(
        app.clone(),
        keep_up(app.clone(), Topic::Schedules, deliveries::schedules::fire_next),
    ));
    loops.spawn(until_shutdown(app.clone(), keep_up(app.clone(), Topic::Outbox, outbox::send_next)));
    loops.spawn(until_shutdown(app.clone(), keep_up(app.clone(), Topic::App, recovery::poll)));
    loops.spawn(until_shutdown(app.clone(), keep_up(app.clone(), Topic::Hunt, hunting::step)));
    loops.spawn(until_shutdown(app.clone(), end_overdue_work(app.clone())));
    loops.spawn(until_shutdown(app.clone(), retention::keep_pruning(app.clone())));
    loops.spawn(until_shutdown(app.clone(), keep_up(app.clone(), Topic::Work, alerting::step)));
    loops.spawn(until_shutdown(app.clone(), keep_up(app.clone(), Topic::Deletions, deletion::forget)));
    loops
}

/// Never returns, since a loop that ends is taken for dead.
async fn until_shutdown(app: App, work: impl Future<Output = ()>) {
    app.shutdown.run_until_cancelled(work).await;
    std::future::pending().await
}

async fn relay_notices(app: App) {
    let relay = |notice| {
        if matches!(notice, Notice::Connected | Notice::About(Topic::App)) {
            app.github.invalidate();
        }
        app.notices.relay(notice);
    };
    loop {
        if let Err(error) = store::listen(&app.db, relay).await {
            tracing::warn!(%error, "lost the database's notifications");
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// `step` returns the time until it has more to do, if it knows of any. A notice about `topic` cuts that short.
async fn keep_up<Step>(app: App, topic: Topic, step: fn(App) -> Step)
where
    Step: Future<Output = Result<Option<Duration>>>,
{
    // After a shutdown nothing here would wait any more, and so this task would never yield.
    while !app.shutdown.is_cancelled() {
        let mut waiting = app.notices.about(topic, Duration::from_secs(86_400));
        // An error is logged where it arises.
        let due_in = step(app.clone()).await.unwrap_or(Some(SOON));
        waiting.next_within(due_in.unwrap_or(LONGEST_SLEEP)).await;
    }
}

async fn end_overdue_work(app: App) {
    let mut reachable_since = Instant::now();
    loop {
        let mut waiting = app.notices.about(Topic::Work, LONGEST_SLEEP);
        // Agents could not report while we or the database were away, so they get a full period first.
        let may_expire = reachable_since.elapsed().min(app.notices.listening_for()) > app.timing.host_timeout;
        let swept = async {
            let give_up_at = Instant::now() + sweep(&app, may_expire).await?;
            // Signs of life keep putting off what is due, and one small query finds that out.
            loop {
                let expiry = leases::next_expiry(&app.db, app.timing.host_timeout.as_secs_f64()).await?;
                let expiry = expiry.unwrap_or(LONGEST_SLEEP);
                let due_in = expiry.min(give_up_at.saturating_duration_since(Instant::now()));
                // However many notices come, one sweep a second is enough.
                if due_in.is_zero() || waiting.next_within(due_in).await || waiting.is_over() {
                    sleep(Duration::from_secs(1)).await;
                    return Result::<()>::Ok(());
                }
            }
        };
        if swept.await.is_err() {
            sleep(SOON).await;
            reachable_since = Instant::now();
        }
    }
}

/// Returns the time until a job is due to be given up, or else a long time.
async fn sweep(app: &App, may_expire: bool) -> Result<Duration> {
    if may_expire {
        hosts::mark_offline(&app.db, app.timing.host_timeout.as_secs_f64()).await?;
        leases::expire(&app.db, app.timing.host_timeout.as_secs_f64()).await?;
    }
    hosts::expire_calibrations(&app.db).await?;
    let mut next_due = MAX_BLOCKED_SECONDS;
    let mut unmet = queue::queued_needs(&app.db).await?;
    if unmet.is_empty() {
        return Ok(Duration::from_secs_f64(next_due));
    }
    let hosts = hosts::list(&app.db).await?;
    unmet.retain(|needs| !hosts.iter().any(|host| host.can_take(needs)));
    for job in queue::block(&app.db, &unmet).await? {
        let is_hopeless = outlook::no_host_suits(&hosts, &job.needs);
        let limit = if is_hopeless { app.timing.unsuitable_wait.as_secs_f64() } else { MAX_BLOCKED_SECONDS };
        if job.blocked_seconds < limit {
            next_due = next_due.min(limit - job.blocked_seconds);
        } else if is_hopeless || may_expire {
            let reason = format!(
                "gave up after {}: {}",
                rough_duration(limit),
                outlook::why_blocked(&hosts, &job.needs, Audience::Project)
            );
            queue::give_up(&app.db, job.id, &reason).await?;
        }
    }
    Ok(Duration::from_secs_f64(next_due))
}
