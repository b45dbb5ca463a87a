//! A job's runs, as the rules of the service see them.

use pacegate_api::JobId;
use pacegate_lab::judged_run::JudgedRun;
use pacegate_plan::plan::Slot;
use sqlx::PgExecutor;

use crate::{Result, from_row};

/// Oldest first, spoiled and superseded ones included.
pub(crate) async fn of_job(db: impl PgExecutor<'_>, job_id: JobId) -> Result<Vec<JudgedRun>> {
    let runs = sqlx::query!(
        r#"SELECT r.id, scenario, preset, repeat, is_baseline, superseded, crashed, headline,
                  concat(record ->> 'workload', verdict ->> 'interval_source') AS "manner!", verdict
           FROM runs r JOIN verdicts v ON v.run_id = r.id WHERE job_id = $1 ORDER BY r.id"#,
        job_id.0
    );
    let runs = runs.map(|run| {
        let slot = from_row!(run => Slot { scenario, preset, repeat });
        from_row!(run => JudgedRun {
            id, is_baseline, superseded, crashed, headline, manner;
            ..JudgedRun::new(slot, &run.verdict)
        })
    });
    Ok(runs.fetch_all(db).await?)
}
