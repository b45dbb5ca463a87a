//! The lab's troubles, so that the operator is told once when each begins and once when it ends.

use std::time::Duration;

use pacegate_api::{Alert, JobId};
use pacegate_frames::text::printable;

use crate::{PgConnection, PgPool, Result, execute, from_now};

pub struct Due {
    pub subject: String,
    pub message: String,
    pub is_over: bool,
}

/// The oldest job that has waited for `patience` with no host that could take it, or with the whole lab idle.
pub async fn stalled_job(db: &PgPool, patience: Duration) -> Result<Option<JobId>> {
    let id = sqlx::query_scalar!(
        r#"SELECT min(id) AS "id: JobId" FROM jobs, LATERAL (SELECT now() - make_interval(secs => $1) AS since) patience
         WHERE state = 'queued' AND queued_at < since AND (blocked_since < since OR (
             NOT EXISTS (SELECT FROM leases WHERE ended_at IS NULL)
             AND NOT EXISTS (SELECT FROM hosts h, LATERAL (
                 SELECT FROM leases WHERE host_id = h.id AND ended_at > now() - make_interval(secs => $1) LIMIT 1
             ) lately)
         ))"#,
        patience.as_secs_f64()
    );
    Ok(id.fetch_one(db).await?)
}

/// A trouble that is over within `grace` is never told. No other server goes on until the transaction ends.
pub async fn reconcile(db: &mut PgConnection, current: &[Alert], grace: Duration) -> Result<()> {
    execute!(&mut *db, "LOCK TABLE alerts IN EXCLUSIVE MODE")?;
    let (subjects, messages): (Vec<String>, Vec<String>) =
        current.iter().map(|alert| (alert.subject.clone(), printable(&alert.message))).unzip();
    execute!(
        db,
        "WITH untold AS (DELETE FROM alerts WHERE subject <> ALL ($1) AND NOT is_told),
         ended AS (UPDATE alerts SET is_over = true, due_at = now(), tries = 0 WHERE subject <> ALL ($1) AND is_told AND NOT is_over)
         INSERT INTO alerts (subject, message, due_at) SELECT *, now() + make_interval(secs => $3) FROM unnest($1::text[], $2::text[])
         ON CONFLICT (subject) DO UPDATE SET message = excluded.message, is_over = false,
             due_at = CASE WHEN NOT alerts.is_told THEN alerts.due_at END
         WHERE alerts.is_over OR alerts.message <> excluded.message",
        &subjects,
        &messages,
        grace.as_secs_f64()
    )
}

pub async fn due(db: &mut PgConnection) -> Result<Vec<Due>> {
    let due = sqlx::query_as!(
        Due,
        "SELECT subject, message, is_over FROM alerts WHERE due_at <= now() ORDER BY subject"
    );
    Ok(due.fetch_all(db).await?)
}

/// For all that are due. Those that could not be told are tried again, at least every ten minutes.
pub async fn settle(db: &mut PgConnection, were_told: bool) -> Result<()> {
    execute!(
        db,
        "WITH done AS (DELETE FROM alerts WHERE due_at <= now() AND is_over AND $1)
         UPDATE alerts SET is_told = is_told OR $1, tries = least(tries + 1, 8),
             due_at = CASE WHEN NOT $1 THEN clock_timestamp() + make_interval(secs => 2 * 2 ^ tries) END
         WHERE due_at <= now() AND NOT (is_over AND $1)",
        were_told
    )
}

pub async fn next_due(db: &PgPool) -> Result<Option<Duration>> {
    let seconds = sqlx::query_scalar!("SELECT extract(epoch FROM min(due_at) - now())::float8 FROM alerts");
    Ok(from_now(seconds.fetch_one(db).await?))
}
