//! Series whose changes make no regressions.

use pacegate_api::{Mute, MuteId, ProjectId, StoredMute};

use super::series;
use crate::{PgPool, Result, StoreError, from_row};

/// Muting again changes only who did.
pub async fn add(db: &PgPool, project_id: ProjectId, mute: &Mute, by: &str) -> Result<StoredMute> {
    let added = sqlx::query_scalar!(
        "INSERT INTO mutes (project_id, scenario, preset, host, metric, muted_by) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (project_id, coalesce(scenario, ''), coalesce(preset, ''), coalesce(host, ''), coalesce(metric, ''))
         DO UPDATE SET muted_by = $6 RETURNING id",
        project_id.0,
        mute.scenario,
        mute.preset,
        mute.host,
        mute.metric as _,
        by,
    );
    Ok(StoredMute { id: added.fetch_one(db).await?, muted_by: by.to_owned(), mute: mute.clone() })
}

pub async fn list(db: &PgPool, project_id: ProjectId) -> Result<Vec<StoredMute>> {
    let mutes = sqlx::query!(
        "SELECT id, muted_by, scenario, preset, host, metric FROM mutes WHERE project_id = $1 ORDER BY id",
        project_id.0
    );
    let mutes = mutes.map(|row| {
        let mute = from_row!(row => Mute { scenario, preset, host, metric });
        from_row!(row => StoredMute { id, muted_by; mute })
    });
    Ok(mutes.fetch_all(db).await?)
}

/// What changed meanwhile is then found.
pub async fn remove(db: &PgPool, project_id: ProjectId, id: MuteId) -> Result<Mute> {
    let mut tx = db.begin().await?;
    let removed = sqlx::query_as!(
        Mute,
        "DELETE FROM mutes WHERE project_id = $1 AND id = $2 RETURNING scenario, preset, host, metric",
        project_id.0,
        id.0
    );
    let missing = || StoreError::NotFound(format!("the project has no mute {id}"));
    let removed = removed.fetch_optional(&mut *tx).await?.ok_or_else(missing)?;
    series::note_commits(&mut tx, project_id, None).await?;
    tx.commit().await?;
    Ok(removed)
}
