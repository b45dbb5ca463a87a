//! Leases: one host's hold on one job, timed by the database's clock.

use pacegate_api::AttemptEnding;
use pacegate_api::agent::{Assignment, Finish, Heartbeat, Identity};
use pacegate_core::git::{RepoUrl, Sha};
use pacegate_core::plan::{Plan, Slot};
use pacegate_core::profile::Profile;
use pacegate_core::text::{excerpt, printable};
use sqlx::types::Json;

use crate::hosts::SILENCE_SECONDS;
use crate::{PgConnection, PgPool, Result, StoreError, events, queue};

/// Added to a plan's own time-outs: for waiting on the machine's lock, checking out and uploading.
const DEADLINE_MARGIN_SECONDS: f64 = 3.0 * 3600.0;

/// A lease, open or ended, that belongs to the caller's host.
#[derive(Debug, Clone, Copy)]
pub struct Lease {
    pub id: i64,
    pub job_id: i64,
}

/// The next job that this host can take, if there is one.
pub async fn grant(db: &PgPool, token_id: i64, identity: &Identity) -> Result<Option<Assignment>> {
    let mut tx = db.begin().await?;
    let host = sqlx::query!(
        "UPDATE hosts SET last_seen_at = now() WHERE name = $1 AND agent_key = $2 AND token_id = $3
         RETURNING id, labels, qualified",
        identity.name,
        identity.key,
        token_id
    )
    .fetch_optional(&mut *tx)
    .await?
    .ok_or_else(|| {
        StoreError::Conflict(format!("this agent has not reported as host `{}`", identity.name))
    })?;

    // An agent that asks for work has none, so a lease in its name is one that it never heard of or forgot.
    let forgotten = sqlx::query_as!(
        Lease,
        "SELECT id, job_id FROM leases WHERE host_id = $1 AND ended_at IS NULL",
        host.id
    );
    if let Some(lease) = forgotten.fetch_optional(&mut *tx).await? {
        end(&mut tx, lease, AttemptEnding::Interrupted, "the agent no longer knew of it").await?;
    }
    let job = sqlx::query!(
        r#"UPDATE jobs j SET state = 'running', blocked_since = NULL FROM projects p
           WHERE p.id = j.project_id AND j.id = (
               SELECT id FROM jobs WHERE state = 'queued' AND $1 AND labels <@ $2 AND coalesce(host_id = $3, true)
               ORDER BY priority DESC, id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
           )
           RETURNING j.id, p.name AS project, to_jsonb(p.repo) AS "repo!: Json<RepoUrl>", to_jsonb(j.sha) AS "sha!: Json<Sha>",
               to_jsonb(j.config_sha) AS "config_sha: Json<Sha>", j.plan AS "plan!: Json<Plan>""#,
        host.qualified,
        &host.labels,
        host.id
    )
    .fetch_optional(&mut *tx)
    .await?;
    let Some(job) = job else {
        tx.commit().await?;
        return Ok(None);
    };
    let lease = sqlx::query!(
        "INSERT INTO leases (job_id, fence, host_id, epoch_id, deadline_at)
         VALUES ($1, (SELECT count(*) + 1 FROM leases WHERE job_id = $1), $2,
                 (SELECT id FROM epochs WHERE host_id = $2 ORDER BY number DESC LIMIT 1), now() + make_interval(secs => $3))
         RETURNING id, fence",
        job.id,
        host.id,
        job.plan.longest_seconds() + DEADLINE_MARGIN_SECONDS,
    )
    .fetch_one(&mut *tx)
    .await?;
    events::on_job(&mut tx, job.id, &format!("Attempt {} began on {}", lease.fence, identity.name)).await?;
    let done = finished_slots(&mut tx, job.id).await?;
    tx.commit().await?;
    Ok(Some(Assignment {
        lease_id: lease.id,
        job_id: job.id,
        project: job.project,
        repo: job.repo.0,
        sha: job.sha.0,
        config_sha: job.config_sha.map(|sha| sha.0),
        plan: job.plan.0,
        done,
    }))
}

/// The places in the matrix that a run has filled.
pub(crate) async fn finished_slots(db: &mut PgConnection, job_id: i64) -> Result<Vec<Slot>> {
    let rows = sqlx::query!(
        "SELECT scenario, preset, repeat FROM runs r JOIN latest_verdicts v ON v.run_id = r.id
         WHERE job_id = $1 AND NOT superseded AND v.outcome <> 'spoiled'",
        job_id
    );
    let rows = rows.fetch_all(db).await?.into_iter();
    Ok(rows
        .map(|row| Slot { scenario: row.scenario, preset: row.preset, repeat: row.repeat as u32 })
        .collect())
}

