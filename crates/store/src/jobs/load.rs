//! Puts jobs together from their rows, requests, attempts and runs.

use std::collections::HashMap;

use itertools::Itertools;
use pacegate_analysis::Finding;
use pacegate_api::{Attempt, Job, JobGate, JobId, Request, RunId, RunSummary, Side, WorkflowRun};
use pacegate_frames::gate::Summary;
use pacegate_frames::reason::Reason;
use pacegate_frames::screenshot_note::ScreenshotNote;
use pacegate_plan::git::Sha;
use pacegate_plan::plan::workload::WorkloadChange;
use sqlx::types::Json;

use crate::connection::snapshot;
use crate::{PgConnection, PgPool, Result, builds, from_row};

/// In the order given, and each once.
pub async fn load(db: &PgPool, ids: &[JobId]) -> Result<Vec<Job>> {
    let ids = &ids.iter().copied().unique().collect_vec();
    let jobs = sqlx::query!(
        r#"SELECT j.id, p.name AS project, (SELECT name FROM targets WHERE id = target_id) AS target, labels, priority, from_fork,
                  needs, j.sha, subject, purpose, bisection_id, base_sha, config_sha, state, outcome,
                  cancelled_by, message, part IS NOT NULL AS "partial!", planned_runs, earlier_runs, j.created_at, finished_at,
                  coalesce((SELECT name FROM branches WHERE id = branch_id), p.default_branch) AS "branch!",
                  branch_id IS NULL AS "is_default!", branch_id IS NULL AND p.track = '{}' AS "is_the_only!",
                  plan -> 'provisional' AS "provisional: Json<Vec<String>>", plan -> 'workload_changes' AS "changes: Json<Vec<WorkloadChange>>"
           FROM jobs j JOIN commits USING (project_id, sha) JOIN projects p ON p.id = project_id
           WHERE j.id = ANY ($1) ORDER BY array_position($1, j.id)"#,
        ids as _
    );
    let mut tx = snapshot(db).await?;
    let rows = jobs.fetch_all(&mut *tx).await?;
    let (mut requests, mut attempts) = (requests(&mut tx, ids).await?, attempts(&mut tx, ids).await?);
    let runs =
        runs(&mut tx, ids, &rows.iter().flat_map(|row| &row.earlier_runs).copied().collect_vec()).await?;
    let mut builds = builds::of_jobs(&mut tx, ids).await?;
    let by_id: HashMap<RunId, &RunSummary> = runs.values().flatten().map(|run| (run.id, run)).collect();

    let mut jobs = Vec::new();
    for row in rows {
        let mut requests = requests.remove(&row.id).into_iter().flatten();
        let (request, sha) = requests.next().ok_or(sqlx::Error::RowNotFound)?;
        jobs.push(from_row!(row => Job {
            id, project, labels, needs, priority, sha, subject, purpose, base_sha, bisection_id, config_sha,
            from_fork, state, outcome, cancelled_by, message, partial, planned_runs, created_at, finished_at;
            target: row.target.unwrap_or_else(|| "all".to_owned()),
            gate: Some(from_row!(row => JobGate { branch, is_default, is_the_only; sha })),
            request,
            shared_with: requests.map(|(request, _)| request).collect(),
            provisional: row.provisional.unwrap_or_default().0,
            workload_changes: with_acceptance(&mut tx, row.id, row.changes.unwrap_or_default().0).await?,
            runs: runs.get(&row.id).cloned().unwrap_or_default(),
            earlier_runs: row
                .earlier_runs
                .iter()
                .sorted()
                .filter_map(|id| by_id.get(id).copied().cloned())
                .collect(),
            attempts: attempts.remove(&row.id).unwrap_or_default(),
            build: builds.remove(&(row.id, Side::Commit)),
            baseline_build: builds.remove(&(row.id, Side::Baseline)),
            lost_headroom: Vec::new(),
            outlook: None,
        }));
    }
    tx.commit().await?;
    Ok(jobs)
}

