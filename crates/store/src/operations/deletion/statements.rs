//! What every kind of deletion needs.

use crate::{PgConnection, PgPool, Result};

/// The only kind of transaction in which verdicts can be deleted.
pub(super) async fn begin(db: &PgPool) -> Result<sqlx::PgTransaction<'static>> {
    let mut tx = db.begin().await?;
    sqlx::query!("SELECT FROM set_config('pacegate.deleting', 'on', true)").execute(&mut *tx).await?;
    Ok(tx)
}

/// Runs statements that each take one list of ids.
pub(super) async fn execute_all(
    db: &mut PgConnection,
    ids: &[i64],
    statements: &[&'static str],
) -> Result<()> {
    for statement in statements {
        sqlx::query(*statement).bind(ids).execute(&mut *db).await?;
    }
    Ok(())
}
