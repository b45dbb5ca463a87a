//! The server: routes, scheduling and background loops. All of its state is in Postgres.

mod alerting;
mod auth;
mod background;
mod budgets;
mod callers;
mod captures;
mod chores;
mod comparing;
mod connections;
mod deletion;
mod deliveries;
mod error;
mod github;
mod hunting;
mod intake;
mod judging;
mod metrics;
mod mirror;
mod notices;
mod outlook;
mod retention;
mod routes;
mod scope;
mod slack;
mod studies;
mod trends;
mod uploads;
mod visibility;
mod workloads;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use pacegate_github::WebhookSecret;
use pacegate_store::PgPool;
use pacegate_store::keys::Keys;
use tokio::net::TcpListener;

use tokio_util::sync::CancellationToken;

use crate::callers::Rates;
use crate::captures::Captures;
pub use crate::captures::{WORKER_COMMAND, run_worker};
use crate::github::LinkCache;
use crate::mirror::Mirrors;
use crate::notices::Notices;
pub use crate::slack::check_notify_url;
use crate::studies::Studies;

pub struct Options {
    pub db: PgPool,
    pub keys: Keys,
    /// A cache of the projects' repositories, which can be deleted.
    pub mirrors: PathBuf,
    pub webhook_secret: WebhookSecret,
    /// Lets anyone read pages and the API.
    pub public_read: bool,
    pub public_badges: bool,
    /// Takes the client's address from `X-Forwarded-For`.
    pub behind_proxy: bool,
    /// For each token, and for each address without one.
    pub requests_per_minute: NonZeroU32,
    pub max_connections: usize,
    /// The operator's webhook, which is a secret.
    pub notify_url: Option<String>,
    pub timing: Timing,
}

#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// How long a job waits when no enrolled host suits it.
    pub unsuitable_wait: Duration,
    /// How long other hosts leave a job to the one that it prefers.
    pub affinity_wait: Duration,
    /// A host that is silent for this long is offline, and loses its lease.
    pub host_timeout: Duration,
    /// The time between readings of the GitHub App's list of deliveries.
    pub github_poll: Duration,
    /// The queue is stalled when a job has waited this long in vain.
    pub stall_after: Duration,
    /// How long a trouble has to last before the operator is told.
    pub notify_after: Duration,
}

impl Timing {
    /// How long a long poll is held, and so the time between an agent's signs of life.
    fn hold(self) -> Duration {
        (self.host_timeout / 3).min(Duration::from_secs(20))
    }
}

type App = Arc<AppState>;

struct AppState {
    db: PgPool,
    keys: Keys,
    mirrors: Mirrors,
    webhook_secret: WebhookSecret,
    public_read: bool,
    public_badges: bool,
    behind_proxy: bool,
    notify_url: Option<String>,
    rates: Rates,
    requests: metrics::Requests,
    timing: Timing,
    notices: Notices,
    github: LinkCache,
    captures: Captures,
    studies: Studies,
    shutdown: CancellationToken,
}

/// Serves until `shutdown`. A background loop that dies takes the server with it, rather than leave
/// one that answers and does nothing.
pub async fn serve(listener: TcpListener, options: Options, shutdown: CancellationToken) -> Result<()> {
    let app = Arc::new(AppState {
        db: options.db,
        keys: options.keys,
        mirrors: Mirrors::new(options.mirrors),
        webhook_secret: options.webhook_secret,
        public_read: options.public_read,
        public_badges: options.public_badges,
        behind_proxy: options.behind_proxy,
        notify_url: options.notify_url,
        rates: Rates::new(options.requests_per_minute),
        requests: metrics::no_requests(),
        timing: options.timing,
        notices: Notices::new(shutdown.clone()),
        github: LinkCache::default(),
        captures: Captures::default(),
        studies: Studies::default(),
        shutdown: shutdown.clone(),
    });
    if let Some(alert) = alerting::about_keys(&app.keys.locked_secrets(&app.db).await?) {
        tracing::error!("{} {}", alert.subject, alert.message);
    }
    let mut loops = background::start(&app);
    let places = connections::Places::new(options.max_connections, options.behind_proxy);
    tokio::select! {
        () = connections::serve(listener, routes::router(app), places, shutdown) => Ok(()),
        Some(ended) = loops.join_next() => ended.context("a background loop died"),
    }
}
