//! Who asked for which change, and what they were answered.

use pacegate_api::{AuditEntry, AuditFilter, AuditId, TokenId};
use pacegate_frames::text::excerpt;
use pacegate_plan::credentials;

use crate::{PgPool, Result, execute, from_row};

pub const PAGE_LENGTH: usize = 100;

/// Returns the entry's id.
pub async fn open(
    db: &PgPool,
    actor: &str,
    token_id: Option<TokenId>,
    address: &str,
    action: &str,
) -> Result<AuditId> {
    let id = sqlx::query_scalar!(
        "INSERT INTO audit_log (actor, token_id, address, action) VALUES ($1, $2, $3, $4) RETURNING id",
        excerpt(actor, 100),
        token_id as _,
        address,
        excerpt(action, 300),
    );
    Ok(id.fetch_one(db).await?)
}

pub async fn close(db: &PgPool, id: AuditId, status: u16, detail: Option<&str>) -> Result<()> {
    execute!(
        db,
        "UPDATE audit_log SET status = $2, detail = $3 WHERE id = $1",
        id.0,
        i32::from(status),
        detail.map(|detail| excerpt(&credentials::masked(detail), 1000)),
    )
}

/// Newest first.
pub async fn list(db: &PgPool, filter: &AuditFilter) -> Result<Vec<AuditEntry>> {
    let entries = sqlx::query!(
        "SELECT * FROM audit_log WHERE ($1::text IS NULL OR actor = $1) AND id < $2 ORDER BY id DESC LIMIT $3",
        filter.actor.as_deref().map(|actor| excerpt(actor, 100)),
        filter.before.map_or(i64::MAX, i64::from),
        PAGE_LENGTH as i64,
    );
    let entries = entries.map(|row| {
        from_row!(row => AuditEntry {
            id, at, actor, token_id, address, action, detail;
            status: row.status.map(|status| status as u16),
        })
    });
    Ok(entries.fetch_all(db).await?)
}
