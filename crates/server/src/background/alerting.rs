//! Tells the operator when a host is out of service or the queue stalls, and again when that is over.

use std::time::Duration;

use itertools::Itertools;
use pacegate_api::{Alert, Health, Host};
use pacegate_frames::text::{excerpt, rough_duration};
use pacegate_store::access::keys::KEY_FILE;
use pacegate_store::operations::alerts;
use pacegate_store::projects::polls;
use pacegate_store::{hosts, jobs};

use crate::app::App;
use crate::error::Result;
use crate::visibility::Audience;
use crate::wakeups::{LONGEST_SLEEP, SOON};
use crate::{outlook, slack};

/// One message tells of all that began together, as when a rack loses its network.
const MOST_LINES: usize = 30;

pub(crate) async fn current(app: &App) -> Result<Vec<Alert>> {
    let hosts = hosts::list(&app.db).await?;
    let mut alerts: Vec<Alert> = hosts.iter().filter_map(about_host).collect();
    if let Some(id) = alerts::stalled_job(&app.db, app.timing.stall_after).await? {
        let job = jobs::get(&app.db, id).await?;
        alerts.push(Alert {
            subject: "The queue".to_owned(),
            message: format!(
                "is stalled: job {id} of {} has waited over {}; {}",
                job.project,
                rough_duration(app.timing.stall_after.as_secs_f64()),
                outlook::why_blocked(&hosts, &job.needs, Audience::Lab)
            ),
        });
    }
    alerts.extend(polls::problems(&app.db).await?.into_iter().map(|(project, problem)| Alert {
        subject: format!("Project {project}"),
        message: format!("hears of no pushes: {problem}"),
    }));
    alerts.extend(about_keys(&app.keys.locked_secrets(&app.db).await?));
    Ok(alerts)
}

pub(crate) fn about_keys(locked: &[String]) -> Option<Alert> {
    (!locked.is_empty()).then(|| Alert {
        subject: "The server".to_owned(),
        message: format!(
            "lacks the key to {}. Copy the old {KEY_FILE} into its data folder and restart it, or give them again \
             with `pacegate github connect`, `pacegate gitlab connect` and `pacegate project set NAME --notify-url URL`",
            locked.join(", ")
        ),
    })
}

fn about_host(host: &Host) -> Option<Alert> {
    matches!(host.health, Health::Unqualified | Health::Offline).then(|| Alert {
        subject: format!("Host {}", host.name),
        message: format!("is {}: {}", host.health, excerpt(&host.why_not().join("; "), 600)),
    })
}

/// Returns the time until it should look again.
pub(crate) async fn step(app: App) -> Result<Option<Duration>> {
    let Some(url) = &app.notify_url else { return Ok(None) };
    // However many wake-ups come, this often is enough.
    tokio::time::sleep(SOON).await;
    let current = current(&app).await?;
    let mut tx = app.db.begin().await?;
    alerts::reconcile(&mut tx, &current, app.timing.notify_after).await?;
    let due = alerts::due(&mut tx).await?;
    if !due.is_empty() {
        let sent = slack::post(url, &text(&due)).await;
        let sent =
            sent.inspect_err(|problem| tracing::warn!(problem, "cannot notify the operator; trying again"));
        alerts::settle(&mut tx, sent.is_ok()).await?;
    }
    tx.commit().await?;
    // Nothing wakes us for a queue that stands still.
    let next_look = (app.timing.stall_after / 4).min(LONGEST_SLEEP);
    Ok(Some(alerts::next_due(&app.db).await?.map_or(next_look, |due| due.min(next_look))))
}

fn text(due: &[alerts::Due]) -> String {
    let line = |alert: &alerts::Due| {
        format!(
            "{} {}",
            alert.subject,
            if alert.is_over { "no longer needs attention" } else { &alert.message }
        )
    };
    let more = (due.len() > MOST_LINES).then(|| format!("and {} more", due.len() - MOST_LINES));
    slack::escaped(&due.iter().take(MOST_LINES).map(line).chain(more).join("\n"))
}