/// An agent can touch only the leases of its own host.
pub async fn held_by(db: &PgPool, lease_id: i64, token_id: i64) -> Result<Lease> {
    let lease = sqlx::query_as!(
        Lease,
        "SELECT l.id, l.job_id FROM leases l JOIN hosts h ON h.id = l.host_id WHERE l.id = $1 AND h.token_id = $2",
        lease_id,
        token_id
    );
    lease
        .fetch_optional(db)
        .await?
        .ok_or_else(|| StoreError::NotFound(format!("this agent has no lease {lease_id}")))
}

/// The plan that the lease's runs are judged by, and the profile that they ran under.
pub async fn terms(db: &PgPool, lease: Lease) -> Result<(Plan, Profile)> {
    let row = sqlx::query!(
        r#"SELECT j.plan AS "plan!: Json<Plan>", to_jsonb(e.profile) AS "profile!: Json<Profile>"
           FROM leases l JOIN jobs j ON j.id = l.job_id JOIN epochs e ON e.id = l.epoch_id WHERE l.id = $1"#,
        lease.id
    )
    .fetch_one(db)
    .await?;
    Ok((row.plan.0, row.profile.0))
}

/// True if the agent should go on.
pub async fn heartbeat(db: &PgPool, lease: Lease, beat: &Heartbeat) -> Result<bool> {
    sqlx::query!(
        "UPDATE hosts SET last_seen_at = now() WHERE id = (SELECT host_id FROM leases WHERE id = $1)",
        lease.id
    )
    .execute(db)
    .await?;
    let wanted = sqlx::query_scalar!(
        r#"UPDATE leases l SET heartbeat_at = now(), phase = $2, log_tail = coalesce($3, log_tail) FROM jobs j
           WHERE l.id = $1 AND l.ended_at IS NULL AND j.id = l.job_id RETURNING j.cancelled_by IS NULL AS "wanted!""#,
        lease.id,
        excerpt(&beat.phase, 300),
        beat.log_tail.as_deref().map(printable),
    );
    Ok(wanted.fetch_optional(db).await?.unwrap_or(false))
}

/// Changes nothing but the log if the lease has already ended.
pub async fn finish(db: &PgPool, lease: Lease, finish: &Finish) -> Result<()> {
    let mut tx = db.begin().await?;
    end(&mut tx, lease, finish.ending, finish.message.as_deref().unwrap_or_default()).await?;
    sqlx::query!("UPDATE leases SET log_tail = $2 WHERE id = $1", lease.id, printable(&finish.log_tail))
        .execute(&mut *tx)
        .await?;
    Ok(tx.commit().await?)
}

/// Ends the leases of agents that fell silent or overran their deadline.
pub async fn expire(db: &PgPool) -> Result<()> {
    loop {
        let mut tx = db.begin().await?;
        let overdue = sqlx::query!(
            r#"SELECT l.id, l.job_id, l.deadline_at < now() AS "overran!" FROM jobs j JOIN leases l ON l.job_id = j.id
               WHERE l.ended_at IS NULL AND (l.deadline_at < now() OR l.heartbeat_at < now() - make_interval(secs => $1))
               LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED"#,
            SILENCE_SECONDS
        );
        let Some(lease) = overdue.fetch_optional(&mut *tx).await? else { return Ok(()) };
        let why = if lease.overran { "it overran its deadline" } else { "the agent fell silent" };
        end(&mut tx, Lease { id: lease.id, job_id: lease.job_id }, AttemptEnding::Lost, why).await?;
        tx.commit().await?;
    }
}

pub(crate) async fn lock_job(db: &mut PgConnection, lease: Lease) -> Result<()> {
    sqlx::query!("SELECT FROM jobs WHERE id = $1 FOR NO KEY UPDATE", lease.job_id).execute(db).await?;
    Ok(())
}

async fn end(db: &mut PgConnection, lease: Lease, ending: AttemptEnding, message: &str) -> Result<()> {
    lock_job(db, lease).await?;
    let ended = sqlx::query_scalar!(
        "UPDATE leases SET ending = $2, ended_at = now() WHERE id = $1 AND ended_at IS NULL RETURNING fence",
        lease.id,
        ending.to_string()
    );
    let Some(fence) = ended.fetch_optional(&mut *db).await? else { return Ok(()) };
    let detail = if message.is_empty() { String::new() } else { format!(" ({message})") };
    events::on_job(db, lease.job_id, &format!("Attempt {fence} ended: {ending}{detail}")).await?;
    queue::after_attempt(db, lease.job_id, ending, message).await
}
