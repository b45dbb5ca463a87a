//! The schema's version: a database moves forward when a server starts, and never back.

use anyhow::{Context, anyhow};
use sqlx::migrate::{MigrateError, Migrator};

use crate::{PgPool, Result};

static MIGRATOR: Migrator = sqlx::migrate!("../../migrations");

pub const NEWER: &str = "a newer pacegate has migrated this database; run that release, or restore a backup from before the upgrade";

/// The one that this release works with.
pub fn own_version() -> i64 {
    MIGRATOR.iter().map(|migration| migration.version).max().unwrap_or_default()
}

/// Nothing for a database that no pacegate has used.
pub async fn version(db: &PgPool) -> Result<Option<i64>> {
    const UNDEFINED_TABLE: &str = "42P01";
    match sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations").fetch_one(db).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(UNDEFINED_TABLE) => Ok(None),
        version => Ok(version?),
    }
}

pub(crate) async fn migrate(db: &PgPool) -> anyhow::Result<()> {
    match MIGRATOR.run(db).await {
        Err(MigrateError::VersionMissing(_)) => Err(anyhow!(NEWER)),
        migrated => migrated.context("cannot migrate the database"),
    }
}
