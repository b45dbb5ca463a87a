//! Every query. Each state change is one transaction that rechecks its conditions and logs an event.
//!
//! Rows are locked in the order host, job, lease. Reads that feed the API let Postgres build the JSON
//! of the wire type.

pub mod alerts;
pub mod artifacts;
pub mod audit;
pub mod backup;
pub mod bisections;
pub mod blobs;
pub mod cluster;
pub mod commits;
pub mod comparisons;
pub mod deletion;
pub mod deliveries;
pub mod digests;
pub mod dispatch;
pub mod enrolments;
pub mod events;
pub mod gauges;
pub mod github_app;
pub mod histories;
pub mod holds;
pub mod hosts;
pub mod jobs;
pub mod keys;
pub mod leases;
pub mod mutes;
pub mod notices;
pub mod outbox;
mod outcomes;
pub mod posts;
pub mod programs;
pub mod projects;
pub mod pull_requests;
pub mod queue;
pub mod regressions;
pub mod repeats;
pub mod requests;
mod reruns;
pub mod retention;
pub mod runs;
pub mod schema;
pub mod storage;
pub mod tokens;
pub mod trends;
pub mod triggers;
pub mod uploads;
pub mod waivers;
pub mod workflow_runs;
pub mod workloads;

use std::time::Duration;

use anyhow::{Context, anyhow};
use pacegate_frames::text::printable;
use serde::Serialize;
use serde_json::Value;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
pub use sqlx::{PgConnection, PgPool};
use strum::{EnumIter, EnumString, IntoStaticStr};

const PATIENCE: Duration = Duration::from_secs(15);
const WAKE_CHANNEL: &str = "pacegate_wake";

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// The first three carry a message that is meant for the caller.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl StoreError {
    /// Whether the database is away or out of resources, so that the same call can succeed later.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Database(sqlx::Error::Database(error)) => error
                .code()
                .is_some_and(|code| ["08", "53", "57"].iter().any(|class| code.starts_with(class))),
            Self::Database(error) => matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut),
            _ => false,
        }
    }
}

/// Connects and brings the schema up to date.
pub async fn connect(url: &str) -> anyhow::Result<PgPool> {
    let pool = open(url).await?;
    schema::migrate(&pool).await?;
    Ok(pool)
}

/// Connects, and changes nothing.
pub async fn open(url: &str) -> anyhow::Result<PgPool> {
    let database: PgConnectOptions =
        url.parse().context("the database's URL is not like postgres://user@host/name")?;
    // Alone first, since a pool would keep trying and then report only that its time ran out.
    let first =
        tokio::time::timeout(PATIENCE, database.connect()).await.unwrap_or(Err(sqlx::Error::PoolTimedOut));
    let first = first.map_err(|error| {
        let cause =
            error.as_database_error().map_or(error.to_string(), |refusal| refusal.message().to_owned());
        anyhow!("cannot connect to Postgres: {cause}")
    })?;
    sqlx::Connection::close(first).await.ok();
    // Or each connection would keep buffers the size of the largest thing that it ever carried.
    let pool = PgPoolOptions::new().after_release(|connection, _| {
        sqlx::Connection::shrink_buffers(connection);
        Box::pin(async { Ok(true) })
    });
    Ok(pool.max_connections(24).acquire_timeout(PATIENCE).connect_lazy_with(database))
}

pub async fn ping(db: &mut PgConnection) -> Result<()> {
    Ok(sqlx::Connection::ping(db).await?)
}

pub async fn begin(db: &PgPool) -> Result<Transaction<'static>> {
    Ok(Transaction(db.begin().await?))
}

/// For callers that make several changes at once. Dropping it undoes them.
pub struct Transaction<'a>(sqlx::Transaction<'a, sqlx::Postgres>);

impl Transaction<'_> {
    /// A part that can be undone alone.
    pub async fn nested(&mut self) -> Result<Transaction<'_>> {
        Ok(Transaction(sqlx::Connection::begin(self.connection()).await?))
    }

    pub fn connection(&mut self) -> &mut PgConnection {
        &mut self.0
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.0.commit().await?)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, EnumIter, EnumString, IntoStaticStr)]
pub enum Topic {
    /// The queue, or a host.
    Work,
    Deliveries,
    Outbox,
    Schedules,
    App,
    /// A series, a bisection or a regression.
    Hunt,
    /// Something was deleted, of which a server may have a copy.
    Deletions,
}

pub enum Notice {
    /// Listening has begun or begun again, so notices may have been missed.
    Connected,
    /// Some server may have changed this.
    About(Topic),
    /// This job has moved on.
    Job(i64),
}

/// Returns only on an error.
pub async fn listen(db: &PgPool, heard: impl Fn(Notice)) -> Result<()> {
    let mut listener = PgListener::connect_with(db).await?;
    listener.listen(WAKE_CHANNEL).await?;
    heard(Notice::Connected);
    loop {
        let notice = listener.try_recv().await?;
        heard(notice.map_or(Notice::Connected, |notice| {
            let topic = || Notice::About(notice.payload().parse().unwrap_or(Topic::Work));
            notice.payload().parse().map_or_else(|_| topic(), Notice::Job)
        }));
    }
}

async fn notify(db: &mut PgConnection) -> Result<()> {
    notify_about(db, Topic::Work).await
}

async fn notify_about(db: &mut PgConnection, topic: Topic) -> Result<()> {
    send_notice(db, topic.into()).await
}

async fn notify_job(db: &mut PgConnection, job_id: i64) -> Result<()> {
    send_notice(db, &job_id.to_string()).await
}

async fn send_notice(db: &mut PgConnection, payload: &str) -> Result<()> {
    sqlx::query!("SELECT FROM pg_notify($1, $2)", WAKE_CHANNEL, payload).execute(db).await?;
    Ok(())
}

/// Postgres cannot store a NUL, and text from a job can hold one.
fn jsonb(value: &impl Serialize) -> Value {
    fn cleaned(value: Value) -> Value {
        match value {
            Value::String(text) => text.replace('\0', "\u{fffd}").into(),
            Value::Array(items) => items.into_iter().map(cleaned).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, item)| (printable(&key), cleaned(item))).collect()
            }
            other => other,
        }
    }
    cleaned(serde_json::json!(value))
}

/// The database's `seconds` from now, which may lie in the past.
fn from_now(seconds: Option<f64>) -> Option<Duration> {
    seconds.map(|seconds| Duration::from_secs_f64(seconds.max(0.0)))
}

fn unwrapped<T>(rows: Vec<sqlx::types::Json<T>>) -> Vec<T> {
    rows.into_iter().map(|row| row.0).collect()
}
