//! A run's file of stacks, and what the project's symbol files make of it.

use futures_util::TryStreamExt;
use pacegate_api::RunId;

use super::blobs;
use crate::{PgPool, Result, execute};

/// Equal values stand for equal stacks.
#[derive(Debug, Clone, PartialEq)]
pub struct StoredStacks {
    /// Of the file as the host sent it.
    pub sha256: String,
    /// The ids of those that have a build id which it wants, in order.
    pub symbol_files: Vec<i64>,
}

/// Nothing if the file at this path among the job's is gone.
pub async fn of_run(db: &PgPool, run_id: RunId, path: &str) -> Result<Option<StoredStacks>> {
    let stacks = sqlx::query_as!(
        StoredStacks,
        r#"SELECT a.sha256, ARRAY(
               SELECT f.id FROM stack_files s JOIN symbol_files f ON f.build_id = ANY (s.wanted_build_ids)
               WHERE s.sha256 = a.sha256 AND f.project_id = r.project_id ORDER BY f.id
           ) AS "symbol_files!"
           FROM runs r JOIN artifacts a ON a.lease_id = r.lease_id WHERE r.id = $1 AND a.path = $2"#,
        run_id.0,
        path
    );
    Ok(stacks.fetch_optional(db).await?)
}

pub async fn note_wanted(db: &PgPool, sha256: &str, build_ids: &[String]) -> Result<()> {
    execute!(
        db,
        "INSERT INTO stack_files (sha256, wanted_build_ids) SELECT sha256, $2 FROM blobs WHERE sha256 = $1 ON CONFLICT DO NOTHING",
        sha256,
        build_ids
    )
}

/// The named file if there is one, and else the host's. Nothing if that is longer than `most_bytes`.
pub async fn content(db: &PgPool, stacks: &StoredStacks, most_bytes: usize) -> Result<Option<Vec<u8>>> {
    let named = sqlx::query_scalar!(
        "SELECT content FROM named_stacks WHERE sha256 = $1 AND symbol_files = $2",
        stacks.sha256,
        &stacks.symbol_files
    );
    if let Some(named) = named.fetch_optional(db).await? {
        return Ok(Some(named));
    }
    let (mut content, mut chunks) =
        (Vec::new(), std::pin::pin!(blobs::read(db.clone(), stacks.sha256.clone())));
    while let Some(chunk) = chunks.try_next().await? {
        content.extend(chunk);
        if content.len() > most_bytes {
            return Ok(None);
        }
    }
    Ok(Some(content))
}

/// The hashes of the symbol files that have yet to name them: all, or none.
pub async fn unread_symbols(db: &PgPool, stacks: &StoredStacks) -> Result<Vec<String>> {
    let unread = sqlx::query_scalar!(
        "SELECT sha256 FROM symbol_files WHERE id = ANY ($2)
           AND NOT EXISTS (SELECT FROM named_stacks n WHERE n.sha256 = $1 AND n.symbol_files = $2) ORDER BY id",
        stacks.sha256,
        &stacks.symbol_files
    );
    Ok(unread.fetch_all(db).await?)
}

pub async fn save_named(db: &PgPool, stacks: &StoredStacks, content: &[u8]) -> Result<()> {
    execute!(
        db,
        "INSERT INTO named_stacks (sha256, project_id, symbol_files, content)
         SELECT b.sha256, f.project_id, $2, $3 FROM blobs b, symbol_files f WHERE b.sha256 = $1 AND f.id = ($2::bigint[])[1]
         ON CONFLICT (sha256, project_id) DO UPDATE SET symbol_files = $2, content = $3",
        stacks.sha256,
        &stacks.symbol_files,
        content
    )
}
