//! What happened to a job or a host, in sentences.

use pacegate_api::Event;
use pacegate_core::text::printable;

use crate::{PgConnection, PgPool, Result};

pub(crate) async fn on_job(db: &mut PgConnection, job_id: i64, message: &str) -> Result<()> {
    sqlx::query!("INSERT INTO events (job_id, message) VALUES ($1, $2)", job_id, printable(message))
        .execute(db)
        .await?;
    Ok(())
}

pub(crate) async fn on_host(db: &mut PgConnection, host_id: i64, message: &str) -> Result<()> {
    sqlx::query!("INSERT INTO events (host_id, message) VALUES ($1, $2)", host_id, printable(message))
        .execute(db)
        .await?;
    Ok(())
}

pub(crate) async fn of_job(db: &PgPool, job_id: i64) -> Result<Vec<Event>> {
    Ok(sqlx::query_as!(Event, "SELECT at, message FROM events WHERE job_id = $1 ORDER BY id", job_id)
        .fetch_all(db)
        .await?)
}

/// The latest, newest first.
pub async fn of_host(db: &PgPool, name: &str) -> Result<Vec<Event>> {
    let events = sqlx::query_as!(
        Event,
        "SELECT at, message FROM events WHERE host_id = (SELECT id FROM hosts WHERE name = $1) ORDER BY id DESC LIMIT 30",
        name
    );
    Ok(events.fetch_all(db).await?)
}
