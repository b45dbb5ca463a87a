//! Runs, their verdicts and the points that they add to series.

pub mod artifacts;
pub mod base;
pub mod blobs;
pub mod cached_findings;
pub mod catch_ups;
mod envelopes;
pub(crate) mod judged;
mod points;
pub mod stacks;
pub mod uploads;

use std::collections::HashMap;

use pacegate_analysis::CachedFindings;
use pacegate_analysis::diff::Figures;
use pacegate_api::{JobId, ProjectId, Run, RunFigures, RunId};
use pacegate_frames::envelope::Envelope;
use pacegate_frames::gate::Verdict;
use pacegate_frames::outcome::RunOutcome;
use pacegate_frames::text::{excerpt, printable};
use pacegate_plan::plan::Plan;
use pacegate_plan::run::{RunRecord, VERDICT_FILE};
use sqlx::types::Json;

use self::points::Points;
use crate::github::outbox;
use crate::hosts::health;
use crate::jobs::leases::{self, Lease};
use crate::projects::{commits, definitions};
use crate::{PgConnection, PgPool, Result, StoreError, events, execute, from_row, jsonb};

/// Stores a judged run once. One that comes after its lease ended, or for a place in the matrix that is
/// already filled, is kept as superseded evidence. Returns its id, unless it was stored before.
pub async fn record(
    db: &PgPool,
    lease: Lease,
    record: &RunRecord,
    verdict: &Verdict,
    envelope: &Envelope,
    findings: Option<&CachedFindings>,
) -> Result<Option<RunId>> {
    let slot = &record.slot;
    let mut tx = db.begin().await?;
    leases::lock_job(&mut tx, lease).await?;
    commits::hold_places(&mut tx, lease.job_id).await?;
    let is_filled = leases::finished_slots(&mut tx, lease.job_id).await?.contains(slot);
    let run = sqlx::query!(
        r#"INSERT INTO runs (project_id, sha, purpose, job_id, lease_id, epoch_id, scenario, preset, repeat, superseded, record, packed_envelope, started_at, crashed, tools)
         SELECT j.project_id, CASE WHEN $11 THEN j.base_sha ELSE j.sha END, (
             SELECT CASE WHEN j.purpose IN ('compare', 'bisect') THEN j.purpose WHEN bool_and(pull_request IS NOT NULL) THEN 'pull_request' ELSE 'measure' END
             FROM request_jobs JOIN requests q ON q.id = request_id WHERE job_id = j.id
         ), j.id, l.id, l.epoch_id, $2, $3, $4, $5 OR l.ended_at IS NOT NULL, $6, $7, $8, $9, $10
         FROM leases l JOIN jobs j ON j.id = l.job_id WHERE l.id = $1
         ON CONFLICT DO NOTHING RETURNING id, project_id AS "project_id!: ProjectId", superseded, purpose IN ('measure', 'pull_request') AS "feeds_series!""#,
        lease.id.0,
        slot.scenario,
        slot.preset,
        slot.repeat as i32,
        is_filled,
        jsonb(record),
        envelopes::pack(envelope)?,
        record.started_at,
        record.ending.is_crash(),
        jsonb(&record.tools),
        record.is_baseline,
    );
    let Some(run) = run.fetch_optional(&mut *tx).await? else { return Ok(None) };
    add_verdict(&mut tx, run.id, verdict).await?;
    if let Some(findings) = findings {
        cached_findings::save(&mut tx, run.id, findings, &[]).await?;
    }
    if verdict.outcome.is_trustworthy() && !run.superseded && run.feeds_series {
        add_points(&mut tx, run.project_id, run.id, record, verdict).await?;
    }
    add_disturbances(&mut tx, run.id, record).await?;
    attach_files(&mut tx, lease, run.id, &record.folder(), verdict).await?;
    let late = if run.superseded { " (superseded)" } else { "" };
    events::on_job(&mut tx, lease.job_id, &format!("{slot}: {}{late}", verdict.outcome)).await?;
    outbox::queue_job(&mut tx, lease.job_id).await?;
    tx.commit().await?;
    // Apart, because a host's row is locked before a job's.
    if verdict.outcome == RunOutcome::Spoiled {
        health::note_spoiled_run(db, lease.id).await?;
    }
    Ok(Some(run.id))
}

