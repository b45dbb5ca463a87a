//! Packs, and where each chunk lies in one.

use std::ops::Range;

use pacegate_api::ProjectId;

use super::begin;
use super::listings::{self, Slots};
use crate::{PgConnection, PgPool, Result, execute};

#[derive(Debug, Clone)]
pub struct Pack {
    pub id: i64,
    pub project_id: ProjectId,
    pub object: String,
    pub bytes: i32,
}

pub struct NewChunk {
    pub hash: [u8; 32],
    pub size: u32,
    pub place: Range<usize>,
}

#[derive(Debug, Clone, Copy)]
pub struct Location {
    pub pack_id: i64,
    pub slot: i32,
    pub start: i32,
    pub length: i32,
    pub size: i32,
}

impl Location {
    pub fn place(&self) -> Range<usize> {
        self.start as usize..(self.start + self.length) as usize
    }
}

/// The object is stored already. A chunk that the project has stays where it is.
pub async fn add(db: &PgPool, project_id: ProjectId, object: &str, chunks: &[NewChunk]) -> Result<()> {
    let column = |value: fn(&NewChunk) -> usize| Vec::from_iter(chunks.iter().map(|it| value(it) as i32));
    let (starts, lengths) = (column(|it| it.place.start), column(|it| it.place.len()));
    let mut tx = begin(db, project_id).await?;
    let id = sqlx::query_scalar!(
        "INSERT INTO packs (project_id, object, bytes, live, live_bytes, wanted, wanted_at)
         VALUES ($1, $2, $3, repeat('0', $4)::varbit, 0, repeat('1', $4)::varbit, now()) RETURNING id",
        project_id.0,
        object,
        lengths.iter().sum::<i32>(),
        chunks.len() as i32
    );
    let id = id.fetch_one(&mut *tx).await?;
    execute!(
        &mut *tx,
        "INSERT INTO chunks (project_id, pack_id, slot, start, length, size, hash)
         SELECT $1, $2, n - 1, start, length, size, hash
         FROM unnest($3::int[], $4::int[], $5::int[], $6::bytea[]) WITH ORDINALITY given (start, length, size, hash, n)
         ON CONFLICT DO NOTHING",
        project_id.0,
        id,
        &starts,
        &lengths,
        &column(|it| it.size as usize),
        &Vec::from_iter(chunks.iter().map(|it| it.hash)) as _
    )?;
    recount(&mut tx, &[id]).await?;
    Ok(tx.commit().await?)
}

/// One answer for each hash.
pub async fn locate(
    db: &PgPool,
    project_id: ProjectId,
    hashes: &[[u8; 32]],
) -> Result<Vec<Option<Location>>> {
    // The limit keeps this a look-up for each hash, whatever the planner believes of a table that has just grown.
    let rows = sqlx::query!(
        r#"SELECT n AS "n!", pack_id, slot, start, length, size FROM unnest($2::bytea[]) WITH ORDINALITY given (hash, n),
           LATERAL (SELECT * FROM chunks WHERE project_id = $1 AND hash = given.hash LIMIT 1) c"#,
        project_id.0,
        hashes as _
    );
    let mut found = vec![None; hashes.len()];
    for row in rows.fetch_all(db).await? {
        found[row.n as usize - 1] =
            Some(crate::from_row!(row => Location { pack_id, slot, start, length, size }));
    }
    Ok(found)
}

/// Those of them that still exist.
pub async fn get(db: &PgPool, ids: &[i64]) -> Result<Vec<Pack>> {
    let packs =
        sqlx::query_as!(Pack, "SELECT id, project_id, object, bytes FROM packs WHERE id = ANY ($1)", ids);
    Ok(packs.fetch_all(db).await?)
}

/// Of one project, or of all.
pub async fn list(db: &PgPool, project_id: Option<ProjectId>) -> Result<Vec<Pack>> {
    let packs = sqlx::query_as!(
        Pack,
        "SELECT id, project_id, object, bytes FROM packs WHERE $1::bigint IS NULL OR project_id = $1",
        project_id.map(|id| id.0)
    );
    Ok(packs.fetch_all(db).await?)
}

