//! Ends the leases of silent hosts, and gives up on jobs that no host takes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pacegate_frames::text::rough_duration;
use pacegate_store::builds::demands;
use pacegate_store::jobs::{leases, queue};
use pacegate_store::{Topic, hosts};
use tokio::time::sleep;

use crate::app::App;
use crate::error::Result;
use crate::outlook;
use crate::visibility::Audience;
use crate::wakeups::{LONGEST_SLEEP, SOON};

/// How long a job waits for a suitable host that is out of service.
const MAX_BLOCKED_SECONDS: f64 = 24.0 * 3600.0;
const LOST_SUPPLIED_BUILD: &str =
    "the store no longer has its supplied build; submit that again with --build";

pub(super) async fn end_overdue_work(app: App) {
    let mut reachable_since = Instant::now();
    loop {
        let mut waiting = app.wakeups.about(Topic::Work, LONGEST_SLEEP);
        // Agents could not report while we or the database were away, so they get a full period first.
        let may_expire = reachable_since.elapsed().min(app.wakeups.listening_for()) > app.timing.host_timeout;
        let swept = async {
            let give_up_at = Instant::now() + sweep(&app, may_expire).await?;
            // Signs of life keep putting off what is due, and one small query finds that out.
            loop {
                let expiry = leases::next_expiry(&app.db, app.timing.host_timeout.as_secs_f64()).await?;
                let expiry = expiry.unwrap_or(LONGEST_SLEEP);
                let due_in = expiry.min(give_up_at.saturating_duration_since(Instant::now()));
                // However many wake-ups come, one sweep a second is enough.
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
        hosts::health::mark_offline(&app.db, app.timing.host_timeout.as_secs_f64()).await?;
        leases::expire(&app.db, app.timing.host_timeout.as_secs_f64()).await?;
    }
    hosts::health::expire_calibrations(&app.db).await?;
    let mut next_due = MAX_BLOCKED_SECONDS;
    let mut unmet = queue::queued_needs(&app.db).await?;
    if unmet.is_empty() {
        return Ok(Duration::from_secs_f64(next_due));
    }
    let hosts = hosts::list(&app.db).await?;
    let mut unbuilt = BTreeMap::new();
    if unmet.iter().any(|needs| needs.build_tools.is_some()) {
        let demands = demands::of_jobs(&mut *app.db.acquire().await?, None).await?;
        for (id, demand) in demands {
            if demand.has_lost_supplied_build() {
                queue::give_up(&app.db, id, LOST_SUPPLIED_BUILD).await?;
            } else if let Some(why) = outlook::why_not_built(&hosts, &demand, Audience::Project) {
                unbuilt.insert(id, (outlook::no_builder_suits(&hosts, &demand), why));
            }
        }
    }
    unmet.retain(|needs| !hosts.iter().any(|host| host.can_take(needs)));
    for job in queue::block(&app.db, &unmet, &Vec::from_iter(unbuilt.keys().copied())).await? {
        let (is_hopeless, why) = unbuilt.remove(&job.id).unwrap_or_else(|| {
            (
                outlook::no_host_suits(&hosts, &job.needs),
                outlook::why_blocked(&hosts, &job.needs, Audience::Project),
            )
        });
        let limit = if is_hopeless { app.timing.unsuitable_wait.as_secs_f64() } else { MAX_BLOCKED_SECONDS };
        if job.blocked_seconds < limit {
            next_due = next_due.min(limit - job.blocked_seconds);
        } else if is_hopeless || may_expire {
            let reason = format!("gave up after {}: {why}", rough_duration(limit));
            queue::give_up(&app.db, job.id, &reason).await?;
        }
    }
    Ok(Duration::from_secs_f64(next_due))
}