pub(crate) async fn add_verdict(db: &mut PgConnection, run_id: RunId, verdict: &Verdict) -> Result<()> {
    execute!(
        db,
        // Trends read the limits from `budget`, which is quick only while it is small.
        "INSERT INTO verdicts (run_id, outcome, headline, budget, engine_version, verdict) VALUES ($1, $2, $3, $4::jsonb - 'metrics', $5, $6)",
        run_id.0,
        verdict.outcome as _,
        printable(&verdict.headline()),
        jsonb(&verdict.budget),
        verdict.engine_version as i32,
        jsonb(verdict),
    )
}

async fn add_disturbances(db: &mut PgConnection, run_id: RunId, record: &RunRecord) -> Result<()> {
    let disturbances = record.timeline.iter().flat_map(|timeline| &timeline.disturbances);
    let (causes, programs): (Vec<_>, Vec<_>) = disturbances
        .map(|it| (it.cause, it.culprits.first().map_or(String::new(), |main| excerpt(main.program(), 300))))
        .unzip();
    if !causes.is_empty() {
        execute!(
            db,
            "INSERT INTO disturbances (run_id, cause, program) SELECT DISTINCT $1::bigint, * FROM unnest($2::text[], $3::text[])",
            run_id.0,
            causes as _,
            &programs
        )?;
    }
    Ok(())
}

async fn add_points(
    db: &mut PgConnection,
    project_id: ProjectId,
    run_id: RunId,
    record: &RunRecord,
    verdict: &Verdict,
) -> Result<()> {
    let in_force = definitions::in_force(&mut *db, project_id).await?;
    points::add(db, Points { run_id, record, verdict, is_computed: false }, &in_force).await?;
    let is_up_to_date = in_force.iter().all(|(metric, current)| {
        verdict.budget.metrics.get(metric).is_some_and(|judged| judged.measures_same_as(current))
    });
    if is_up_to_date { Ok(()) } else { catch_ups::add_for_run(db, project_id, run_id).await }
}

async fn attach_files(
    db: &mut PgConnection,
    lease: Lease,
    run_id: RunId,
    folder: &str,
    verdict: &Verdict,
) -> Result<()> {
    let text = serde_json::to_string_pretty(verdict).map_err(std::io::Error::other)? + "\n";
    artifacts::add_bytes(db, lease.into(), &format!("{folder}/{VERDICT_FILE}"), text.as_bytes()).await?;
    execute!(
        db,
        "UPDATE artifacts SET run_id = $2 WHERE lease_id = $1 AND run_id IS NULL AND starts_with(path, $3 || '/')",
        lease.id.0,
        run_id.0,
        folder
    )
}

/// Of the runs that count towards the job's outcome, oldest first.
pub async fn figures(db: &PgPool, job_id: JobId) -> Result<Vec<RunFigures>> {
    let figures = sqlx::query!(
        r#"SELECT r.id, scenario, preset, verdict, explanation AS "explanation?"
           FROM runs r JOIN verdicts v ON v.run_id = r.id LEFT JOIN digests d ON d.run_id = r.id
           WHERE r.id = ANY (ARRAY(SELECT id FROM runs WHERE job_id = $1 UNION ALL SELECT unnest(earlier_runs) FROM jobs WHERE id = $1))
             AND NOT r.superseded AND v.outcome <> 'spoiled' ORDER BY r.id"#,
        job_id.0
    );
    let figures = figures.map(|row| {
        from_row!(row => RunFigures {
            id, scenario, preset, explanation;
            checks: row.verdict.0.checks,
            own_metrics: row.verdict.0.budget.metrics,
            worst_frame: row.verdict.0.worst_frame,
        })
    });
    Ok(figures.fetch_all(db).await?)
}

