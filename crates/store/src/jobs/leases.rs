//! Leases: one host's hold on one job, timed by the database's clock.

use std::time::Duration;

use pacegate_api::agent::{Finish, Heartbeat, SetAside};
use pacegate_api::{AttemptEnding, HostId, JobId, LeaseId, TokenId};
use pacegate_frames::text::{excerpt, printable};
use pacegate_hardware::profile::Profile;
use pacegate_plan::plan::{Plan, Slot};

use super::outcomes;
use crate::hosts::health;
use crate::{PgConnection, PgPool, Result, StoreError, events, execute, from_now, from_row, wake_job};

/// A lease, open or ended, that belongs to the caller's host.
#[derive(Debug, Clone, Copy)]
pub struct Lease {
    pub id: LeaseId,
    pub job_id: JobId,
}

/// The places in the matrix that a run has filled.
pub(crate) async fn finished_slots(db: &mut PgConnection, job_id: JobId) -> Result<Vec<Slot>> {
    let rows = sqlx::query!(
        "SELECT scenario, preset, repeat FROM runs r JOIN verdicts v ON v.run_id = r.id
         WHERE job_id = $1 AND NOT superseded AND (v.outcome <> 'spoiled' OR r.crashed)",
        job_id.0
    );
    Ok(rows.map(|row| from_row!(row => Slot { scenario, preset, repeat })).fetch_all(db).await?)
}

/// An agent can touch only the leases of its own host.
pub async fn held_by(db: &PgPool, lease_id: LeaseId, token_id: TokenId) -> Result<Lease> {
    let lease = sqlx::query_as!(
        Lease,
        "SELECT l.id, l.job_id FROM leases l JOIN hosts h ON h.id = l.host_id WHERE l.id = $1 AND h.token_id = $2",
        lease_id.0,
        token_id.0
    );
    lease.fetch_optional(db).await?.ok_or_else(|| not_held(lease_id))
}

fn not_held(lease_id: LeaseId) -> StoreError {
    StoreError::NotFound(format!("this agent has no lease {lease_id}"))
}

/// The plan that the lease's runs are judged by, and the profile that they ran under.
pub async fn terms(db: &PgPool, lease: Lease) -> Result<(Plan, Profile)> {
    let row = sqlx::query!(
        r#"SELECT j.plan AS "plan!", e.profile AS "profile!"
           FROM leases l JOIN jobs j ON j.id = l.job_id JOIN epochs e ON e.id = l.epoch_id WHERE l.id = $1"#,
        lease.id.0
    )
    .fetch_one(db)
    .await?;
    Ok((row.plan.0, row.profile))
}

/// Returns the lease, and whether the agent should go on. One statement, since it is the only work that
/// the database has during a run.
pub async fn heartbeat(
    db: &PgPool,
    lease_id: LeaseId,
    token_id: TokenId,
    beat: &Heartbeat,
) -> Result<(Lease, bool)> {
    let row = sqlx::query!(
        r#"WITH host AS (
               UPDATE hosts SET last_seen_at = now() WHERE token_id = $2 AND id = (SELECT host_id FROM leases WHERE id = $1)
               RETURNING id, offline
           ), renewed AS (
               UPDATE leases SET heartbeat_at = now(), phase = coalesce($3, phase), activity = coalesce($4, activity),
                   log_tail = coalesce($5, log_tail)
               WHERE id = $1 AND ended_at IS NULL AND host_id = (SELECT id FROM host) RETURNING id
           )
           SELECT host.id AS host_id, host.offline, j.id AS job_id,
                  j.cancelled_by IS NULL AND EXISTS (SELECT FROM renewed) AS "is_wanted!"
           FROM host, jobs j WHERE j.id = (SELECT job_id FROM leases WHERE id = $1)"#,
        lease_id.0,
        token_id.0,
        beat.phase.as_deref().map(|phase| excerpt(phase, 300)),
        beat.activity as _,
        beat.log_tail.as_deref().map(printable),
    );
    let row = row.fetch_optional(db).await?.ok_or_else(|| not_held(lease_id))?;
    if row.offline || beat.phase.is_some() {
        let mut tx = db.begin().await?;
        health::note_contact(&mut tx, row.host_id).await?;
        wake_job(&mut tx, row.job_id).await?;
        tx.commit().await?;
    }
    Ok((Lease { id: lease_id, job_id: row.job_id }, row.is_wanted))
}

/// Whether the lease is open, and its job not cancelled.
pub async fn is_wanted(db: &PgPool, lease: Lease) -> Result<bool> {
    let wanted = sqlx::query_scalar!(
        r#"SELECT l.ended_at IS NULL AND j.cancelled_by IS NULL AS "wanted!"
           FROM leases l JOIN jobs j ON j.id = l.job_id WHERE l.id = $1"#,
        lease.id.0
    );
    Ok(wanted.fetch_one(db).await?)
}

/// The project's name, while the lease is open and has not checked out. A build can read its agent's token,
/// and must not get a git token with it.
pub async fn project_to_check_out(db: &PgPool, lease: Lease) -> Result<String> {
    let name = sqlx::query_scalar!(
        "SELECT p.name FROM leases l JOIN jobs j ON j.id = l.job_id JOIN projects p ON p.id = j.project_id
         WHERE l.id = $1 AND l.ended_at IS NULL AND NOT l.checked_out",
        lease.id.0
    );
    let over = || StoreError::Conflict(format!("the checkout of lease {} is over", lease.id));
    name.fetch_optional(db).await?.ok_or_else(over)
}

