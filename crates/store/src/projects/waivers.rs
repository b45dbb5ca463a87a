//! A project's waivers. One that has run out stays listed until it is removed.

use pacegate_api::StoredWaiver;
use pacegate_lab::merge::Waiver;
use sqlx::types::Json;

use crate::github::outbox;
use crate::{PgPool, Result, StoreError, jsonb};

const MAX_WAIVERS: i64 = 200;

pub async fn add(db: &PgPool, project_id: i64, waiver: &Waiver, by: &str) -> Result<StoredWaiver> {
    let mut tx = db.begin().await?;
    let added = sqlx::query_scalar!(
        "INSERT INTO waivers (project_id, waiver, granted_by)
         SELECT $1, $2, $3 WHERE (SELECT count(*) FROM waivers WHERE project_id = $1) < $4 RETURNING id",
        project_id,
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

pub async fn list(db: &PgPool, project_id: i64) -> Result<Vec<StoredWaiver>> {
    let waivers = sqlx::query!(
        r#"SELECT id, waiver AS "waiver: Json<Waiver>", granted_by FROM waivers WHERE project_id = $1 ORDER BY id"#,
        project_id
    );
    let waivers =
        waivers.map(|row| StoredWaiver { id: row.id, waiver: row.waiver.0, granted_by: row.granted_by });
    Ok(waivers.fetch_all(db).await?)
}

pub async fn remove(db: &PgPool, project_id: i64, id: i64) -> Result<()> {
    let mut tx = db.begin().await?;
    let removed =
        sqlx::query!("DELETE FROM waivers WHERE project_id = $1 AND id = $2 RETURNING id", project_id, id);
    let missing = || StoreError::NotFound(format!("the project has no waiver {id}"));
    removed.fetch_optional(&mut *tx).await?.ok_or_else(missing)?;
    outbox::queue_failures(&mut tx, project_id).await?;
    Ok(tx.commit().await?)
}
