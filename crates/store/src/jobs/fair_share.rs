//! What the fair share needs to know of the queue.

use pacegate_api::HostId;
use pacegate_lab::fair_share::{RISE_AFTER_SECONDS, Turns, Waiting};
use sqlx::PgExecutor;

use crate::{PgConnection, Result, execute};

/// A project that had none of a host's last so many jobs is due there at once.
const JOBS_REMEMBERED: i64 = 100;

/// The first queued job of each project and priority.
pub(crate) async fn firsts(db: impl PgExecutor<'_>) -> Result<Vec<Waiting>> {
    let firsts = sqlx::query_as!(
        Waiting,
        r#"SELECT job_id AS "id!", project_id AS "project_id!", priority AS "priority!", still_seconds >= $1 AS "has_risen!" FROM lines"#,
        RISE_AFTER_SECONDS
    );
    Ok(firsts.fetch_all(db).await?)
}

/// At one host, or else in the whole lab, where a running job counts as ending now.
pub(crate) async fn turns(db: impl PgExecutor<'_>, host_id: Option<HostId>) -> Result<Turns> {
    let dues = sqlx::query!(
        r#"SELECT DISTINCT ON (project_id) project_id AS "project_id!",
                  extract(epoch FROM ended_at + (ended_at - started_at) - now())::float8 AS "seconds!"
           FROM (
               (SELECT job_id, started_at, ended_at FROM leases WHERE host_id = $1 AND ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT $2)
               UNION ALL (SELECT job_id, started_at, coalesce(ended_at, now()) FROM leases WHERE $1 IS NULL ORDER BY id DESC LIMIT $2)
           ) recent, LATERAL (SELECT project_id FROM jobs WHERE id = job_id LIMIT 1) j
           ORDER BY project_id, ended_at DESC"#,
        host_id as _,
        JOBS_REMEMBERED
    );
    Ok(Turns(dues.fetch_all(db).await?.into_iter().map(|due| (due.project_id, due.seconds)).collect()))
}

pub(crate) async fn note_start(db: &mut PgConnection, job: Waiting) -> Result<()> {
    execute!(
        db,
        "INSERT INTO line_starts VALUES ($1, $2, now()) ON CONFLICT (project_id, priority) DO UPDATE SET started_at = now()",
        job.project_id.0,
        job.priority
    )
}
