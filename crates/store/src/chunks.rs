//! The index of the store for builds: where each chunk of a project lies, and which listings have it.
//!
//! A listing has a row only while all its chunks do. Whatever adds or removes chunks or listings holds its project's
//! lock, which is taken before any row's.

pub mod access;
pub mod listings;
pub mod packs;
pub mod sweeping;

use pacegate_api::{ProjectId, StoredFiles};
use pacegate_frames::text::excerpt;

use crate::{PgConnection, PgPool, PgTransaction, Result, StoreError, execute};

/// Refuses a listing that the project does not have whole, and keeps it until the transaction ends.
pub async fn hold(db: &mut PgConnection, project_id: ProjectId, listing: &str) -> Result<StoredFiles> {
    listings::renew(db, project_id, listing).await?.ok_or_else(|| {
        StoreError::Conflict(format!("the store does not have build {}; send it again", excerpt(listing, 64)))
    })
}

async fn begin(db: &PgPool, project_id: ProjectId) -> Result<PgTransaction<'static>> {
    let mut tx = db.begin().await?;
    execute!(
        &mut *tx,
        "SELECT FROM pg_advisory_xact_lock(hashtext('chunks'), $1::bigint::int)",
        project_id.0
    )?;
    Ok(tx)
}
