//! The results that a readiness report rests on. They are found through the commits of a line, newest first, so the
//! cost follows the length of that line and not the project's age.

pub mod steps;
pub mod weekly;

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use pacegate_analysis::diff::Figures;
use pacegate_api::{BranchId, JobId, ProjectId};
use pacegate_lab::readiness::Landmark;
use pacegate_lab::readiness::facts::{CheckJob, CheckedRun, Setting};
use pacegate_plan::git::Sha;

use crate::builds::supplied;
use crate::{PgPool, Result, from_row};

/// Under one gate: each target's newest full check, and its newest of each part since. Newest first.
pub async fn checks(
    db: &PgPool,
    project_id: ProjectId,
    gate: Option<BranchId>,
    line: &[&str],
) -> Result<Vec<CheckJob>> {
    // Here and below, `OFFSET 0` keeps the planner from reading all of the project's jobs instead.
    let ids = sqlx::query_scalar!(
        r#"SELECT id AS "id!: JobId" FROM (
               SELECT *, min(place) FILTER (WHERE part IS NULL) OVER (PARTITION BY target_id) AS newest_full FROM (
                   SELECT DISTINCT ON (target_id, part) id, target_id, part, place
                   FROM unnest($2::text[]) WITH ORDINALITY line (sha, place), LATERAL (
                       SELECT id, target_id, part, purpose, outcome, branch_id FROM jobs WHERE project_id = $1 AND sha = line.sha OFFSET 0
                   ) j WHERE purpose = 'check' AND outcome <> 'cancelled' AND branch_id IS NOT DISTINCT FROM $3
                   ORDER BY target_id, part, place, id DESC
               ) newest
           ) found WHERE place <= coalesce(newest_full, place) ORDER BY place, id DESC"#,
        project_id.0,
        line as _,
        gate.map(i64::from),
    );
    let ids = ids.fetch_all(db).await?;
    let failures = supplied::standing_failures(db, &ids).await?;
    load(db, &ids.iter().map(|id| *failures.get(id).unwrap_or(id)).collect_vec()).await
}

/// For each target, the full check that passed or failed at the first of `commits` that has one, under any gate.
pub async fn baselines(db: &PgPool, project_id: ProjectId, commits: &[&str]) -> Result<Vec<CheckJob>> {
    let ids = sqlx::query_scalar!(
        r#"SELECT DISTINCT ON (target_id) id AS "id!: JobId" FROM unnest($2::text[]) WITH ORDINALITY line (sha, place), LATERAL (
               SELECT id, target_id, part, purpose, outcome FROM jobs WHERE project_id = $1 AND sha = line.sha OFFSET 0
           ) j WHERE purpose = 'check' AND outcome IN ('pass', 'fail') AND part IS NULL ORDER BY target_id, place, id DESC"#,
        project_id.0,
        commits as _,
    );
    load(db, &ids.fetch_all(db).await?).await
}

/// How many of these commits each target has passed or failed.
pub async fn measured_commits(
    db: &PgPool,
    project_id: ProjectId,
    commits: &[&str],
) -> Result<BTreeMap<String, usize>> {
    let counts = sqlx::query!(
        r#"SELECT t.name, count(DISTINCT line.sha) AS "count!" FROM unnest($2::text[]) line (sha), LATERAL (
               SELECT target_id, purpose, outcome FROM jobs WHERE project_id = $1 AND sha = line.sha OFFSET 0
           ) j JOIN targets t ON t.id = target_id WHERE purpose = 'check' AND outcome IN ('pass', 'fail') GROUP BY t.name"#,
        project_id.0,
        commits as _,
    );
    Ok(counts.fetch_all(db).await?.into_iter().map(|row| (row.name, row.count as usize)).collect())
}

/// The targets that have an open check of this commit.
pub async fn measuring(
    db: &PgPool,
    project_id: ProjectId,
    gate: Option<BranchId>,
    sha: &Sha,
) -> Result<Vec<String>> {
    let targets = sqlx::query_scalar!(
        "SELECT t.name FROM jobs j JOIN targets t ON t.id = target_id
         WHERE j.project_id = $1 AND sha = $2 AND purpose = 'check' AND outcome IS NULL AND branch_id IS NOT DISTINCT FROM $3",
        project_id.0,
        sha.as_str(),
        gate.map(i64::from),
    );
    Ok(targets.fetch_all(db).await?)
}

