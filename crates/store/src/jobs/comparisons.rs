//! Jobs that compare two commits. What their runs show is for [`pacegate_lab::comparison`] to say.

use pacegate_analysis::ANALYSIS_VERSION;
use pacegate_analysis::diff::Diff;
use pacegate_api::JobId;
use pacegate_lab::judged_run::JudgedRun;
use pacegate_plan::plan::Plan;
use serde_json::json;
use sqlx::types::Json;

use crate::runs::judged;
use crate::{PgPool, Result, execute, jsonb};

/// Those that fill a place in the job's matrix, oldest first.
pub async fn runs_of(db: &PgPool, job_id: JobId) -> Result<Vec<JudgedRun>> {
    Ok(judged::of_job(db, job_id).await?.into_iter().filter(JudgedRun::fills_its_slot).collect())
}

/// The latest comparison of a check's commit with its merge base, whoever asked for it again, unless an earlier one found it worse.
/// One with fewer runs or scenarios, or with a third commit's configuration, could hide a regression.
/// So could one of other files than the check's. One of our own builds can hold a supplied one up, and never excuse it.
pub async fn for_check(db: &PgPool, job_id: JobId) -> Result<Option<JobId>> {
    let id = sqlx::query_scalar!(
        "SELECT id FROM (SELECT again.id, again.outcome, again.plan, check_files FROM (
             SELECT c.*, supplied_files(j.plan) AS check_files FROM jobs j JOIN jobs c USING (project_id, sha)
             JOIN request_jobs ON job_id = c.id JOIN requests q ON q.id = request_id
             WHERE j.id = $1 AND j.purpose = 'check' AND c.purpose = 'compare' AND (q.pull_request IS NOT NULL OR q.source IN ('push', 'merge_group'))
               AND c.branch_id IS NOT DISTINCT FROM j.branch_id AND (c.plan IS NULL OR c.target_id = j.target_id AND c.part IS NOT DISTINCT FROM j.part)
               AND (supplied_files(c.plan) IS NULL OR supplied_files(c.plan) = supplied_files(j.plan))
             ORDER BY c.id DESC LIMIT 1
         ) asked JOIN jobs again USING (project_id, sha, base_sha, purpose)
         WHERE again.id = asked.id OR again.target_id = asked.target_id AND again.branch_id IS NOT DISTINCT FROM asked.branch_id
           AND supplied_files(again.plan) IS NOT DISTINCT FROM supplied_files(asked.plan)
           AND supplied_files(again.plan -> 'pairing') IS NOT DISTINCT FROM supplied_files(asked.plan -> 'pairing') AND CASE
             WHEN again.config_sha IS NULL THEN again.plan - 'supplied_build' #- '{pairing,supplied_build}' = asked.plan - 'supplied_build' #- '{pairing,supplied_build}'
             ELSE again.config_sha IN (sha, base_sha) AND again.planned_runs = asked.planned_runs
                  AND jsonb_path_query_array(again.plan, '$.scenarios[*].name') = jsonb_path_query_array(asked.plan, '$.scenarios[*].name') END
         ORDER BY again.outcome IS NOT DISTINCT FROM 'fail' DESC, again.id DESC LIMIT 1) chosen
         WHERE plan IS NULL OR supplied_files(plan) IS NOT DISTINCT FROM check_files OR coalesce(outcome = 'fail', true)",
        job_id.0
    );
    Ok(id.fetch_optional(db).await?)
}

/// Only one that this release would make too, unless retention has removed what it is made from.
pub async fn kept(db: &PgPool, job_id: JobId) -> Result<Option<Vec<Diff>>> {
    let kept = sqlx::query_scalar!(
        r#"SELECT comparison -> 'parts' AS "parts!: Json<Vec<Diff>>" FROM comparisons
           WHERE job_id = $1 AND (version = $2 OR (SELECT pruned_at FROM jobs WHERE id = $1) IS NOT NULL)"#,
        job_id.0,
        ANALYSIS_VERSION
    );
    Ok(kept.fetch_optional(db).await?.map(|kept| kept.0))
}

pub async fn keep(db: &PgPool, job_id: JobId, parts: &[Diff]) -> Result<()> {
    execute!(
        db,
        "INSERT INTO comparisons (job_id, version, comparison) VALUES ($1, $2, $3)
         ON CONFLICT (job_id) DO UPDATE SET version = $2, comparison = $3",
        job_id.0,
        ANALYSIS_VERSION,
        jsonb(&json!({ "parts": parts })),
    )
}

/// Nothing, if its configuration could not be read.
pub async fn plan_of(db: &PgPool, job_id: JobId) -> Result<Option<Plan>> {
    let plan = sqlx::query_scalar!("SELECT plan FROM jobs WHERE id = $1", job_id.0);
    Ok(plan.fetch_one(db).await?.map(|plan| plan.0))
}
