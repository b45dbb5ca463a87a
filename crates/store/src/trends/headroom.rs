//! A job's headroom, beside what the branch of its gate had before it.

use pacegate_api::JobId;
use pacegate_frames::metric::Metric;
use pacegate_lab::headroom::{self, HEADROOMS, LostHeadroom, RECENT_RUNS};

use crate::{PgPool, Result, from_row};

/// A branch's commit is held against the runs that came before its own, so that its check run stays as it is. A tracked
/// branch counts only what its own gate judged, since headroom depends on the budget.
pub(crate) async fn lost_in(db: &PgPool, job_id: JobId) -> Result<Vec<LostHeadroom>> {
    let series = sqlx::query!(
        r#"SELECT scenario, preset, metric AS "metric: Metric", own AS "own!", (SELECT name FROM branches WHERE id = gate) AS branch,
           CASE WHEN gate IS NULL THEN ARRAY(
               SELECT value FROM points p WHERE p.series_id = job.id AND p.position < coalesce(job.position, 2147483647)
                 AND (job.position IS NOT NULL OR p.run_id < first_run_id) ORDER BY p.position DESC, p.run_id DESC LIMIT $3
           ) ELSE ARRAY(
               SELECT value FROM branch_points p WHERE p.branch_id = gate AND p.series_id = job.id AND p.position < coalesce(on_gate, 2147483647)
                 AND (on_gate IS NOT NULL OR p.run_id < first_run_id)
                 AND (SELECT branch_id FROM runs r JOIN jobs j ON j.id = r.job_id WHERE r.id = p.run_id) = gate
               ORDER BY p.position DESC, p.run_id DESC LIMIT $3
           ) END AS "recent!" FROM (
               SELECT s.id, s.scenario, s.preset, metric, array_agg(value) AS own, min(position) AS position, min(run_id) AS first_run_id
               FROM runs r JOIN points ON run_id = r.id, LATERAL (SELECT * FROM series WHERE id = series_id LIMIT 1) s
               WHERE r.job_id = $1 AND whole_metric(metric) = ANY ($2) GROUP BY 1, 2, 3, 4
           ) job, (
               SELECT branch_id AS gate, position_on(branch_id, c) AS on_gate FROM jobs JOIN commits c USING (project_id, sha) WHERE id = $1
           ) judged ORDER BY scenario, preset, metric LIKE '%.%', metric"#,
        job_id.0,
        &HEADROOMS[..] as _,
        RECENT_RUNS,
    );
    let lost = series.fetch_all(db).await?.into_iter().filter_map(|row| {
        let [left, usual] = headroom::loss(row.metric, &row.own, &row.recent)?;
        Some(from_row!(row => LostHeadroom { scenario, preset, metric, branch; left, usual }))
    });
    Ok(lost.collect())
}
