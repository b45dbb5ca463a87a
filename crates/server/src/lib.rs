//! The server: routes, scheduling and background loops. All of its state is in Postgres.

mod auth;
mod background;
mod dispatches;
mod error;
mod intake;
mod judging;
mod mirror;
mod outlook;
mod routes;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use pacegate_github::WebhookSecret;
use pacegate_store::PgPool;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::mirror::Mirrors;

pub struct Options {
    pub db: PgPool,
    /// A cache of the projects' repositories, which can be deleted.
    pub mirrors: PathBuf,
    pub webhook_secret: WebhookSecret,
    /// Lets anyone read pages and the API.
    pub public_read: bool,
    /// How long a job waits when no enrolled host has its labels.
    pub unknown_label_seconds: f64,
}

type App = Arc<AppState>;

struct AppState {
    db: PgPool,
    mirrors: Mirrors,
    webhook_secret: WebhookSecret,
    public_read: bool,
    unknown_label_seconds: f64,
    /// Changes whenever there may be new work.
    wake: watch::Sender<()>,
    shutdown: CancellationToken,
}

/// Serves until `shutdown`. A background loop that dies takes the server with it, rather than leave
/// one that answers and does nothing.
pub async fn serve(listener: TcpListener, options: Options, shutdown: CancellationToken) -> Result<()> {
    let app = Arc::new(AppState {
        db: options.db,
        mirrors: Mirrors::new(options.mirrors),
        webhook_secret: options.webhook_secret,
        public_read: options.public_read,
        unknown_label_seconds: options.unknown_label_seconds,
        wake: watch::Sender::new(()),
        shutdown: shutdown.clone(),
    });
    let mut loops = background::start(&app);
    let http =
        axum::serve(listener, routes::router(app)).with_graceful_shutdown(shutdown.clone().cancelled_owned());
    let patience_gone = async {
        shutdown.cancelled().await;
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    };
    tokio::select! {
        served = http => served.context("the HTTP server failed"),
        () = patience_gone => Ok(()),
        Some(ended) = loops.join_next() => ended.context("a background loop died"),
    }
}
