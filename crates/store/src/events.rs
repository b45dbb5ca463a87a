//! What happened to a job or a host, in sentences. Each event wakes whoever waits for it.

use pacegate_api::{Event, HostId, JobId};
use pacegate_frames::text::printable;

use crate::{PgConnection, PgPool, Result, Topic, execute, wake, wake_job};

pub(crate) async fn on_job(db: &mut PgConnection, job_id: JobId, message: &str) -> Result<()> {
    execute!(&mut *db, "INSERT INTO events (job_id, message) VALUES ($1, $2)", job_id.0, printable(message))?;
    wake_job(db, job_id).await
}

/// Call it after the change, since it records the host's health.
pub(crate) async fn on_host(db: &mut PgConnection, host_id: HostId, message: &str) -> Result<()> {
    execute!(
        &mut *db,
        "INSERT INTO events (host_id, message, health) SELECT id, $2, health FROM hosts WHERE id = $1",
        host_id.0,
        printable(message)
    )?;
    wake(db, Topic::Work).await
}

pub(crate) async fn of_job(db: &PgPool, job_id: JobId) -> Result<Vec<Event>> {
    let events = sqlx::query_as!(
        Event,
        "SELECT at, message, health FROM events WHERE job_id = $1 ORDER BY id",
        job_id.0
    );
    Ok(events.fetch_all(db).await?)
}

/// The latest hundred, newest first.
pub async fn of_host(db: &PgPool, name: &str) -> Result<Vec<Event>> {
    let events = sqlx::query_as!(
        Event,
        "SELECT at, message, health FROM events
         WHERE host_id = (SELECT id FROM hosts WHERE name = $1) ORDER BY id DESC LIMIT 100",
        name
    );
    Ok(events.fetch_all(db).await?)
}
