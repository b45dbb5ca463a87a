//! Listings, and the chunks that each has.

use std::collections::BTreeMap;

use pacegate_api::{ProjectId, StoredFiles};

use super::begin;
use crate::{PgConnection, PgPool, Result, Topic, execute, wake};

/// A set of chunks, as the slots of each pack.
#[derive(Default)]
pub struct Slots(BTreeMap<i64, Vec<bool>>);

impl Slots {
    pub fn insert(&mut self, pack_id: i64, slot: i32) {
        let slots = self.0.entry(pack_id).or_default();
        slots.resize(slots.len().max(slot as usize + 1), false);
        slots[slot as usize] = true;
    }

    pub fn packs(&self) -> Vec<i64> {
        self.0.keys().copied().collect()
    }

    pub(super) fn bits(&self) -> Vec<String> {
        self.0
            .values()
            .map(|slots| slots.iter().map(|&is_set| if is_set { '1' } else { '0' }).collect())
            .collect()
    }
}

/// Notes that someone wants it, which keeps it for a while.
pub async fn renew(
    db: &mut PgConnection,
    project_id: ProjectId,
    listing: &str,
) -> Result<Option<StoredFiles>> {
    let row = sqlx::query!(
        "UPDATE listings SET offered_at = now() WHERE project_id = $1 AND hash = $2 RETURNING hash, files, bytes",
        project_id.0,
        listing.replace('\0', "")
    );
    let row = row.fetch_optional(db).await?;
    Ok(row.map(|row| StoredFiles { listing: row.hash, files: row.files as u64, bytes: row.bytes as u64 }))
}

pub async fn id_of(db: &PgPool, project_id: ProjectId, listing: &str) -> Result<Option<i64>> {
    let id = sqlx::query_scalar!(
        "SELECT id FROM listings WHERE project_id = $1 AND hash = $2",
        project_id.0,
        listing
    );
    Ok(id.fetch_optional(db).await?)
}

/// Returns false, and adds nothing, if a chunk has gone since it was looked up.
pub async fn add(db: &PgPool, project_id: ProjectId, files: &StoredFiles, slots: &Slots) -> Result<bool> {
    let mut tx = begin(db, project_id).await?;
    let id = sqlx::query_scalar!(
        "INSERT INTO listings (project_id, hash, files, bytes) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING id",
        project_id.0,
        files.listing,
        files.files as i64,
        files.bytes as i64
    );
    let Some(id) = id.fetch_optional(&mut *tx).await? else { return Ok(true) };
    let packs = slots.packs();
    let added = sqlx::query!(
        "INSERT INTO listing_packs (listing_id, pack_id, slots)
         SELECT $1, id, slots FROM (
             SELECT p.id, p.live, rpad(given.bits, length(p.live), '0')::varbit AS slots
             FROM unnest($2::bigint[], $3::text[]) given (id, bits) JOIN packs p USING (id)
         ) used WHERE slots & live = slots",
        id,
        &packs,
        &slots.bits()
    );
    if added.execute(&mut *tx).await?.rows_affected() != packs.len() as u64 {
        return Ok(false);
    }
    execute!(
        &mut *tx,
        "UPDATE packs SET wanted = NULL, wanted_at = NULL WHERE id = ANY ($1) AND wanted_at IS NOT NULL",
        &packs
    )?;
    tx.commit().await?;
    Ok(true)
}

pub async fn has_all(db: &PgPool, listing_id: i64, slots: &Slots) -> Result<bool> {
    let packs = slots.packs();
    let count = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM unnest($2::bigint[], $3::text[]) given (pack_id, bits)
           JOIN listing_packs l ON (l.listing_id, l.pack_id) = ($1, given.pack_id)
           WHERE rpad(bits, length(slots), '0')::varbit | slots = slots"#,
        listing_id,
        &packs,
        &slots.bits()
    );
    Ok(count.fetch_one(db).await? == packs.len() as i64)
}

pub async fn packs_of(db: &PgPool, listing_id: i64) -> Result<Vec<i64>> {
    Ok(sqlx::query_scalar!("SELECT pack_id FROM listing_packs WHERE listing_id = $1", listing_id)
        .fetch_all(db)
        .await?)
}

/// Their builds stay, without files.
pub(super) async fn remove(db: &mut PgConnection, project_id: ProjectId, ids: &[i64]) -> Result<()> {
    let hashes = sqlx::query_scalar!("DELETE FROM listings WHERE id = ANY ($1) RETURNING hash", ids);
    let hashes = hashes.fetch_all(&mut *db).await?;
    // A statement of its own, so that it sees the build of a transaction that was holding one of them.
    execute!(
        &mut *db,
        "UPDATE builds SET listing = NULL WHERE project_id = $1 AND listing = ANY ($2)",
        project_id.0,
        &hashes
    )?;
    wake(db, Topic::Work).await
}
