//! The pool of connections, and transactions.

use std::time::Duration;

use anyhow::{Context, anyhow};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, PgPool};

use crate::error::Result;
use crate::schema;

const PATIENCE: Duration = Duration::from_secs(15);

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

/// For a value that is read with several queries, so that they all see one moment.
pub(crate) async fn snapshot(db: &PgPool) -> Result<sqlx::PgTransaction<'static>> {
    Ok(db.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?)
}
