//! The lab's one GitHub App.

use chrono::{DateTime, Utc};

use crate::{PgConnection, PgPool, Result, Topic, execute, wake};

/// It has no `Debug`, so that its secrets cannot be logged. They are stored as [`crate::access::keys::Keys`] encrypts them.
#[derive(Clone)]
pub struct StoredApp {
    pub site: String,
    pub app_id: i64,
    pub slug: String,
    pub private_key: String,
    pub webhook_secret: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub dashboard_url: String,
}

pub struct Polling {
    pub polled_until: DateTime<Utc>,
    pub polled_at: Option<DateTime<Utc>>,
    pub poll_problem: Option<String>,
}

pub async fn load(db: &PgPool) -> Result<Option<StoredApp>> {
    let app = sqlx::query_as!(
        StoredApp,
        "SELECT site, app_id, slug, private_key, webhook_secret, client_id, client_secret, dashboard_url FROM github_app"
    );
    Ok(app.fetch_optional(db).await?)
}

/// The same App keeps the secrets that are not given. Another one starts afresh, since it cannot edit
/// what the first has posted.
pub async fn save(db: &PgPool, app: &StoredApp) -> Result<()> {
    let mut tx = db.begin().await?;
    execute!(
        &mut *tx,
        "WITH other AS (DELETE FROM github_app WHERE site <> $1 OR app_id <> $2 RETURNING site),
         forgotten AS (DELETE FROM posts WHERE EXISTS (SELECT FROM other))
         UPDATE projects SET github_id = NULL WHERE EXISTS (SELECT FROM other WHERE site <> $1)",
        app.site,
        app.app_id
    )?;
    execute!(
        &mut *tx,
        "INSERT INTO github_app (site, app_id, slug, private_key, webhook_secret, client_id, client_secret, dashboard_url)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
         ON CONFLICT (is_the_only) DO UPDATE SET slug = $3, private_key = $4, client_id = $6, dashboard_url = $8,
             webhook_secret = coalesce($5, github_app.webhook_secret), client_secret = coalesce($7, github_app.client_secret)",
        app.site,
        app.app_id,
        app.slug,
        app.private_key,
        app.webhook_secret,
        app.client_id,
        app.client_secret,
        app.dashboard_url,
    )?;
    note_change(&mut tx).await?;
    Ok(tx.commit().await?)
}

/// Has every server forget what it knew of the App's installations.
pub async fn note_change(db: &mut PgConnection) -> Result<()> {
    wake(db, Topic::App).await
}

pub async fn polling(db: &PgPool) -> Result<Polling> {
    let polling = sqlx::query_as!(Polling, "SELECT polled_until, polled_at, poll_problem FROM github_app");
    Ok(polling.fetch_one(db).await?)
}

/// `newest` is the time of the latest delivery that GitHub listed.
pub async fn note_poll(db: &PgPool, newest: Option<DateTime<Utc>>, problem: Option<&str>) -> Result<()> {
    execute!(
        db,
        "UPDATE github_app SET polled_until = greatest(polled_until, $1), poll_problem = $2,
             polled_at = CASE WHEN $2::text IS NULL THEN now() ELSE polled_at END",
        newest,
        problem
    )
}