pub async fn note_checkout(db: &PgPool, lease: Lease) -> Result<()> {
    execute!(db, "UPDATE leases SET checked_out = true WHERE id = $1", lease.id.0)
}

/// Changes nothing but the log if the lease has already ended.
pub async fn finish(db: &PgPool, lease: Lease, finish: &Finish) -> Result<()> {
    let mut tx = db.begin().await?;
    end(&mut tx, lease, finish.ending, finish.message.as_deref().unwrap_or_default()).await?;
    execute!(
        &mut *tx,
        "WITH logged AS (UPDATE leases SET log_tail = $2 WHERE id = $1 RETURNING job_id, ending)
         UPDATE jobs SET failed_side = coalesce(failed_side, CASE WHEN base_sha IS NULL THEN 'commit' ELSE $3 END)
         FROM logged WHERE id = job_id AND ending = 'error'",
        lease.id.0,
        printable(&finish.log_tail),
        finish.failed_side as _,
    )?;
    Ok(tx.commit().await?)
}

/// Adds it to the job's events, once however often it is told.
pub async fn note_set_aside(db: &PgPool, lease: Lease, news: &SetAside) -> Result<()> {
    let mut tx = db.begin().await?;
    lock_job(&mut tx, lease).await?;
    let fence =
        sqlx::query_scalar!("SELECT fence FROM leases WHERE id = $1", lease.id.0).fetch_one(&mut *tx).await?;
    let message = match news {
        SetAside::Kept { why } => format!("Results of attempt {fence} were set aside on its host: {why}"),
        SetAside::Removed { why } => format!("The set-aside results of attempt {fence} were deleted, {why}"),
    };
    let message = excerpt(&message, 1000);
    let is_told = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM events WHERE job_id = $1 AND message = $2) AS "is_told!""#,
        lease.job_id.0,
        message
    );
    if !is_told.fetch_one(&mut *tx).await? {
        events::on_job(&mut tx, lease.job_id, &message).await?;
    }
    Ok(tx.commit().await?)
}

/// The time until a silent host, a lease or a calibration could next run out, if anything could.
pub async fn next_expiry(db: &PgPool, silent_seconds: f64) -> Result<Option<Duration>> {
    let seconds = sqlx::query_scalar!(
        "SELECT extract(epoch FROM least(
             (SELECT min(last_seen_at) FROM hosts WHERE NOT offline) + make_interval(secs => $1),
             (SELECT min(calibrated_until) FROM hosts WHERE recheck IS NULL AND drained IS NULL),
             (SELECT min(least(deadline_at, heartbeat_at + make_interval(secs => $1))) FROM leases WHERE ended_at IS NULL)
         ) - now())::float8",
        silent_seconds
    );
    Ok(from_now(seconds.fetch_one(db).await?))
}

/// Ends the leases of agents that fell silent or overran their deadline.
pub async fn expire(db: &PgPool, silent_seconds: f64) -> Result<()> {
    loop {
        let mut tx = db.begin().await?;
        let overdue = sqlx::query!(
            r#"SELECT l.id, l.job_id, l.deadline_at < now() AS "overran!" FROM jobs j JOIN leases l ON l.job_id = j.id
               WHERE l.ended_at IS NULL AND (l.deadline_at < now() OR l.heartbeat_at < now() - make_interval(secs => $1))
               LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED"#,
            silent_seconds
        );
        let Some(lease) = overdue.fetch_optional(&mut *tx).await? else { return Ok(()) };
        let why = if lease.overran { "it overran its deadline" } else { "the agent fell silent" };
        end(&mut tx, Lease { id: lease.id, job_id: lease.job_id }, AttemptEnding::Lost, why).await?;
        tx.commit().await?;
    }
}

/// Ends the host's open lease, if it has one.
pub(crate) async fn interrupt(db: &mut PgConnection, host_id: HostId, why: &str) -> Result<()> {
    let open = sqlx::query_as!(
        Lease,
        "SELECT id, job_id FROM leases WHERE host_id = $1 AND ended_at IS NULL",
        host_id.0
    );
    match open.fetch_optional(&mut *db).await? {
        Some(lease) => end(db, lease, AttemptEnding::Interrupted, why).await,
        None => Ok(()),
    }
}

pub(crate) async fn lock_job(db: &mut PgConnection, lease: Lease) -> Result<()> {
    execute!(db, "SELECT FROM jobs WHERE id = $1 FOR NO KEY UPDATE", lease.job_id.0)
}

async fn end(db: &mut PgConnection, lease: Lease, ending: AttemptEnding, message: &str) -> Result<()> {
    lock_job(db, lease).await?;
    let ended = sqlx::query_scalar!(
        "UPDATE leases SET ending = $2, reason = nullif($3, ''), ended_at = now() WHERE id = $1 AND ended_at IS NULL RETURNING fence",
        lease.id.0,
        ending as _,
        excerpt(message, 1000),
    );
    let Some(fence) = ended.fetch_optional(&mut *db).await? else { return Ok(()) };
    let detail = if message.is_empty() { String::new() } else { format!(" ({message})") };
    events::on_job(db, lease.job_id, &format!("Attempt {fence} ended: {ending}{detail}")).await?;
    outcomes::after_attempt(db, lease.job_id, message).await
}
