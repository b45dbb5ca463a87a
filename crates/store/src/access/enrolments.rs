//! One-time tokens with which a new agent gets a token of its own.

use pacegate_api::{Enrolment, Role, TokenId};
use pacegate_frames::text::excerpt;

use super::tokens::{self, Kind};
use crate::{PgPool, Result, StoreError, execute};

pub async fn create(db: &PgPool, name: &str) -> Result<Enrolment> {
    let is_online =
        sqlx::query_scalar!(r#"SELECT NOT offline AS "online!" FROM hosts WHERE name = $1"#, name);
    if is_online.fetch_optional(db).await? == Some(true) {
        return Err(StoreError::Conflict(format!(
            "host `{name}` is online; choose another name, or stop its agent and wait until it is offline"
        )));
    }
    let issued = tokens::insert(db, Kind::Enrolment, name, Role::Agent, None).await?;
    Ok(Enrolment { name: name.to_owned(), token: issued.token })
}

/// Nothing, if the token is unknown, used or expired. An offline host of that name passes to the new
/// agent with its history, and a token that only that host used is revoked.
pub async fn claim(db: &PgPool, secret: &str) -> Result<Option<Enrolment>> {
    let mut tx = db.begin().await?;
    let name = sqlx::query_scalar!(
        "DELETE FROM tokens WHERE secret_sha256 = $1 AND kind = 'enrolment' AND expires_at > now() RETURNING name",
        tokens::hash(secret)
    );
    let Some(name) = name.fetch_optional(&mut *tx).await? else { return Ok(None) };
    let issued = tokens::insert(&mut *tx, Kind::Api, &name, Role::Agent, None).await?;
    execute!(
        &mut *tx,
        "WITH passed AS (UPDATE hosts SET token_id = $2 WHERE name = $1 AND offline RETURNING id)
         UPDATE tokens t SET revoked_at = coalesce(revoked_at, now()) FROM hosts h JOIN passed USING (id)
         WHERE t.id = h.token_id AND t.role = 'agent' AND NOT EXISTS (SELECT FROM hosts WHERE token_id = t.id AND id <> h.id)",
        name,
        issued.id.0
    )?;
    tx.commit().await?;
    Ok(Some(Enrolment { name, token: issued.token }))
}

/// Says on its host's page why an agent is refused. Of hosts that share the token, only those known to have that version.
pub async fn note_refused_version(db: &PgPool, token_id: TokenId, version: &str, why: &str) -> Result<()> {
    execute!(
        db,
        "UPDATE hosts SET failures = ARRAY[$3], agent_version = $2 WHERE token_id = $1 AND failures <> ARRAY[$3]
           AND (agent_version = $2 OR (SELECT count(*) FROM hosts WHERE token_id = $1) = 1)",
        token_id.0,
        excerpt(version, 40),
        excerpt(why, 300),
    )
}
