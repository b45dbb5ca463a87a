//! API tokens, one-time login codes and browser sessions. Only hashes are stored.

use pacegate_api::{IssuedToken, NewToken, Role, Token, TokenId};
use pacegate_frames::text::excerpt;
use sha2::{Digest, Sha256};

use crate::jobs::leases;
use crate::{PgPool, Result, StoreError, events, execute};

pub const SESSION_DAYS: i32 = 30;

#[derive(Debug, Clone, Copy, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Kind {
    Api,
    Login,
    Session,
    Enrolment,
}

/// Whoever presented a secret.
#[derive(Debug, Clone)]
pub struct Bearer {
    /// The API token behind it.
    pub token_id: TokenId,
    pub name: String,
    pub role: Role,
    /// The only projects that it is good for, if it is not for the whole lab.
    pub projects: Option<Vec<String>>,
    /// The names of all admin tokens, if it is limited to some projects and so is not shown them.
    pub admins: Vec<String>,
    is_lent: bool,
}

impl Bearer {
    pub fn may_sign_in(&self) -> bool {
        self.role.includes(Role::Viewer) && !self.is_lent
    }
}

impl Kind {
    fn lifetime_days(self) -> Option<i32> {
        match self {
            Self::Api => None,
            Self::Login | Self::Enrolment => Some(1),
            Self::Session => Some(SESSION_DAYS),
        }
    }
}

pub fn random_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

pub(crate) fn hash(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

pub async fn create(db: &PgPool, name: &str, role: Role) -> Result<IssuedToken> {
    insert(db, Kind::Api, name, role, None).await
}

pub async fn issue(db: &PgPool, new: &NewToken) -> Result<IssuedToken> {
    let mut tx = db.begin().await?;
    let issued = insert(&mut *tx, Kind::Api, &new.name, new.role, None).await?;
    execute!(
        &mut *tx,
        "UPDATE tokens SET projects = $2, expires_at = now() + make_interval(secs => $3) WHERE id = $1",
        issued.id.0,
        new.projects.as_deref(),
        new.expires_in_seconds.map(|seconds| seconds as f64),
    )?;
    tx.commit().await?;
    Ok(issued)
}

/// A login code or a session with the bearer's rights.
pub async fn derive(db: &PgPool, kind: Kind, bearer: &Bearer) -> Result<String> {
    delete_expired(db).await?;
    Ok(insert(db, kind, &bearer.name, bearer.role, Some(bearer.token_id)).await?.token)
}

/// A session or an API token that reads only these projects, for some hours.
pub async fn lend(
    db: &PgPool,
    kind: Kind,
    name: &str,
    projects: &[String],
    hours: i32,
) -> Result<(String, Bearer)> {
    delete_expired(db).await?;
    let token = new_token();
    execute!(
        db,
        "INSERT INTO tokens (name, role, kind, secret_sha256, expires_at, projects, is_lent)
         VALUES ($1, 'viewer', $2, $3, now() + make_interval(hours => $4), $5, true)",
        excerpt(name, 100),
        kind as _,
        hash(&token),
        hours,
        projects,
    )?;
    let bearer = authenticate(db, kind, &token).await?.ok_or(sqlx::Error::RowNotFound)?;
    Ok((token, bearer))
}

/// An operator's own tokens stay listed, to say why something stopped working.
async fn delete_expired(db: &PgPool) -> Result<()> {
    execute!(db, "DELETE FROM tokens WHERE expires_at < now() AND (kind <> 'api' OR is_lent)")
}

fn new_token() -> String {
    format!("pg_{}", random_secret())
}

pub(crate) async fn insert(
    db: impl sqlx::PgExecutor<'_>,
    kind: Kind,
    name: &str,
    role: Role,
    parent_id: Option<TokenId>,
) -> Result<IssuedToken> {
    let token = new_token();
    let id = sqlx::query_scalar!(
        "INSERT INTO tokens (name, role, kind, parent_id, secret_sha256, expires_at)
         VALUES ($1, $2, $3, $4, $5, now() + make_interval(days => $6)) RETURNING id",
        name,
        role as _,
        kind as _,
        parent_id as _,
        hash(&token),
        kind.lifetime_days(),
    )
    .fetch_one(db)
    .await?;
    Ok(IssuedToken { id, token })
}

pub async fn authenticate(db: &PgPool, kind: Kind, secret: &str) -> Result<Option<Bearer>> {
    let bearer = sqlx::query_as!(
        Bearer,
        r#"SELECT api.id AS token_id, api.name, api.role, api.projects, api.is_lent,
                  ARRAY(SELECT DISTINCT name FROM tokens WHERE api.projects IS NOT NULL AND role = 'admin' AND kind = 'api') AS "admins!"
           FROM tokens shown JOIN tokens api ON api.id = coalesce(shown.parent_id, shown.id)
           WHERE shown.secret_sha256 = $1 AND shown.kind = $2 AND api.revoked_at IS NULL
             AND coalesce(least(shown.expires_at, api.expires_at) > now(), true)"#,
        hash(secret),
        kind as _,
    );
    Ok(bearer.fetch_optional(db).await?)
}

/// Ends a login code or a session. True for only one of several callers.
pub async fn use_up(db: &PgPool, secret: &str) -> Result<bool> {
    let deleted = sqlx::query!("DELETE FROM tokens WHERE secret_sha256 = $1 AND kind <> 'api'", hash(secret));
    Ok(deleted.execute(db).await?.rows_affected() == 1)
}

pub async fn list(db: &PgPool) -> Result<Vec<Token>> {
    let tokens = sqlx::query_as!(
        Token,
        "SELECT id, name, role, projects, created_at, expires_at
         FROM tokens WHERE kind = 'api' AND revoked_at IS NULL AND NOT is_lent ORDER BY id"
    );
    Ok(tokens.fetch_all(db).await?)
}

/// Returns its name. The hosts that used it go offline, and their jobs go back to the queue.
pub async fn revoke(db: &PgPool, id: TokenId) -> Result<String> {
    let mut tx = db.begin().await?;
    let name = sqlx::query_scalar!(
        "UPDATE tokens SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1 AND kind = 'api' RETURNING name",
        id.0
    );
    let name = name.fetch_optional(&mut *tx).await?.ok_or_else(|| StoreError::missing("token", id))?;
    let hosts = sqlx::query_scalar!(
        "UPDATE hosts SET offline = true WHERE token_id = $1 AND NOT is_deleted RETURNING id",
        id.0
    );
    for host_id in hosts.fetch_all(&mut *tx).await? {
        events::on_host(&mut tx, host_id, "Its token was revoked").await?;
        leases::interrupt(&mut tx, host_id, "the agent's token was revoked").await?;
    }
    tx.commit().await?;
    Ok(name)
}
