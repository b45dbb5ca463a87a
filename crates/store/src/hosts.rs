//! Reading hosts. What agents report is in `reports`, and what else moves their health in `health`.

pub mod health;
pub mod reports;
pub mod track_records;

use pacegate_api::{CalibrationRecord, Epoch, Health, Host};
use pacegate_frames::text::excerpt;
use pacegate_hardware::calibration::Calibration;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_hardware::profile::{Profile, Rules};
use pacegate_plan::run::Activity;
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::{PgPool, Result, StoreError};

pub async fn list(db: impl PgExecutor<'_>) -> Result<Vec<Host>> {
    select(db, None).await
}

pub async fn named(db: &PgPool, name: &str) -> Result<Host> {
    select(db, Some(&excerpt(name, 80))).await?.pop().ok_or_else(|| missing(name))
}

fn missing(name: &str) -> StoreError {
    StoreError::NotFound(format!("there is no host `{}`", excerpt(name, 80)))
}

async fn select(db: impl PgExecutor<'_>, name: Option<&str>) -> Result<Vec<Host>> {
    let hosts = sqlx::query!(
        r#"SELECT h.name, labels, h.profile AS "profile: Profile", rules AS "rules: Json<Rules>", health AS "health: Health", offline,
                  h.failures || calibration_failures AS "failures!", drained, recheck, must_qualify, missing_tools, calibrated_until,
                  agent_version, last_seen_at, h.fingerprint AS "fingerprint: Json<Fingerprint>",
                  (SELECT revoked_at FROM tokens WHERE id = token_id),
                  l.activity AS "activity?: Activity", l.job_id AS "job_id?", l.phase AS "phase?",
                  e.number, e.fingerprint AS "epoch_fingerprint: Json<Fingerprint>", e.changes, e.started_at,
                  c.at AS "calibrated_at?", c.figures AS "figures: Json<Calibration>", c.failures AS "calibration_failures?"
           FROM hosts h LEFT JOIN leases l ON l.host_id = h.id AND l.ended_at IS NULL
           CROSS JOIN LATERAL (SELECT * FROM epochs WHERE host_id = h.id ORDER BY number DESC LIMIT 1) e
           LEFT JOIN LATERAL (SELECT * FROM calibrations WHERE host_id = h.id ORDER BY id DESC LIMIT 1) c ON c.epoch = e.number
           WHERE ($1::text IS NULL OR h.name = $1) AND NOT is_deleted ORDER BY h.name"#,
        name
    );
    let hosts = hosts.map(|row| Host {
        name: row.name,
        labels: row.labels,
        profile: row.profile,
        rules: row.rules.map(|rules| rules.0),
        health: row.health,
        offline: row.offline,
        revoked: row.revoked_at.is_some(),
        activity: row.activity.unwrap_or(Activity::Idle),
        failures: row.failures,
        drained: row.drained,
        recheck: row.recheck,
        qualifying: row.must_qualify,
        missing_tools: row.missing_tools,
        job_id: row.job_id,
        phase: row.phase,
        fingerprint: row.fingerprint.0,
        epoch: Epoch {
            number: row.number,
            fingerprint: row.epoch_fingerprint.0,
            changes: row.changes,
            started_at: row.started_at,
        },
        calibration: row.calibrated_at.zip(row.calibration_failures).map(|(at, failures)| {
            CalibrationRecord { at, epoch: row.number, figures: row.figures.map(|it| it.0), failures }
        }),
        calibrated_until: row.calibrated_until,
        agent_version: row.agent_version,
        last_seen_at: row.last_seen_at,
    });
    Ok(hosts.fetch_all(db).await?)
}

/// The latest hundred, newest first.
pub async fn epochs(db: &PgPool, name: &str) -> Result<Vec<Epoch>> {
    let epochs = sqlx::query!(
        r#"SELECT number, fingerprint AS "fingerprint: Json<Fingerprint>", changes, started_at FROM epochs
           WHERE host_id = (SELECT id FROM hosts WHERE name = $1) ORDER BY number DESC LIMIT 100"#,
        name
    );
    let epochs = epochs.map(|row| Epoch {
        number: row.number,
        fingerprint: row.fingerprint.0,
        changes: row.changes,
        started_at: row.started_at,
    });
    Ok(epochs.fetch_all(db).await?)
}

/// The latest hundred, newest first.
pub async fn calibrations(db: &PgPool, name: &str) -> Result<Vec<CalibrationRecord>> {
    let calibrations = sqlx::query!(
        r#"SELECT at, epoch, figures AS "figures: Json<Calibration>", failures FROM calibrations
           WHERE host_id = (SELECT id FROM hosts WHERE name = $1) ORDER BY id DESC LIMIT 100"#,
        name
    );
    let calibrations = calibrations.map(|row| CalibrationRecord {
        at: row.at,
        epoch: row.epoch,
        figures: row.figures.map(|it| it.0),
        failures: row.failures,
    });
    Ok(calibrations.fetch_all(db).await?)
}