/// With their hashes, in the object's order. None if the pack has been rewritten since.
pub async fn chunks_of(db: &PgPool, pack: &Pack) -> Result<Vec<(Vec<u8>, Location)>> {
    let rows = sqlx::query!(
        "SELECT hash, pack_id, slot, start, length, size FROM chunks c JOIN packs p ON p.id = c.pack_id
         WHERE p.id = $1 AND p.object = $2 ORDER BY slot",
        pack.id,
        pack.object
    );
    let rows =
        rows.map(|row| (row.hash, crate::from_row!(row => Location { pack_id, slot, start, length, size })));
    Ok(rows.fetch_all(db).await?)
}

/// Keeps these chunks from the sweep while an upload goes on.
pub async fn want(db: &PgPool, project_id: ProjectId, slots: &Slots) -> Result<()> {
    let mut tx = begin(db, project_id).await?;
    execute!(
        &mut *tx,
        "UPDATE packs p SET wanted = coalesce(wanted, live # live) | rpad(bits, length(live), '0')::varbit, wanted_at = now()
         FROM unnest($1::bigint[], $2::text[]) given (id, bits) WHERE p.id = given.id",
        &slots.packs(),
        &slots.bits()
    )?;
    Ok(tx.commit().await?)
}

/// Forgets these slots, or else all, and every listing that has one. It does nothing if the pack has been rewritten,
/// since the old object is then meant to be gone.
pub async fn lose(db: &PgPool, pack: &Pack, slots: Option<&[i32]>) -> Result<()> {
    let mut tx = begin(db, pack.project_id).await?;
    let lost = sqlx::query_scalar!(
        "WITH lost AS (
             DELETE FROM chunks WHERE pack_id = (SELECT id FROM packs WHERE id = $1 AND object = $2)
               AND ($3::int[] IS NULL OR slot = ANY ($3)) RETURNING slot
         )
         SELECT listing_id FROM listing_packs WHERE pack_id = $1 AND EXISTS (SELECT FROM lost WHERE get_bit(slots, slot) = 1)",
        pack.id,
        pack.object,
        slots
    );
    let lost = lost.fetch_all(&mut *tx).await?;
    listings::remove(&mut tx, pack.project_id, &lost).await?;
    recount(&mut tx, &[pack.id]).await?;
    Ok(tx.commit().await?)
}

/// `object` has the frames of `kept`, one after the other. It is given up if the pack has been rewritten meanwhile.
pub async fn replace(db: &PgPool, pack: &Pack, object: &str, kept: &[Location]) -> Result<()> {
    let mut tx = begin(db, pack.project_id).await?;
    let starts =
        Vec::from_iter(kept.iter().scan(0, |end, it| Some(std::mem::replace(end, *end + it.length))));
    execute!(
        &mut *tx,
        "WITH replaced AS (UPDATE packs SET object = $3, bytes = $4 WHERE id = $1 AND object = $2 RETURNING id),
         moved AS (
             UPDATE chunks c SET start = given.start FROM unnest($5::int[], $6::int[]) given (slot, start)
             WHERE c.pack_id = (SELECT id FROM replaced) AND c.slot = given.slot
         )
         INSERT INTO dead_objects SELECT CASE WHEN EXISTS (SELECT FROM replaced) THEN $2 ELSE $3 END",
        pack.id,
        pack.object,
        object,
        kept.iter().map(|it| it.length).sum::<i32>(),
        &Vec::from_iter(kept.iter().map(|it| it.slot)),
        &starts
    )?;
    Ok(tx.commit().await?)
}

/// After their chunks have changed. A pack that has none left goes.
pub(super) async fn recount(db: &mut PgConnection, ids: &[i64]) -> Result<()> {
    execute!(
        &mut *db,
        "WITH gone AS (
             DELETE FROM packs p WHERE id = ANY ($1) AND NOT EXISTS (SELECT FROM chunks WHERE pack_id = p.id) RETURNING object
         )
         INSERT INTO dead_objects SELECT object FROM gone",
        ids
    )?;
    execute!(
        db,
        "UPDATE packs p SET (live, live_bytes) = (
             SELECT bit_or(set_bit(p.live # p.live, slot, 1)), sum(length) FROM chunks WHERE pack_id = p.id
         ) WHERE id = ANY ($1)",
        ids
    )
}