/// The tracked branch whose gate judged the line's newest check. Nothing for the default branch's.
pub async fn last_gate(db: &PgPool, project_id: ProjectId, line: &[&str]) -> Result<Option<String>> {
    let gate = sqlx::query_scalar!(
        "SELECT (SELECT name::text FROM branches WHERE id = branch_id) FROM unnest($2::text[]) WITH ORDINALITY line (sha, place), LATERAL (
             SELECT id, purpose, branch_id FROM jobs WHERE project_id = $1 AND sha = line.sha OFFSET 0
         ) j WHERE purpose = 'check' ORDER BY place, j.id DESC LIMIT 1",
        project_id.0,
        line as _,
    );
    Ok(gate.fetch_optional(db).await?.flatten())
}

/// In the order given.
async fn load(db: &PgPool, ids: &[JobId]) -> Result<Vec<CheckJob>> {
    let jobs = sqlx::query!(
        r#"SELECT j.id, c.sha, subject, committed_at, (SELECT name FROM targets WHERE id = target_id) AS target,
                  part IS NOT NULL AS "is_partial!", outcome AS "outcome!", finished_at, plan, EXISTS (
                      SELECT FROM jsonb_array_elements(plan -> 'workload_changes') change
                      WHERE NOT EXISTS (SELECT FROM accepted_workloads WHERE project_id = j.project_id AND digest = change ->> 'digest')
                  ) AS "awaits_acceptance!", EXISTS (
                      SELECT FROM runs r JOIN epochs e ON e.id = r.epoch_id WHERE job_id = j.id AND NOT superseded AND e.profile = 'software'
                  ) AS "is_on_software!"
           FROM jobs j JOIN commits c USING (project_id, sha) WHERE j.id = ANY ($1) ORDER BY array_position($1, j.id)"#,
        ids as _
    );
    let (jobs, mut runs) = (jobs.fetch_all(db).await?, runs(db, ids).await?);
    let jobs = jobs.into_iter().map(|row| {
        from_row!(row => CheckJob {
            id, target, is_partial, outcome, awaits_acceptance, is_on_software, finished_at;
            commit: from_row!(row => Landmark { sha, subject, committed_at }),
            slots: row.plan.map(|plan| plan.slots()).unwrap_or_default(),
            runs: runs.remove(&row.id).unwrap_or_default(),
        })
    });
    Ok(jobs.collect())
}

async fn runs(db: &PgPool, job_ids: &[JobId]) -> Result<HashMap<JobId, Vec<CheckedRun>>> {
    let runs = sqlx::query!(
        r#"SELECT j.id AS job_id, r.job_id <> j.id AS "is_of_earlier_job!", scenario, preset, tools, record ->> 'workload' AS workload,
                  h.name AS host, e.number AS epoch, e.fingerprint, verdict
           FROM jobs j JOIN runs r ON r.id = ANY (j.earlier_runs || ARRAY(SELECT id FROM runs WHERE job_id = j.id))
           JOIN verdicts v ON v.run_id = r.id JOIN epochs e ON e.id = r.epoch_id JOIN hosts h ON h.id = e.host_id
           WHERE j.id = ANY ($1) AND NOT superseded AND v.outcome IN ('pass', 'fail') ORDER BY r.job_id = j.id, r.id"#,
        job_ids as _
    );
    let runs = runs.map(|row| {
        let verdict = row.verdict.0;
        let (budget, markers) = (&verdict.budget, verdict.sections.iter().map(|it| &it.markers).collect_vec());
        let manner = (row.workload, &verdict.interval_source, budget.hitch_ms, budget.frame_ms(), markers);
        let run = from_row!(row => CheckedRun {
            scenario, preset, is_of_earlier_job;
            setting: from_row!(row => Setting { host, epoch, fingerprint, tools; manner: format!("{manner:?}") }),
            figures: Figures::of(&verdict),
            outcome: verdict.outcome,
            reasons: verdict.reasons,
            checks: verdict.checks,
        });
        (row.job_id, run)
    });
    Ok(runs.fetch_all(db).await?.into_iter().into_group_map())
}
