//! Webhook deliveries: stored once, answered, and only then acted on.

use pacegate_api::{Delivery, DeliveryState};
use pacegate_core::text::{excerpt, printable};
use sqlx::types::Json;

use crate::{PgConnection, PgPool, Result, notify, unwrapped};

/// Anyone can send a wrong signature, so only this many refusals are kept.
const REFUSALS_KEPT: i64 = 20;

pub struct Pending {
    pub id: i64,
    pub event: String,
    pub body: Vec<u8>,
    pub tries: i32,
}

/// False if this delivery was stored before.
pub async fn receive(db: &PgPool, guid: &str, event: &str, body: &[u8]) -> Result<bool> {
    let mut tx = db.begin().await?;
    let inserted = sqlx::query!(
        "INSERT INTO deliveries (guid, event, body, state) VALUES ($1, $2, $3, 'pending') ON CONFLICT DO NOTHING",
        guid,
        event,
        body
    )
    .execute(&mut *tx)
    .await?;
    notify(&mut tx).await?;
    tx.commit().await?;
    Ok(inserted.rows_affected() == 1)
}

pub async fn note_refusal(db: &PgPool, guid: &str, event: &str, reason: &str) -> Result<()> {
    sqlx::query!(
        "WITH trimmed AS (
             DELETE FROM deliveries WHERE id IN (SELECT id FROM deliveries WHERE state = 'refused' ORDER BY id DESC OFFSET $4)
         )
         INSERT INTO deliveries (guid, event, body, state, message) VALUES ($1, $2, '', 'refused', $3)",
        excerpt(guid, 80),
        excerpt(event, 80),
        reason,
        REFUSALS_KEPT - 1,
    )
    .execute(db)
    .await?;
    Ok(())
}

/// The oldest delivery that is due, kept from other servers until the transaction ends.
pub async fn claim(db: &mut PgConnection) -> Result<Option<Pending>> {
    let pending = sqlx::query_as!(
        Pending,
        "SELECT id, event, body, tries FROM deliveries WHERE state = 'pending' AND next_try_at <= now()
         ORDER BY id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED"
    );
    Ok(pending.fetch_optional(db).await?)
}

pub async fn are_any_pending(db: &PgPool) -> Result<bool> {
    let any =
        sqlx::query_scalar!(r#"SELECT EXISTS (SELECT FROM deliveries WHERE state = 'pending') AS "any!""#);
    Ok(any.fetch_one(db).await?)
}

/// A delivery that stays pending is due again after a pause that doubles each time.
pub async fn settle(db: &mut PgConnection, id: i64, state: DeliveryState, message: &str) -> Result<()> {
    sqlx::query!(
        "UPDATE deliveries SET state = $2, message = $3, tries = tries + 1,
             next_try_at = clock_timestamp() + make_interval(secs => 5 * 2 ^ tries)
         WHERE id = $1",
        id,
        state.to_string(),
        printable(message),
    )
    .execute(db)
    .await?;
    Ok(())
}

/// The latest hundred, newest first.
pub async fn recent(db: &PgPool) -> Result<Vec<Delivery>> {
    let deliveries = sqlx::query_scalar!(
        r#"SELECT jsonb_build_object(
               'id', guid, 'event', event, 'state', state, 'message', message, 'received_at', received_at,
               'job_ids', ARRAY(SELECT job_id FROM requests r JOIN request_jobs ON request_id = r.id
                                WHERE r.delivery_id = d.id ORDER BY job_id)
           ) AS "delivery!: Json<Delivery>"
           FROM deliveries d ORDER BY d.id DESC LIMIT 100"#
    );
    Ok(unwrapped(deliveries.fetch_all(db).await?))
}
