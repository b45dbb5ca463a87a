//! The run of its gate's branch that a check's screenshots are held against.

use pacegate_api::{JobId, RunId};
use pacegate_plan::run::RunRecord;
use sqlx::types::Json;

use crate::{PgPool, Result};

/// It bounds the search for a scenario that is new.
const MAX_COMMITS_BACK: i64 = 200;

/// The latest with screenshots and the same scenario, preset and workload. For a commit on that branch, it is
/// of an earlier one. A job that is no check has none.
pub async fn with_screenshots(
    db: &PgPool,
    job_id: JobId,
    like: &RunRecord,
) -> Result<Option<(RunId, RunRecord)>> {
    let base = sqlx::query!(
        r#"SELECT r.id, r.record AS "record: Json<RunRecord>"
           FROM jobs j JOIN commits own USING (project_id, sha), coalesce(position_on(j.branch_id, own), 2147483647) place, LATERAL (
               (SELECT sha, position FROM commits
                WHERE project_id = j.project_id AND position <= least(place - 1, fork_of(j.branch_id)) ORDER BY position DESC LIMIT $5)
               UNION ALL (SELECT sha, position FROM branch_commits WHERE branch_id = j.branch_id AND position < place ORDER BY position DESC LIMIT $5)
           ) c, runs r JOIN verdicts v ON v.run_id = r.id
           WHERE j.id = $1 AND j.purpose = 'check' AND (r.project_id, r.sha, r.scenario, r.preset) = (j.project_id, c.sha, $2, $3)
             AND r.purpose = 'measure' AND NOT r.superseded AND v.outcome IN ('pass', 'fail')
             AND coalesce((SELECT branch_id FROM jobs WHERE id = r.job_id) = coalesce(j.branch_id, 0), true)
             AND r.record @> jsonb_build_object('workload', $4::text, 'evidence', '[{"kind": "screenshot"}]'::jsonb)
           ORDER BY c.position DESC, r.id DESC LIMIT 1"#,
        job_id.0,
        like.slot.scenario,
        like.slot.preset,
        pacegate_frames::text::printable(&like.workload),
        MAX_COMMITS_BACK,
    );
    Ok(base.fetch_optional(db).await?.map(|base| (base.id, base.record.0)))
}
