//! Hosts and their epochs.

use pacegate_api::agent::HostReport;
use pacegate_api::{Epoch, Host};
use pacegate_core::fingerprint::Fingerprint;
use pacegate_core::profile::Qualification;
use pacegate_core::text::{excerpt, printable};
use sqlx::types::Json;

use crate::{PgConnection, PgPool, Result, StoreError, events, jsonb, notify, unwrapped};

/// A host that is silent for this long is offline, and loses its lease.
pub const SILENCE_SECONDS: f64 = 60.0;

/// Enrols the host or brings it up to date, and opens an epoch if its fingerprint changed.
pub async fn report(db: &PgPool, token_id: i64, report: &HostReport) -> Result<Host> {
    let (name, host) = (&report.identity.name, &report.qualification);
    let failures: Vec<String> = host.failures.iter().map(|failure| printable(failure)).collect();
    let mut tx = db.begin().await?;
    let before = sqlx::query!(
        r#"SELECT h.token_id, h.agent_key, h.qualified, h.failures, t.revoked_at IS NOT NULL AS "revoked!",
                  h.last_seen_at > now() - make_interval(secs => $2) AS "online!"
           FROM hosts h JOIN tokens t ON t.id = h.token_id WHERE h.name = $1 FOR NO KEY UPDATE OF h"#,
        name,
        SILENCE_SECONDS,
    )
    .fetch_optional(&mut *tx)
    .await?;
    if let Some(before) = before.as_ref().filter(|before| before.agent_key != report.identity.key)
        && (before.online || (before.token_id != token_id && !before.revoked))
    {
        return Err(StoreError::Conflict(format!(
            "another agent is host `{name}`; pass another --name, or stop that agent and reuse or revoke its token"
        )));
    }
    let host_id = sqlx::query_scalar!(
        "INSERT INTO hosts (name, token_id, agent_key, agent_version, labels, profile, qualified, failures)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
         ON CONFLICT (name) DO UPDATE SET token_id = $2, agent_key = $3, agent_version = $4, labels = $5,
             profile = $6, qualified = $7, failures = $8, last_seen_at = now()
         RETURNING id",
        name,
        token_id,
        report.identity.key,
        excerpt(&report.agent_version, 40),
        &report.labels,
        host.profile.to_string(),
        host.qualified,
        &failures,
    )
    .fetch_one(&mut *tx)
    .await?;
    update_epoch(&mut tx, host_id, host).await?;
    if before.is_none_or(|before| (before.qualified, &before.failures) != (host.qualified, &failures)) {
        let state = if host.qualified {
            "Qualified".to_owned()
        } else {
            format!("Unqualified: {}", failures.join("; "))
        };
        events::on_host(&mut tx, host_id, &state).await?;
        notify(&mut tx).await?;
    }
    tx.commit().await?;
    named(db, name).await
}

async fn update_epoch(db: &mut PgConnection, host_id: i64, host: &Qualification) -> Result<()> {
    let current = sqlx::query!(
        r#"SELECT number, fingerprint AS "fingerprint: Json<Fingerprint>" FROM epochs
           WHERE host_id = $1 ORDER BY number DESC LIMIT 1"#,
        host_id
    )
    .fetch_optional(&mut *db)
    .await?;
    let (last_number, earlier) =
        current.map_or((0, Fingerprint::default()), |epoch| (epoch.number, epoch.fingerprint.0));
    let changes: Vec<String> =
        host.fingerprint.changes_since(&earlier).iter().map(|change| printable(change)).collect();
    let number = last_number + i32::from(last_number == 0 || !changes.is_empty());
    let epoch_id = sqlx::query_scalar!(
        "INSERT INTO epochs (host_id, number, profile, fingerprint, changes) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (host_id, number) DO UPDATE SET fingerprint = $4 RETURNING id",
        host_id,
        number,
        host.profile.to_string(),
        jsonb(&host.fingerprint.clone().filled_from(&earlier)),
        &changes,
    )
    .fetch_one(&mut *db)
    .await?;
    if changes.is_empty() {
        return Ok(());
    }
    // An agent probes again when a job's turn comes, before the first run.
    sqlx::query!(
        "UPDATE leases l SET epoch_id = $2
         WHERE host_id = $1 AND ended_at IS NULL AND NOT EXISTS (SELECT FROM runs WHERE lease_id = l.id)",
        host_id,
        epoch_id
    )
    .execute(&mut *db)
    .await?;
    events::on_host(db, host_id, &format!("Epoch {number} began. {}", changes.join("; "))).await
}

pub async fn list(db: &PgPool) -> Result<Vec<Host>> {
    let hosts = sqlx::query_scalar!(
        r#"SELECT jsonb_build_object(
               'name', h.name, 'labels', h.labels, 'profile', h.profile, 'failures', h.failures,
               'health', CASE WHEN h.last_seen_at < now() - make_interval(secs => $1) THEN 'offline'
                              WHEN h.qualified THEN 'qualified' ELSE 'unqualified' END,
               'job_id', l.job_id, 'phase', l.phase, 'agent_version', h.agent_version, 'last_seen_at', h.last_seen_at,
               'epoch', (SELECT to_jsonb(e) FROM epochs e WHERE e.host_id = h.id ORDER BY number DESC LIMIT 1)
           ) AS "host!: Json<Host>"
           FROM hosts h LEFT JOIN leases l ON l.host_id = h.id AND l.ended_at IS NULL ORDER BY h.name"#,
        SILENCE_SECONDS
    );
    Ok(unwrapped(hosts.fetch_all(db).await?))
}

pub async fn named(db: &PgPool, name: &str) -> Result<Host> {
    let host = list(db).await?.into_iter().find(|host| host.name == name);
    host.ok_or_else(|| StoreError::NotFound(format!("there is no host `{}`", excerpt(name, 80))))
}

/// Newest first.
pub async fn epochs(db: &PgPool, name: &str) -> Result<Vec<Epoch>> {
    let epochs = sqlx::query_scalar!(
        r#"SELECT to_jsonb(e) AS "epoch!: Json<Epoch>" FROM epochs e JOIN hosts h ON h.id = e.host_id
           WHERE h.name = $1 ORDER BY e.number DESC LIMIT 100"#,
        name
    );
    Ok(unwrapped(epochs.fetch_all(db).await?))
}
