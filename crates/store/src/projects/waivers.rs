//! A project's waivers. One that has run out stays listed until it is removed.

use pacegate_api::{ProjectId, StoredWaiver, WaiverId};
use pacegate_lab::merge::Waiver;

use crate::github::outbox;
use crate::{PgPool, Result, StoreError, from_row, jsonb};

const MAX_WAIVERS: i64 = 200;

pub async fn add(db: &PgPool, project_id: ProjectId, waiver: &Waiver, by: &str) -> Result<StoredWaiver> {
    let mut tx = db.begin().await?;
    let added = sqlx::query_scalar!(
        "INSERT INTO waivers (project_id, waiver, granted_by)
         SELECT $1, $2, $3 WHERE (SELECT count(*) FROM waivers WHERE project_id = $1) < $4 RETURNING id",
        project_id.0,
        jsonb(waiver),
        by,
        MAX_WAIVERS,
    );
    let full = || StoreError::Conflict(format!("a project can have at most {MAX_WAIVERS} waivers"));
    let id = added.fetch_optional(&mut *tx).await?.ok_or_else(full)?;
    outbox::queue_failures(&mut tx, project_id).await?;
    tx.commit().await?;
    Ok(StoredWaiver { id, waiver: waiver.clone(), granted_by: by.to_owned() })
}

pub async fn list(db: &PgPool, project_id: ProjectId) -> Result<Vec<StoredWaiver>> {
    let waivers = sqlx::query!(
        "SELECT id, waiver, granted_by FROM waivers WHERE project_id = $1 ORDER BY id",
        project_id.0
    );
    let waivers = waivers.map(|row| from_row!(row => StoredWaiver { id, waiver, granted_by }));
    Ok(waivers.fetch_all(db).await?)
}

pub async fn remove(db: &PgPool, project_id: ProjectId, id: WaiverId) -> Result<Waiver> {
    let mut tx = db.begin().await?;
    let removed = sqlx::query_scalar!(
        "DELETE FROM waivers WHERE project_id = $1 AND id = $2 RETURNING waiver",
        project_id.0,
        id.0
    );
    let missing = || StoreError::NotFound(format!("the project has no waiver {id}"));
    let removed = removed.fetch_optional(&mut *tx).await?.ok_or_else(missing)?;
    outbox::queue_failures(&mut tx, project_id).await?;
    tx.commit().await?;
    Ok(removed.0)
}
