//! What someone makes of a regression.

use pacegate_api::{RegressionId, RegressionState, Triage};
use pacegate_frames::text::printable;

use super::{bisections, queue_check_run};
use crate::{PgPool, Result, execute};

/// One that is expected, or a false alarm, is no longer worth a host's time.
pub async fn save(db: &PgPool, id: RegressionId, triage: &Triage, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    if matches!(triage.state, Some(RegressionState::Expected | RegressionState::FalseAlarm)) {
        let open = sqlx::query_scalar!(
            "SELECT id FROM bisections WHERE regression_id = $1 AND outcome IS NULL",
            id.0
        );
        for bisection in open.fetch_all(&mut *tx).await? {
            bisections::stop(&mut tx, bisection, by).await?;
        }
    }
    execute!(
        &mut *tx,
        "UPDATE regressions SET changed_by = CASE WHEN $2 <> state THEN $4 ELSE changed_by END, state = coalesce($2, state),
             changed_at = CASE WHEN $2 <> state THEN now() ELSE changed_at END,
             note = coalesce($3, note) WHERE id = $1",
        id.0,
        triage.state as _,
        triage.note.as_deref().map(printable),
        by,
    )?;
    queue_check_run(&mut tx, id).await?;
    Ok(tx.commit().await?)
}
