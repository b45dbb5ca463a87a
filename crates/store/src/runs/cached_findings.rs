//! Each run's explanation and first view. They can be made again from its capture.

use pacegate_analysis::{ANALYSIS_VERSION, CachedFindings};
use pacegate_api::RunId;

use crate::{PgConnection, PgPool, Result, execute, from_row, jsonb};

pub async fn save(db: &mut PgConnection, run_id: RunId, findings: &CachedFindings) -> Result<()> {
    execute!(
        db,
        "INSERT INTO digests (run_id, version, explanation, view) VALUES ($1, $2, $3, $4)
         ON CONFLICT (run_id) DO UPDATE SET version = $2, explanation = $3, view = $4",
        run_id.0,
        ANALYSIS_VERSION,
        jsonb(&findings.explanation),
        jsonb(&findings.view),
    )
}

/// Only one that this release would make too, unless retention has removed what it is made from.
pub async fn get(db: &PgPool, run_id: RunId) -> Result<Option<CachedFindings>> {
    let row = sqlx::query!(
        r#"SELECT explanation AS "explanation!", view AS "view!"
           FROM digests WHERE run_id = $1 AND (version = $2 OR (SELECT pruned_at FROM runs WHERE id = $1) IS NOT NULL)"#,
        run_id.0,
        ANALYSIS_VERSION
    );
    Ok(row.fetch_optional(db).await?.map(|row| from_row!(row => CachedFindings { explanation, view })))
}
