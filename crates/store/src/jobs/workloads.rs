//! Changes to what a scenario plays, and who accepted them.

use pacegate_api::JobId;
use pacegate_frames::outcome::JobOutcome;

use super::outcomes;
use crate::github::outbox;
use crate::{PgConnection, Result, StoreError, events};

/// Accepts a job's changes for every commit that makes them. Jobs that lacked only this now pass.
pub async fn accept(db: &mut PgConnection, job_id: JobId, by: &str) -> Result<()> {
    let mut tx = sqlx::Connection::begin(db).await?;
    // Open ones are locked too, so that none ends without seeing this.
    let alike = sqlx::query!(
        r#"SELECT j.id, j.outcome,
                coalesce((SELECT ending FROM leases WHERE job_id = j.id ORDER BY fence DESC LIMIT 1) = 'completed', false) AS "is_complete!"
         FROM jobs own JOIN jobs j USING (project_id) WHERE own.id = $1 AND j.purpose = 'check' AND j.plan ? 'workload_changes' AND EXISTS (
             SELECT jsonb_path_query(j.plan, '$.workload_changes[*].digest') INTERSECT SELECT jsonb_path_query(own.plan, '$.workload_changes[*].digest')
         ) ORDER BY j.id FOR NO KEY UPDATE OF j"#,
        job_id.0
    );
    let alike = alike.fetch_all(&mut *tx).await?;
    if alike.is_empty() {
        return Err(StoreError::Conflict(format!(
            "job {job_id} changes no workload, so there is nothing to accept"
        )));
    }
    let added = sqlx::query!(
        "INSERT INTO accepted_workloads (project_id, digest, accepted_by)
         SELECT project_id, change ->> 'digest', $2 FROM jobs, jsonb_array_elements(plan -> 'workload_changes') change WHERE id = $1
         ON CONFLICT DO NOTHING",
        job_id.0,
        by
    );
    if added.execute(&mut *tx).await?.rows_affected() == 0 {
        return Ok(());
    }
    for job in alike {
        events::on_deed(&mut tx, job.id, ["", by, &format!(" accepted the workload of job {job_id}")])
            .await?;
        outbox::queue_job(&mut tx, job.id).await?;
        if job.is_complete && job.outcome == Some(JobOutcome::Inconclusive) {
            outcomes::conclude(&mut tx, job.id, None).await?;
        }
    }
    Ok(tx.commit().await?)
}
