//! What Prometheus scrapes: this server's requests, and the whole lab's state as the database has it.

use std::sync::atomic::AtomicU64;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use pacegate_api::Health;
use pacegate_store::hosts;
use pacegate_store::operations::alerts;
use pacegate_store::operations::gauges::{self, Count};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use crate::app::App;
use crate::error::{AppError, Result};

type Labels = Vec<(&'static str, String)>;
pub(crate) type Requests = Family<Labels, Histogram, fn() -> Histogram>;

pub(crate) fn no_requests() -> Requests {
    Family::new_with_constructor(|| Histogram::new([0.01, 0.05, 0.1, 0.5, 2.5, 10.0, 60.0]))
}

/// A caller chooses no label, so their number is bounded.
pub(crate) async fn time(State(requests): State<Requests>, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let is_usual =
        [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::DELETE].contains(request.method());
    let method = if is_usual { request.method().as_str() } else { "other" }.to_owned();
    let started = Instant::now();
    let response = next.run(request).await;
    let labels =
        vec![("method", method), ("route", route), ("status", response.status().as_str().to_owned())];
    requests.get_or_create(&labels).observe(started.elapsed().as_secs_f64());
    response
}

pub(crate) async fn scrape(app: &App, requests: Requests) -> Result<String> {
    let mut registry = Registry::with_prefix("pacegate");
    let help = "The time until this server's answers begin, long polls included";
    registry.register("http_request_duration_seconds", help, requests);
    let mut add = |name: &str, help: &str, values: Vec<(Labels, f64)>| {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
        registry.register(name, help, family);
    };
    let one = |value: f64| vec![(Vec::new(), value)];
    let by = |label, counts: Vec<Count>| {
        counts.into_iter().map(|it| (vec![(label, it.label)], it.count)).collect()
    };

    let (db, lab) = (&app.db, gauges::read(&app.db).await?);
    let is_stalled = alerts::stalled_job(db, app.timing.stall_after).await?.is_some();
    add("build_info", "This server's version", vec![(vec![("version", pacegate_api::VERSION.into())], 1.0)]);
    add("jobs_queued", "Jobs that wait for a host", one(lab.queued_jobs));
    add("jobs_running", "Jobs that have a host", one(lab.running_jobs));
    add("queue_oldest_seconds", "The longest wait of a queued job", one(lab.oldest_queued_seconds));
    add("queue_stalled", "1 while the queue is stalled", one(is_stalled.into()));
    add("jobs_last_hour", "Jobs that ended in the last hour", by("outcome", gauges::recent_jobs(db).await?));
    add("runs_last_hour", "The runs of those jobs", by("outcome", gauges::recent_runs(db).await?));
    add("regressions_open", "New and acknowledged ones", by("project", gauges::open_regressions(db).await?));
    add("deliveries_pending", "Webhook deliveries that wait to be acted on", one(lab.pending_deliveries));
    add("checks_unsent_oldest_seconds", "How far GitHub's checks lag", one(lab.oldest_unsent_check_seconds));
    add("database_bytes", "The database's size on disk", one(lab.database_bytes));

    let hosts = hosts::list(db).await?;
    let healths = hosts.iter().flat_map(|host| {
        let labels = |health: Health| vec![("host", host.name.clone()), ("health", health.to_string())];
        Health::iter().map(move |health| (labels(health), f64::from(host.health == health)))
    });
    add("host_health", "1 for the health that a host has", healths.collect());
    let epochs = hosts.iter().map(|host| (vec![("host", host.name.clone())], host.epoch.number.into()));
    add("host_epoch", "Rises when a host's fingerprint changes", epochs.collect());

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).map_err(AppError::internal)?;
    Ok(text)
}
