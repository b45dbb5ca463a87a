//! Series whose changes make no regressions.

use pacegate_api::{Mute, StoredMute};
use pacegate_frames::metric::Metric;

use super::series;
use crate::{PgPool, Result, StoreError};

/// Muting again changes only who did.
pub async fn add(db: &PgPool, project_id: i64, mute: &Mute, by: &str) -> Result<StoredMute> {
    let added = sqlx::query_scalar!(
        "INSERT INTO mutes (project_id, scenario, preset, host, metric, muted_by) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (project_id, coalesce(scenario, ''), coalesce(preset, ''), coalesce(host, ''), coalesce(metric, ''))
         DO UPDATE SET muted_by = $6 RETURNING id",
        project_id,
        mute.scenario,
        mute.preset,
        mute.host,
        mute.metric as _,
        by,
    );
    Ok(StoredMute { id: added.fetch_one(db).await?, muted_by: by.to_owned(), mute: mute.clone() })
}

pub async fn list(db: &PgPool, project_id: i64) -> Result<Vec<StoredMute>> {
    let mutes = sqlx::query!(
        r#"SELECT id, muted_by, scenario, preset, host, metric AS "metric: Metric" FROM mutes WHERE project_id = $1 ORDER BY id"#,
        project_id
    );
    let mutes = mutes.map(|row| StoredMute {
        id: row.id,
        muted_by: row.muted_by,
        mute: Mute { scenario: row.scenario, preset: row.preset, host: row.host, metric: row.metric },
    });
    Ok(mutes.fetch_all(db).await?)
}

/// What changed meanwhile is then found.
pub async fn remove(db: &PgPool, project_id: i64, id: i64) -> Result<()> {
    let mut tx = db.begin().await?;
    let removed = sqlx::query!("DELETE FROM mutes WHERE project_id = $1 AND id = $2", project_id, id)
        .execute(&mut *tx)
        .await?;
    if removed.rows_affected() == 0 {
        return Err(StoreError::NotFound(format!("the project has no mute {id}")));
    }
    series::note_commits(&mut tx, project_id, None).await?;
    Ok(tx.commit().await?)
}
