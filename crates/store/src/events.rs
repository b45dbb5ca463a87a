//! What happened to a job or a host, in sentences. Each event wakes whoever waits for it.

use pacegate_api::{Event, HostId, JobId};
use pacegate_frames::text::printable;

use crate::{PgConnection, PgPool, Result, Topic, execute, from_row, wake, wake_job};

pub(crate) async fn on_job(db: &mut PgConnection, job_id: JobId, message: &str) -> Result<()> {
    add(db, job_id, message, None, None, "").await
}

/// For a sentence that says who did something. The name is stored apart, since not every reader may see it.
pub(crate) async fn on_deed(
    db: &mut PgConnection,
    job_id: JobId,
    [start, actor, rest]: [&str; 3],
) -> Result<()> {
    add(db, job_id, start, Some(actor), None, rest).await
}

/// The host's name is looked up when the event is read, so that deleting the host takes it out.
pub(crate) async fn on_attempt(db: &mut PgConnection, job_id: JobId, fence: i32, host: HostId) -> Result<()> {
    add(db, job_id, &format!("Attempt {fence} began on "), None, Some(host), "").await
}

async fn add(
    db: &mut PgConnection,
    job_id: JobId,
    start: &str,
    actor: Option<&str>,
    host: Option<HostId>,
    rest: &str,
) -> Result<()> {
    execute!(
        &mut *db,
        "INSERT INTO events (job_id, message, actor, named_host_id, rest) VALUES ($1, $2, $3, $4, $5)",
        job_id.0,
        printable(start),
        actor.map(printable),
        host as _,
        rest,
    )?;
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
    let events = sqlx::query!(
        r#"SELECT at, message, actor, rest, (SELECT name FROM hosts WHERE id = named_host_id) AS host
           FROM events WHERE job_id = $1 ORDER BY id"#,
        job_id.0
    );
    let events = events.map(|row| Event {
        at: row.at,
        health: None,
        actor: row.actor.as_ref().map(|actor| row.message.len()..row.message.len() + actor.len()),
        message: row.message + &row.actor.or(row.host).unwrap_or_default() + &row.rest,
    });
    Ok(events.fetch_all(db).await?)
}

/// The latest hundred, newest first.
pub async fn of_host(db: &PgPool, name: &str) -> Result<Vec<Event>> {
    let events = sqlx::query!(
        "SELECT at, message, health FROM events
         WHERE host_id = (SELECT id FROM hosts WHERE name = $1) ORDER BY id DESC LIMIT 100",
        name
    );
    let events = events.map(|row| from_row!(row => Event { at, message, health; actor: None }));
    Ok(events.fetch_all(db).await?)
}
