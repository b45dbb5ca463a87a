//! A commit's earlier runs, which a later job adds to and does not replace.

use pacegate_api::{JobId, RunId};
use pacegate_frames::outcome::JobOutcome;
use pacegate_lab::job_outcome::EarlierRun;

use crate::{PgConnection, Result, execute};

const MAX_EARLIER_RUNS: i64 = 1000;

/// Of a check, those that played and were judged as one of its own was, under the same branch's gate.
/// What a host measured before it
/// changed is left out, since the host may have been at fault. Failures come first.
pub(crate) async fn earlier(db: &mut PgConnection, job_id: JobId) -> Result<Vec<EarlierRun>> {
    let runs = sqlx::query_as!(
        EarlierRun,
        r#"WITH judged AS MATERIALIZED (
               SELECT r.id, r.job_id, r.epoch_id, r.scenario, r.preset, v.outcome, v.headline,
                      (r.scenario, r.preset, r.record ->> 'workload', v.budget -> 'limits', v.budget -> 'hitch_ms', e.profile)::text AS terms,
                      NOT EXISTS (SELECT FROM epochs WHERE host_id = e.host_id AND number > e.number) AS is_current
               FROM jobs own JOIN jobs j USING (project_id, sha, target_id, purpose) JOIN runs r ON r.job_id = j.id
               JOIN epochs e ON e.id = r.epoch_id JOIN verdicts v ON v.run_id = r.id
               WHERE own.id = $1 AND j.purpose = 'check' AND j.id <= $1 AND NOT r.superseded AND v.outcome IN ('pass', 'fail')
                 AND j.branch_id IS NOT DISTINCT FROM own.branch_id AND supplied_files(j.plan) IS NOT DISTINCT FROM supplied_files(own.plan)
           )
           SELECT id AS "id!", job_id AS "job_id!", outcome = 'fail' AS "has_failed!", scenario AS "scenario!", preset AS "preset!", headline AS "headline!"
           FROM judged WHERE job_id < $1 AND terms IN (SELECT terms FROM judged WHERE job_id = $1)
             AND (is_current OR epoch_id IN (SELECT epoch_id FROM judged WHERE job_id = $1))
           ORDER BY outcome = 'pass', id LIMIT $2"#,
        job_id.0,
        MAX_EARLIER_RUNS,
    );
    Ok(runs.fetch_all(db).await?)
}

pub(crate) async fn count_in(db: &mut PgConnection, job_id: JobId, runs: &[EarlierRun]) -> Result<()> {
    let ids: Vec<RunId> = runs.iter().map(|run| run.id).collect();
    execute!(db, "UPDATE jobs SET earlier_runs = $2 WHERE id = $1", job_id.0, &ids as _)
}

/// Later checks of the same commit and target that passed while this one was still at work.
pub(crate) async fn overtaking(db: &mut PgConnection, job_id: JobId) -> Result<Vec<JobId>> {
    // Locked whatever their state, so that one that is ending just now is waited for.
    let later = sqlx::query!(
        "SELECT later.id, later.outcome FROM jobs own JOIN jobs later USING (project_id, sha, target_id, purpose)
       WHERE own.id = $1 AND purpose = 'check' AND later.id > $1 AND EXISTS (SELECT FROM runs WHERE job_id = $1)
       ORDER BY later.id FOR NO KEY UPDATE OF later",
        job_id.0
    );
    let passed = later.fetch_all(db).await?.into_iter().filter(|job| job.outcome == Some(JobOutcome::Pass));
    Ok(passed.map(|job| job.id).collect())
}
