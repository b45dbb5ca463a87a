//! What someone makes of a regression.

use pacegate_api::{RegressionState, Triage};
use pacegate_frames::text::printable;

use super::{bisections, queue_check_run};
use crate::{PgPool, Result};

/// One that is expected, or a false alarm, is no longer worth a host's time.
pub async fn save(db: &PgPool, id: i64, triage: &Triage, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    if matches!(triage.state, Some(RegressionState::Expected | RegressionState::FalseAlarm)) {
        let open =
            sqlx::query_scalar!("SELECT id FROM bisections WHERE regression_id = $1 AND outcome IS NULL", id);
        for bisection in open.fetch_all(&mut *tx).await? {
            bisections::stop(&mut tx, bisection, by).await?;
        }
    }
    sqlx::query!(
        "UPDATE regressions SET changed_by = CASE WHEN $2 <> state THEN $4 ELSE changed_by END, state = coalesce($2, state),
             changed_at = CASE WHEN $2 <> state THEN now() ELSE changed_at END,
             note = coalesce($3, note) WHERE id = $1",
        id,
        triage.state as _,
        triage.note.as_deref().map(printable),
        by,
    )
    .execute(&mut *tx)
    .await?;
    queue_check_run(&mut tx, id).await?;
    Ok(tx.commit().await?)
}
