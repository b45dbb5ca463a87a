//! Reading hosts. What agents report is in `reports`, and what else moves their health in `health`.

pub mod health;
pub mod reports;
pub mod track_records;

use pacegate_api::{CalibrationRecord, Epoch, Host};
use pacegate_frames::text::excerpt;
use pacegate_plan::run::Activity;
use sqlx::PgExecutor;

use crate::{PgPool, Result, StoreError, from_row};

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
        r#"SELECT h.name, labels, is_builder, moves_builds, h.profile, rules, health, offline,
                  h.failures || calibration_failures AS "failures!", drained, recheck, must_qualify AS qualifying, missing_tools, calibrated_until,
                  agent_version, last_seen_at, h.fingerprint,
                  (SELECT revoked_at IS NOT NULL FROM tokens WHERE id = token_id) AS "revoked!",
                  l.activity AS "activity?", l.job_id AS "job_id?", l.phase AS "phase?",
                  e.number, e.fingerprint AS epoch_fingerprint, e.changes, e.started_at,
                  c.at AS "calibrated_at?", c.figures, c.failures AS "calibration_failures?"
           FROM hosts h LEFT JOIN leases l ON l.host_id = h.id AND l.ended_at IS NULL
           CROSS JOIN LATERAL (SELECT * FROM epochs WHERE host_id = h.id ORDER BY number DESC LIMIT 1) e
           LEFT JOIN LATERAL (SELECT * FROM calibrations WHERE host_id = h.id ORDER BY id DESC LIMIT 1) c ON c.epoch = e.number
           WHERE ($1::text IS NULL OR h.name = $1) AND NOT is_deleted ORDER BY h.name"#,
        name
    );
    let hosts = hosts.map(|row| {
        from_row!(row => Host {
            name, labels, is_builder, moves_builds, profile, rules, health, offline, revoked, failures, drained, recheck, qualifying,
            missing_tools, job_id, phase, fingerprint, calibrated_until, agent_version, last_seen_at;
            activity: row.activity.unwrap_or(Activity::Idle),
            epoch: from_row!(row => Epoch { number, changes, started_at; fingerprint: row.epoch_fingerprint.0 }),
            calibration: row.calibrated_at.zip(row.calibration_failures).map(|(at, failures)| {
                CalibrationRecord { at, epoch: row.number, figures: row.figures.map(|it| it.0), failures }
            }),
        })
    });
    Ok(hosts.fetch_all(db).await?)
}

/// The latest hundred, newest first.
pub async fn epochs(db: &PgPool, name: &str) -> Result<Vec<Epoch>> {
    let epochs = sqlx::query!(
        "SELECT number, fingerprint, changes, started_at FROM epochs
         WHERE host_id = (SELECT id FROM hosts WHERE name = $1) ORDER BY number DESC LIMIT 100",
        name
    );
    let epochs = epochs.map(|row| from_row!(row => Epoch { number, fingerprint, changes, started_at }));
    Ok(epochs.fetch_all(db).await?)
}

/// The latest hundred, newest first.
pub async fn calibrations(db: &PgPool, name: &str) -> Result<Vec<CalibrationRecord>> {
    let calibrations = sqlx::query!(
        "SELECT at, epoch, figures, failures FROM calibrations
         WHERE host_id = (SELECT id FROM hosts WHERE name = $1) ORDER BY id DESC LIMIT 100",
        name
    );
    let calibrations =
        calibrations.map(|row| from_row!(row => CalibrationRecord { at, epoch, figures, failures }));
    Ok(calibrations.fetch_all(db).await?)
}
