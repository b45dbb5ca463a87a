//! Series whose changes make no regressions.

use pacegate_api::{Mute, StoredMute};
use sqlx::types::Json;

use crate::{PgPool, Result, StoreError, histories, unwrapped};

/// Muting again changes only who did.
pub async fn add(db: &PgPool, project_id: i64, mute: &Mute, by: &str) -> Result<StoredMute> {
    let added = sqlx::query_scalar!(
        r#"INSERT INTO mutes (project_id, scenario, preset, host, metric, muted_by) VALUES ($1, $2, $3, $4, $5, $6)
           ON CONFLICT (project_id, coalesce(scenario, ''), coalesce(preset, ''), coalesce(host, ''), coalesce(metric, ''))
           DO UPDATE SET muted_by = $6 RETURNING to_jsonb(mutes) AS "mute!: Json<StoredMute>""#,
        project_id,
        mute.scenario,
        mute.preset,
        mute.host,
        mute.metric.map(|metric| metric.to_string()),
        by,
    );
    Ok(added.fetch_one(db).await?.0)
}

pub async fn list(db: &PgPool, project_id: i64) -> Result<Vec<StoredMute>> {
    let mutes = sqlx::query_scalar!(
        r#"SELECT to_jsonb(mutes) AS "mute!: Json<StoredMute>" FROM mutes WHERE project_id = $1 ORDER BY id"#,
        project_id
    );
    Ok(unwrapped(mutes.fetch_all(db).await?))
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
    histories::note_commits(&mut tx, project_id, None).await?;
    Ok(tx.commit().await?)
}
