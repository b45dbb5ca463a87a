//! Each regression is announced once: on its commit, and to the project's webhook.

use std::time::Duration;

use pacegate_api::RegressionId;

use crate::github::outbox;
use crate::{PgConnection, PgPool, Result, execute, from_now};

/// The pauses double, so these take about a day.
const MAX_TRIES: i32 = 15;

pub struct Due {
    pub regression_id: RegressionId,
    pub url: Option<String>,
    pub dashboard_url: Option<String>,
}

/// Those that are still open when their bisection ends, or two hours after they were found.
pub async fn announce(db: &PgPool) -> Result<()> {
    let mut tx = db.begin().await?;
    pass_over_inherited(&mut tx).await?;
    let announced = sqlx::query!(
        r#"UPDATE regressions g SET notice_due_at = CASE WHEN p.notifies THEN now() END, announced_sha = coalesce(
               (SELECT culprit ->> 'sha' FROM bisections WHERE regression_id = g.id ORDER BY id DESC LIMIT 1),
               (SELECT bad_sha FROM moved_series WHERE regression_id = g.id ORDER BY is_gone, rank, series_id LIMIT 1)
           ) FROM projects p
           WHERE p.id = g.project_id AND announced_sha IS NULL AND NOT is_old AND state IN ('new', 'acknowledged')
             AND (g.created_at < now() - interval '2 hours' OR NOT EXISTS (SELECT FROM bisections WHERE regression_id = g.id AND outcome IS NULL))
           RETURNING p.id, announced_sha AS "sha!""#
    );
    for row in announced.fetch_all(&mut *tx).await? {
        outbox::queue_commit(&mut tx, row.id, &row.sha).await?;
    }
    Ok(tx.commit().await?)
}

/// A branch that was measured only after its fork can show a change that an earlier, shared commit made. If that commit
/// lies in another branch's regression of the same series, that one tells of it. The default branch's always does.
async fn pass_over_inherited(db: &mut PgConnection) -> Result<()> {
    execute!(
        db,
        "UPDATE regressions g SET is_old = true
         WHERE branch_id IS NOT NULL AND announced_sha IS NULL AND NOT is_old AND state IN ('new', 'acknowledged') AND EXISTS (
             SELECT FROM moved_series own JOIN moved_series m USING (series_id) JOIN regressions other ON other.id = m.regression_id
             JOIN commits good ON (good.project_id, good.sha) = (g.project_id, m.surely_good_sha)
             JOIN commits bad ON (bad.project_id, bad.sha) = (g.project_id, m.surely_bad_sha)
             JOIN commits culprit ON culprit.project_id = g.project_id
                 AND culprit.sha = (SELECT b.culprit ->> 'sha' FROM bisections b WHERE regression_id = g.id ORDER BY id DESC LIMIT 1)
             WHERE own.regression_id = g.id AND NOT m.is_gone AND other.state <> 'false_alarm'
               AND (other.branch_id IS NULL OR other.branch_id <> g.branch_id AND other.id < g.id)
               AND position_on(other.branch_id, culprit) BETWEEN position_on(other.branch_id, good) + 1 AND position_on(other.branch_id, bad)
         )"
    )
}

pub async fn next_due(db: &PgPool) -> Result<Option<Duration>> {
    let seconds =
        sqlx::query_scalar!("SELECT extract(epoch FROM min(notice_due_at) - now())::float8 FROM regressions");
    Ok(from_now(seconds.fetch_one(db).await?))
}

/// No other server gets it until the transaction ends.
pub async fn claim(db: &mut PgConnection) -> Result<Option<Due>> {
    let due = sqlx::query_as!(
        Due,
        "SELECT g.id AS regression_id, p.notify_url AS url, p.dashboard_url FROM regressions g JOIN projects p ON p.id = g.project_id
         WHERE notice_due_at <= now() ORDER BY g.id LIMIT 1 FOR NO KEY UPDATE OF g"
    );
    Ok(due.fetch_optional(db).await?)
}

/// With a problem, it is tried again later.
pub async fn settle(db: &mut PgConnection, due: &Due, problem: Option<&str>) -> Result<()> {
    execute!(
        db,
        "UPDATE regressions SET notice_problem = $2, notice_tries = notice_tries + 1, notice_due_at =
             CASE WHEN $2::text IS NOT NULL AND notice_tries < $3 THEN clock_timestamp() + make_interval(secs => 2 * 2 ^ notice_tries) END
         WHERE id = $1",
        due.regression_id.0,
        problem,
        MAX_TRIES,
    )
}
