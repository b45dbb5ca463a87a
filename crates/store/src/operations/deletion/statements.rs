//! What every kind of deletion needs.

use crate::{PgConnection, PgPool, Result, execute};

/// The only kind of transaction in which verdicts can be deleted.
pub(super) async fn begin(db: &PgPool) -> Result<sqlx::PgTransaction<'static>> {
    let mut tx = db.begin().await?;
    execute!(&mut *tx, "SELECT FROM set_config('pacegate.deleting', 'on', true)")?;
    Ok(tx)
}

/// Runs statements that each take one list of ids.
pub(super) async fn execute_all(
    db: &mut PgConnection,
    ids: &[impl Into<i64> + Copy],
    statements: &[&'static str],
) -> Result<()> {
    let ids: Vec<i64> = ids.iter().map(|&id| id.into()).collect();
    for statement in statements {
        sqlx::query(*statement).bind(&ids).execute(&mut *db).await?;
    }
    Ok(())
}
