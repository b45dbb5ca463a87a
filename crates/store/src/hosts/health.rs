//! What moves a host's health besides its own reports: time, spoiled runs and operators.

use pacegate_api::{Health, HostId, LeaseId};
use pacegate_frames::outcome::RunOutcome;
use pacegate_frames::text::excerpt;
use pacegate_lab::spoiled_runs::{RECENT_RUNS, reason_to_distrust};

use crate::{PgConnection, PgPool, Result, events, execute};

pub(crate) async fn note_contact(db: &mut PgConnection, host_id: HostId) -> Result<()> {
    let was_offline = sqlx::query_scalar!(
        "UPDATE hosts h SET last_seen_at = now(), offline = false FROM hosts before
         WHERE h.id = $1 AND before.id = $1 RETURNING before.offline",
        host_id.0
    );
    if was_offline.fetch_one(&mut *db).await? {
        events::on_host(db, host_id, "Its agent is back").await?;
    }
    Ok(())
}

pub async fn mark_offline(db: &PgPool, silent_seconds: f64) -> Result<()> {
    let mut tx = db.begin().await?;
    let silent = sqlx::query_scalar!(
        "UPDATE hosts SET offline = true WHERE id IN (
             SELECT id FROM hosts WHERE NOT offline AND last_seen_at < now() - make_interval(secs => $1)
             FOR NO KEY UPDATE SKIP LOCKED
         ) RETURNING id",
        silent_seconds
    );
    for host_id in silent.fetch_all(&mut *tx).await? {
        events::on_host(&mut tx, host_id, "Its agent stopped answering; start `pacegate agent` on it")
            .await?;
    }
    Ok(tx.commit().await?)
}

/// A host whose calibration failed stays unqualified while it tries again.
pub async fn expire_calibrations(db: &PgPool) -> Result<()> {
    let mut tx = db.begin().await?;
    let expired = sqlx::query!(
        "UPDATE hosts SET recheck = 'its calibration expired', recheck_at = now() WHERE id IN (
           SELECT id FROM hosts WHERE recheck IS NULL AND drained IS NULL AND NOT is_deleted AND calibrated_until < now()
           FOR NO KEY UPDATE SKIP LOCKED
       ) RETURNING id, health"
    );
    for host in expired.fetch_all(&mut *tx).await?.into_iter().filter(|host| host.health == Health::Unknown) {
        events::on_host(&mut tx, host.id, "It has to qualify again: its calibration expired").await?;
    }
    Ok(tx.commit().await?)
}

pub(super) async fn ask_to_qualify(db: &mut PgConnection, host_id: HostId, why: &str) -> Result<()> {
    execute!(
        &mut *db,
        "UPDATE hosts SET recheck = $2, recheck_at = now(), calibration_failures = '{}' WHERE id = $1",
        host_id.0,
        why
    )?;
    events::on_host(db, host_id, &format!("It has to qualify again: {why}")).await
}

/// Distrusts a host that keeps spoiling runs.
pub(crate) async fn note_spoiled_run(db: &PgPool, lease_id: LeaseId) -> Result<()> {
    let mut tx = db.begin().await?;
    let host = sqlx::query!(
        r#"SELECT h.id, ARRAY(
               SELECT v.outcome FROM runs r JOIN verdicts v ON v.run_id = r.id
               WHERE r.epoch_id = l.epoch_id AND v.created_at > (SELECT at FROM calibrations WHERE host_id = h.id ORDER BY id DESC LIMIT 1)
               ORDER BY r.started_at DESC LIMIT $2
           ) AS "outcomes!: Vec<RunOutcome>"
           FROM leases l JOIN hosts h ON h.id = l.host_id WHERE l.id = $1 AND h.recheck IS NULL FOR NO KEY UPDATE OF h"#,
        lease_id.0,
        RECENT_RUNS as i64,
    );
    if let Some(host) = host.fetch_optional(&mut *tx).await?
        && let Some(why) = reason_to_distrust(&host.outcomes)
    {
        ask_to_qualify(&mut tx, host.id, &why).await?;
    }
    Ok(tx.commit().await?)
}

pub async fn requalify(db: &PgPool, name: &str, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let (host_id, _) = lock(&mut tx, name).await?;
    ask_to_qualify(&mut tx, host_id, &format!("{by} asked for it")).await?;
    Ok(tx.commit().await?)
}

/// The host finishes the job that it has, and gets no other.
pub async fn drain(db: &PgPool, name: &str, by: &str, reason: Option<&str>) -> Result<()> {
    let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
    let why = format!(
        "drained by {by}{}",
        reason.map_or(String::new(), |reason| format!(" ({})", excerpt(reason, 200)))
    );
    let mut tx = db.begin().await?;
    let (host_id, _) = lock(&mut tx, name).await?;
    execute!(&mut *tx, "UPDATE hosts SET drained = $2 WHERE id = $1", host_id.0, why)?;
    events::on_host(&mut tx, host_id, &format!("It was {why}")).await?;
    Ok(tx.commit().await?)
}

/// Anything may have been done to it meanwhile, so it qualifies first.
pub async fn resume(db: &PgPool, name: &str, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let (host_id, is_drained) = lock(&mut tx, name).await?;
    if is_drained {
        execute!(&mut *tx, "UPDATE hosts SET drained = NULL WHERE id = $1", host_id.0)?;
        ask_to_qualify(&mut tx, host_id, &format!("{by} ended its maintenance")).await?;
    }
    Ok(tx.commit().await?)
}

/// Returns its id, and whether it is drained.
async fn lock(db: &mut PgConnection, name: &str) -> Result<(HostId, bool)> {
    let host =
        sqlx::query!("SELECT id, drained FROM hosts WHERE name = $1 FOR NO KEY UPDATE", excerpt(name, 80));
    let host = host.fetch_optional(db).await?.ok_or_else(|| super::missing(name))?;
    Ok((host.id, host.drained.is_some()))
}