/// Each job's own, and up to twenty that share it, with the commit of their gate.
async fn requests(db: &mut PgConnection, job_ids: &[JobId]) -> Result<HashMap<JobId, Vec<(Request, Sha)>>> {
    let requests = sqlx::query!(
        "SELECT job_id, source, requested_by, git_ref, sha_origin, workflow_run_id, workflow_run_attempt, pull_request, policy_sha
         FROM unnest($1::bigint[]) wanted, LATERAL (SELECT * FROM request_jobs WHERE job_id = wanted ORDER BY request_id LIMIT 21) first
         JOIN requests q ON q.id = request_id ORDER BY q.id",
        job_ids as _
    );
    let requests = requests.map(|row| {
        let workflow_run = row.workflow_run_id.zip(row.workflow_run_attempt);
        let request = from_row!(row => Request {
            source, requested_by, git_ref, sha_origin, pull_request;
            workflow_run: workflow_run.map(|(id, attempt)| WorkflowRun { id, attempt }),
        });
        (row.job_id, (request, row.policy_sha))
    });
    Ok(requests.fetch_all(db).await?.into_iter().into_group_map())
}

async fn attempts(db: &mut PgConnection, job_ids: &[JobId]) -> Result<HashMap<JobId, Vec<Attempt>>> {
    let attempts = sqlx::query!(
        "SELECT job_id, fence AS number, h.name AS host, e.profile, is_build, phase, ending, reason, l.started_at, ended_at
         FROM leases l JOIN hosts h ON h.id = l.host_id JOIN epochs e ON e.id = l.epoch_id WHERE job_id = ANY ($1) ORDER BY fence",
        job_ids as _
    );
    let attempts = attempts.map(|row| {
        let attempt = from_row!(row => Attempt {
            number, host, profile, is_build, phase, ending, reason, started_at, ended_at
        });
        (row.job_id, attempt)
    });
    Ok(attempts.fetch_all(db).await?.into_iter().into_group_map())
}

/// By job: all the runs of these jobs, and these other runs. A whole verdict would cost a list of jobs too much.
async fn runs(
    db: &mut PgConnection,
    job_ids: &[JobId],
    run_ids: &[RunId],
) -> Result<HashMap<JobId, Vec<RunSummary>>> {
    let runs = sqlx::query!(
        r#"SELECT job_id AS "job_id!", id, scenario, preset, repeat, (SELECT fence FROM leases WHERE id = lease_id) AS "attempt!",
                  is_baseline, superseded, outcome, headline, screenshot_notes AS "screenshot_notes: Json<Vec<ScreenshotNote>>",
                  reasons AS "reasons: Json<Vec<Reason>>", failures AS "failures!", summary AS "summary!: Json<Summary>",
                  (SELECT jsonb_path_query_first(explanation, '$.findings[*] ? (exists (@.function))') FROM digests d
                   WHERE d.run_id = id AND outcome = 'fail') AS "finding: Json<Finding>"
           FROM runs JOIN verdicts ON run_id = id, jsonb_to_record(verdict) part (reasons jsonb, failures text[], summary jsonb, screenshot_notes jsonb)
           WHERE job_id = ANY ($1) OR id = ANY ($2) ORDER BY "attempt!", id"#,
        job_ids as _,
        run_ids as _
    );
    let runs = runs.map(|row| {
        let run = from_row!(row => RunSummary {
            id, scenario, preset, repeat, attempt, is_baseline, superseded, outcome, headline, failures, summary;
            finding: row.finding.map(|it| it.0),
            reasons: row.reasons.unwrap_or_default().0,
            screenshot_notes: row.screenshot_notes.unwrap_or_default().0,
        });
        (row.job_id, run)
    });
    Ok(runs.fetch_all(db).await?.into_iter().into_group_map())
}

async fn with_acceptance(
    db: &mut PgConnection,
    job_id: JobId,
    mut changes: Vec<WorkloadChange>,
) -> Result<Vec<WorkloadChange>> {
    for change in &mut changes {
        let by = sqlx::query_scalar!(
            "SELECT accepted_by FROM accepted_workloads JOIN jobs USING (project_id) WHERE id = $1 AND digest = $2",
            job_id.0,
            change.digest
        );
        change.accepted_by = by.fetch_optional(&mut *db).await?;
    }
    Ok(changes)
}
