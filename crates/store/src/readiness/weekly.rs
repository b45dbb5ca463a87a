//! When each project's weekly report is due. A server claims one by putting it off, so no transaction waits for the
//! address, no two servers send it, and one that is cut short is sent later.

use std::time::Duration;

use pacegate_api::{ProjectId, WeeklyReport};

use crate::{PgConnection, PgPool, Result, StoreError, Topic, execute, from_now, wake};

/// Far longer than making and sending a report takes.
const CLAIM_SECONDS: f64 = 1800.0;
const LONGEST_PAUSE_SECONDS: f64 = 3600.0;

pub struct Due {
    pub project_id: ProjectId,
    pub project: String,
    pub url: Option<String>,
    pub dashboard_url: Option<String>,
}

/// Nothing leaves it as it is, unless the project has lost its address. The first report is due at once.
pub(crate) async fn switch(db: &mut PgConnection, project_id: ProjectId, is_on: Option<bool>) -> Result<()> {
    let notifies = sqlx::query_scalar!("SELECT notifies FROM projects WHERE id = $1", project_id.0);
    match (is_on, notifies.fetch_one(&mut *db).await?) {
        (Some(true), false) => Err(StoreError::Invalid(
            "a weekly report needs an address to go to; give the project one with `--notify-url`".to_owned(),
        )),
        (Some(true), true) => {
            execute!(
                &mut *db,
                "INSERT INTO weekly_reports VALUES ($1) ON CONFLICT DO NOTHING",
                project_id.0
            )?;
            wake(db, Topic::Schedules).await
        }
        (None, true) => Ok(()),
        _ => execute!(db, "DELETE FROM weekly_reports WHERE project_id = $1", project_id.0),
    }
}

pub async fn of_project(db: &PgPool, project_id: ProjectId) -> Result<Option<WeeklyReport>> {
    let state = sqlx::query_as!(
        WeeklyReport,
        "SELECT due_at, problem FROM weekly_reports WHERE project_id = $1",
        project_id.0
    );
    Ok(state.fetch_optional(db).await?)
}

pub async fn next_due(db: &PgPool) -> Result<Option<Duration>> {
    let seconds =
        sqlx::query_scalar!("SELECT extract(epoch FROM min(due_at) - now())::float8 FROM weekly_reports");
    Ok(from_now(seconds.fetch_one(db).await?))
}

pub async fn claim(db: &PgPool) -> Result<Option<Due>> {
    let due = sqlx::query_as!(
        Due,
        "UPDATE weekly_reports w SET due_at = now() + make_interval(secs => $1), tries = tries + 1 FROM projects p
         WHERE p.id = w.project_id AND w.project_id = (
             SELECT project_id FROM weekly_reports WHERE due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
         ) RETURNING p.id AS project_id, p.name AS project, p.notify_url AS url, p.dashboard_url",
        CLAIM_SECONDS
    );
    Ok(due.fetch_optional(db).await?)
}

/// With a problem it is tried again, after a pause that doubles. Otherwise the next is due on Monday at 08:00 UTC, so
/// weeks that were missed count as one.
pub async fn settle(db: &PgPool, project_id: ProjectId, problem: Option<&str>) -> Result<()> {
    execute!(
        db,
        "UPDATE weekly_reports SET problem = $2, tries = CASE WHEN $2::text IS NULL THEN 0 ELSE tries END, due_at = CASE
             WHEN $2 IS NULL THEN date_trunc('week', now() - interval '8 hours', 'UTC') + interval '176 hours'
             ELSE now() + make_interval(secs => least(2 ^ least(tries, 30), $3))
         END WHERE project_id = $1",
        project_id.0,
        problem,
        LONGEST_PAUSE_SECONDS,
    )
}
