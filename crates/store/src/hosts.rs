//! Reading hosts. What agents report is in `reports`, and what else moves their health in `health`.

mod health;
mod reports;

use std::collections::HashMap;

pub(crate) use health::{cut_off, note_contact, note_spoiled_run};
pub use health::{drain, expire_calibrations, mark_offline, requalify, resume};
use pacegate_api::{CalibrationRecord, Epoch, Host, TrackRecord};
use pacegate_frames::text::excerpt;
pub(crate) use reports::unknown_agent;
pub use reports::{record_calibration, report};
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::{PgPool, Result, StoreError, unwrapped};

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
    let hosts = sqlx::query_scalar!(
        r#"SELECT jsonb_build_object(
               'name', h.name, 'labels', h.labels, 'profile', h.profile, 'rules', h.rules, 'health', h.health,
               'failures', h.failures || h.calibration_failures, 'drained', h.drained, 'recheck', h.recheck,
               'revoked', (SELECT revoked_at IS NOT NULL FROM tokens WHERE id = h.token_id),
               'offline', h.offline, 'qualifying', h.must_qualify, 'missing_tools', h.missing_tools, 'fingerprint', h.fingerprint,
               'activity', coalesce(l.activity, 'idle'), 'job_id', l.job_id, 'phase', l.phase, 'epoch', to_jsonb(e),
               'calibration', (SELECT CASE WHEN c.epoch = e.number THEN to_jsonb(c) END FROM calibrations c
                               WHERE c.host_id = h.id ORDER BY c.id DESC LIMIT 1),
               'calibrated_until', h.calibrated_until, 'agent_version', h.agent_version, 'last_seen_at', h.last_seen_at
           ) AS "host!: Json<Host>"
           FROM hosts h LEFT JOIN leases l ON l.host_id = h.id AND l.ended_at IS NULL,
           LATERAL (SELECT * FROM epochs WHERE host_id = h.id ORDER BY number DESC LIMIT 1) e
           WHERE ($1::text IS NULL OR h.name = $1) AND NOT h.is_deleted ORDER BY h.name"#,
        name
    );
    Ok(unwrapped(hosts.fetch_all(db).await?))
}

/// By host. Without a name, of every host.
pub async fn track_records(db: &PgPool, name: Option<&str>) -> Result<HashMap<String, TrackRecord>> {
    let records = sqlx::query!(
        r#"WITH recent AS MATERIALIZED (
               SELECT e.host_id, r.id FROM epochs e JOIN hosts h ON h.id = e.host_id,
               LATERAL (SELECT id FROM runs WHERE epoch_id = e.id AND started_at > now() - interval '30 days' OFFSET 0) r
               WHERE coalesce(h.name = $1, true)
           ), counted AS MATERIALIZED (
               SELECT host_id, count(*) AS runs, min(id) AS first_id FROM recent GROUP BY host_id
           ), troubled AS MATERIALIZED (
               SELECT * FROM recent WHERE id IN (
                   SELECT run_id FROM (SELECT run_id FROM verdicts WHERE outcome = 'spoiled' UNION ALL SELECT run_id FROM disturbances) noted
                   WHERE run_id >= (SELECT min(first_id) FROM counted)
               )
           )
           SELECT h.name AS "name!", (
               WITH busy AS (
                   SELECT days, extract(epoch FROM sum(coalesce(ended_at, now()) - greatest(started_at, since))) / (days * 86400) AS share
                   FROM (VALUES (1, now() - interval '24 hours'), (7, now() - interval '168 hours')) periods (days, since), LATERAL (
                       SELECT started_at, ended_at FROM leases WHERE host_id = h.id AND ended_at > since
                       UNION ALL SELECT started_at, ended_at FROM leases WHERE host_id = h.id AND ended_at IS NULL OFFSET 0
                   ) held GROUP BY days
               )
               SELECT jsonb_build_object(
                   'runs', coalesce(counted.runs, 0), 'spoiled_runs', (
                       SELECT count(*) FROM troubled t
                       WHERE host_id = h.id AND (SELECT outcome FROM verdicts WHERE run_id = t.id ORDER BY id DESC LIMIT 1) = 'spoiled'
                   ),
                   'culprits', ARRAY(
                       SELECT jsonb_build_object('cause', cause, 'program', nullif(program, ''), 'runs', count(*), 'last_run_id', max(run_id))
                       FROM troubled t, LATERAL (SELECT * FROM disturbances WHERE run_id = t.id OFFSET 0) d WHERE host_id = h.id
                       GROUP BY cause, program ORDER BY count(*) DESC, max(run_id) DESC LIMIT 10
                   ),
                   'utilisation_day', coalesce((SELECT share FROM busy WHERE days = 1), 0),
                   'utilisation_week', coalesce((SELECT share FROM busy WHERE days = 7), 0)
               )
           ) AS "record!: Json<TrackRecord>"
           FROM hosts h LEFT JOIN counted ON counted.host_id = h.id WHERE coalesce(h.name = $1, true)"#,
        name
    );
    Ok(records.fetch_all(db).await?.into_iter().map(|row| (row.name, row.record.0)).collect())
}

/// The latest hundred, newest first.
pub async fn epochs(db: &PgPool, name: &str) -> Result<Vec<Epoch>> {
    let epochs = sqlx::query_scalar!(
        r#"SELECT to_jsonb(e) AS "epoch!: Json<Epoch>" FROM epochs e JOIN hosts h ON h.id = e.host_id
           WHERE h.name = $1 ORDER BY e.number DESC LIMIT 100"#,
        name
    );
    Ok(unwrapped(epochs.fetch_all(db).await?))
}

/// The latest hundred, newest first.
pub async fn calibrations(db: &PgPool, name: &str) -> Result<Vec<CalibrationRecord>> {
    let calibrations = sqlx::query_scalar!(
        r#"SELECT to_jsonb(c) AS "calibration!: Json<CalibrationRecord>" FROM calibrations c
           WHERE host_id = (SELECT id FROM hosts WHERE name = $1) ORDER BY id DESC LIMIT 100"#,
        name
    );
    Ok(unwrapped(calibrations.fetch_all(db).await?))
}
