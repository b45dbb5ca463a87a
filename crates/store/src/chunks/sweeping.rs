//! What the store for builds takes, and what can go.

use std::time::Duration;

use pacegate_api::{ProjectBuilds, ProjectId};

use super::packs::{self, Pack};
use super::{begin, listings};
use crate::{PgConnection, PgPool, Result, execute, from_row};

/// The time that a sender has to register the listing that it has sent.
const FRESH_SECONDS: f64 = 3600.0;
/// A regression's range is followed through this many commits.
const MAX_RANGE: i32 = 100_000;

pub struct Size {
    pub bytes: u64,
    /// What would be left if every pack were rewritten.
    pub live_bytes: u64,
}

pub struct Unneeded {
    pub id: i64,
    pub project_id: ProjectId,
    pub idle_seconds: f64,
}

pub async fn size(db: &PgPool) -> Result<Size> {
    let row = sqlx::query!(
        r#"SELECT coalesce(sum(bytes), 0) AS "bytes!", coalesce(sum(live_bytes), 0) AS "live_bytes!" FROM packs"#
    );
    Ok(row.map(|row| from_row!(row => Size { bytes, live_bytes })).fetch_one(db).await?)
}

/// Largest first.
pub async fn by_project(db: &PgPool) -> Result<Vec<ProjectBuilds>> {
    let rows = sqlx::query!(
        r#"SELECT name AS project, coalesce(l.builds, 0) AS "builds!", coalesce(bytes, 0) AS "bytes!", stored_bytes AS "stored_bytes!"
           FROM (SELECT project_id, sum(bytes) AS stored_bytes FROM packs GROUP BY 1) stored
           LEFT JOIN (SELECT project_id, count(*) AS builds, sum(bytes)::bigint AS bytes FROM listings GROUP BY 1) l USING (project_id)
           JOIN projects p ON p.id = project_id ORDER BY stored_bytes DESC, name"#
    );
    Ok(rows
        .map(|row| from_row!(row => ProjectBuilds { project, builds, bytes, stored_bytes }))
        .fetch_all(db)
        .await?)
}

/// The listings that no open job, regression or bisection needs, longest idle first. `only` asks about one.
pub async fn unneeded(db: &mut PgConnection, only: Option<i64>) -> Result<Vec<Unneeded>> {
    let rows = sqlx::query_as!(
        Unneeded,
        r#"WITH RECURSIVE open AS (SELECT id, project_id FROM regressions WHERE state IN ('new', 'acknowledged')),
           suspects (project_id, sha, good, steps) AS (
               SELECT g.project_id, m.surely_bad_sha, m.surely_good_sha, 0 FROM open g JOIN moved_series m ON m.regression_id = g.id
               UNION SELECT project_id, c.parents[1], good, steps + 1 FROM suspects JOIN commits c USING (project_id, sha)
                   WHERE sha <> good AND steps < $3
           ), commits_needed AS (
               SELECT project_id, unnest(ARRAY[sha, good]) AS sha FROM suspects
               UNION SELECT project_id, unnest(commits) FROM bisections WHERE outcome IS NULL OR regression_id IN (SELECT id FROM open)
           ), needed AS MATERIALIZED (
               SELECT project_id, listing FROM commits_needed JOIN builds USING (project_id, sha)
               UNION SELECT b.project_id, listing FROM jobs j JOIN job_builds w ON w.job_id = j.id
                   JOIN builds b ON b.id = w.build_id WHERE j.state <> 'finished'
               UNION SELECT b.project_id, listing FROM jobs j JOIN job_builds w ON w.job_id = j.id
                   JOIN builds b USING (project_id, recipe) WHERE j.state <> 'finished'
           )
           SELECT id, project_id, extract(epoch FROM now() - greatest(offered_at, (
               SELECT max(used_at) FROM builds WHERE (project_id, listing) = (l.project_id, l.hash)
           )))::float8 AS "idle_seconds!"
           FROM listings l WHERE ($1::bigint IS NULL OR id = $1) AND offered_at < now() - make_interval(secs => $2)
             AND NOT EXISTS (SELECT FROM needed WHERE (project_id, listing) = (l.project_id, l.hash))
           ORDER BY 3 DESC, id"#,
        only,
        FRESH_SECONDS,
        MAX_RANGE
    );
    Ok(rows.fetch_all(db).await?)
}

/// Returns false if it has come to be needed.
pub async fn remove(db: &PgPool, listing: &Unneeded) -> Result<bool> {
    let mut tx = begin(db, listing.project_id).await?;
    // Whoever takes one of its builds updates one of these rows, so the check after this sees their job.
    let hash = sqlx::query_scalar!("SELECT hash FROM listings WHERE id = $1 FOR UPDATE", listing.id);
    let hash = hash.fetch_optional(&mut *tx).await?;
    execute!(
        &mut *tx,
        "SELECT FROM builds WHERE project_id = $1 AND listing = $2 FOR NO KEY UPDATE",
        listing.project_id.0,
        hash
    )?;
    if unneeded(&mut tx, Some(listing.id)).await?.is_empty() {
        return Ok(false);
    }
    listings::remove(&mut tx, listing.project_id, &[listing.id]).await?;
    tx.commit().await?;
    Ok(true)
}

/// Drops the chunks of these packs that no listing has, unless an upload has wanted them within `patience`.
pub async fn drop_unlisted(
    db: &PgPool,
    project_id: ProjectId,
    pack_ids: &[i64],
    patience: Duration,
) -> Result<()> {
    let mut tx = begin(db, project_id).await?;
    let changed = sqlx::query_scalar!(
        "WITH listed AS MATERIALIZED (
             SELECT id, live, coalesce((SELECT bit_or(slots) FROM listing_packs WHERE pack_id = p.id), live # live)
                 | CASE WHEN wanted_at > now() - make_interval(secs => $2) THEN wanted ELSE live # live END AS slots
             FROM packs p WHERE id = ANY ($1)
         ), dropped AS (
             DELETE FROM chunks c USING listed l WHERE l.slots & l.live <> l.live AND c.pack_id = l.id AND get_bit(l.slots, c.slot) = 0
             RETURNING c.pack_id
         )
         SELECT DISTINCT pack_id FROM dropped",
        pack_ids,
        patience.as_secs_f64()
    );
    let changed = changed.fetch_all(&mut *tx).await?;
    packs::recount(&mut tx, &changed).await?;
    Ok(tx.commit().await?)
}

/// The packs that have dead space, with how much, and those with the largest share of it first.
pub async fn wasteful(db: &PgPool) -> Result<Vec<(Pack, u64)>> {
    let rows = sqlx::query!(
        "SELECT id, project_id, object, bytes, live_bytes FROM packs WHERE live_bytes < bytes ORDER BY live_bytes::float8 / bytes"
    );
    let rows = rows.map(|row| {
        let dead_bytes = (row.bytes - row.live_bytes) as u64;
        (from_row!(row => Pack { id, project_id, object, bytes }), dead_bytes)
    });
    Ok(rows.fetch_all(db).await?)
}

pub async fn some_dead_objects(db: &PgPool) -> Result<Vec<String>> {
    Ok(sqlx::query_scalar!("SELECT object FROM dead_objects LIMIT 100").fetch_all(db).await?)
}

pub async fn note_deleted(db: &PgPool, objects: &[String]) -> Result<()> {
    execute!(db, "DELETE FROM dead_objects WHERE object = ANY ($1)", objects)
}