/// What the gate measured in each of these runs.
pub async fn measurements(db: &PgPool, ids: &[RunId]) -> Result<HashMap<RunId, Figures>> {
    let rows = sqlx::query!("SELECT run_id, verdict FROM verdicts WHERE run_id = ANY ($1)", ids as _);
    Ok(rows.fetch_all(db).await?.into_iter().map(|row| (row.run_id, Figures::of(&row.verdict))).collect())
}

pub async fn get(db: &PgPool, id: RunId) -> Result<Run> {
    let run = sqlx::query!(
        r#"SELECT r.id, job_id AS "job_id!", p.name AS project, c.sha, subject, h.name AS host, e.number AS epoch, superseded,
                  e.fingerprint, e.profile, record AS "record: Json<RunRecord>", verdict, envelope, packed_envelope
           FROM runs r JOIN verdicts v ON v.run_id = r.id JOIN projects p ON p.id = r.project_id
           JOIN commits c ON (c.project_id, c.sha) = (r.project_id, r.sha)
           JOIN epochs e ON e.id = r.epoch_id JOIN hosts h ON h.id = e.host_id WHERE r.id = $1"#,
        id.0
    );
    let row = run.fetch_optional(db).await?.ok_or_else(|| StoreError::missing("run", id))?;
    let envelope = match row.packed_envelope {
        Some(packed) => envelopes::unpack(&packed)?,
        None => row.envelope.unwrap_or_default().0,
    };
    Ok(from_row!(row => Run {
        id, job_id, project, sha, subject, host, epoch, fingerprint, profile, superseded, record, verdict;
        envelope,
    }))
}

/// The hash of a measured run's capture, and the plan that says how to read it.
pub async fn capture(db: &PgPool, id: RunId) -> Result<Option<(String, Plan)>> {
    let row = sqlx::query!(
        r#"SELECT a.sha256, j.plan AS "plan!" FROM runs r JOIN jobs j ON j.id = r.job_id
           JOIN artifacts a ON a.lease_id = r.lease_id AND a.path = r.record ->> 'capture' WHERE r.id = $1"#,
        id.0
    );
    Ok(row.fetch_optional(db).await?.map(|row| (row.sha256, row.plan.0)))
}

/// The latest runs of a project's checks at these presets that the host did not spoil, newest first. Those
/// under a tracked branch's gate are left out.
pub async fn latest(
    db: &PgPool,
    project_id: ProjectId,
    presets: &[String],
    count: u32,
) -> Result<Vec<RunId>> {
    let ids = sqlx::query_scalar!(
        "SELECT r.id FROM runs r JOIN verdicts v ON v.run_id = r.id
         WHERE r.project_id = $1 AND r.preset = ANY ($2) AND r.purpose IN ('measure', 'pull_request') AND NOT r.superseded
           AND v.outcome <> 'spoiled' AND (SELECT branch_id FROM jobs WHERE id = r.job_id) IS NULL ORDER BY r.id DESC LIMIT $3",
        project_id.0,
        presets,
        i64::from(count),
    );
    Ok(ids.fetch_all(db).await?)
}

/// A run that says something about its commit.
pub struct Trusted {
    pub id: RunId,
    pub sha: String,
    pub scenario: String,
    pub preset: String,
    pub host: String,
    pub epoch: i32,
    /// Its workload and interval source.
    pub manner: String,
}

/// Newest first.
pub async fn trusted(db: &PgPool, project_id: ProjectId, shas: &[String]) -> Result<Vec<Trusted>> {
    let runs = sqlx::query_as!(
        Trusted,
        r#"SELECT r.id, r.sha AS "sha!", r.scenario, r.preset, h.name AS host, e.number AS epoch,
                  concat(r.record ->> 'workload', v.verdict ->> 'interval_source') AS "manner!"
           FROM runs r JOIN verdicts v ON v.run_id = r.id JOIN epochs e ON e.id = r.epoch_id JOIN hosts h ON h.id = e.host_id
           WHERE r.project_id = $1 AND r.sha = ANY ($2) AND NOT r.superseded AND v.outcome IN ('pass', 'fail')
           ORDER BY r.id DESC LIMIT 5000"#,
        project_id.0,
        shas,
    );
    Ok(runs.fetch_all(db).await?)
}
