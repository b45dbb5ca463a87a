//! Each run's explanation and first view. They can be made again from its capture.

use pacegate_analysis::view::View;
use pacegate_analysis::{ANALYSIS_VERSION, CachedFindings, Explanation};
use sqlx::types::Json;

use crate::{PgConnection, PgPool, Result, jsonb};

pub async fn save(db: &mut PgConnection, run_id: i64, findings: &CachedFindings) -> Result<()> {
    sqlx::query!(
        "INSERT INTO digests (run_id, version, explanation, view) VALUES ($1, $2, $3, $4)
         ON CONFLICT (run_id) DO UPDATE SET version = $2, explanation = $3, view = $4",
        run_id,
        ANALYSIS_VERSION,
        jsonb(&findings.explanation),
        jsonb(&findings.view),
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Only one that this release would make too, unless retention has removed what it is made from.
pub async fn get(db: &PgPool, run_id: i64) -> Result<Option<CachedFindings>> {
    let row = sqlx::query!(
        r#"SELECT explanation AS "explanation!: Json<Explanation>", view AS "view!: Json<Option<View>>"
           FROM digests WHERE run_id = $1 AND (version = $2 OR (SELECT pruned_at FROM runs WHERE id = $1) IS NOT NULL)"#,
        run_id,
        ANALYSIS_VERSION
    );
    Ok(row
        .fetch_optional(db)
        .await?
        .map(|row| CachedFindings { explanation: row.explanation.0, view: row.view.0 }))
}
