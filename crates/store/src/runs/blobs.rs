//! File contents: compressed, in chunks, addressed by SHA-256, streamed in and out.

use std::io;

use futures_util::{Stream, TryStreamExt, stream};
use pacegate_plan::run::MAX_ARTIFACT_BYTES;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncSeekExt, AsyncWriteExt};

use crate::{PgConnection, PgPool, Result, StoreError, execute};

const CHUNK_BYTES: u64 = 1 << 20;
/// A sender that vanished would keep everyone else from storing the same content.
const CHUNK_PATIENCE: std::time::Duration = std::time::Duration::from_secs(60);
const COMPRESSION_LEVEL: i32 = 3;
/// For a file of one chunk, as most captures are. It saves a sixth, and takes four times as long.
const SMALL_FILE_LEVEL: i32 = 9;

/// Call inside a transaction: content that turns out not to have this hash must be rolled back.
/// Known content is still read and checked, so that nobody can claim a file by its hash alone.
pub(crate) async fn write(
    db: &mut PgConnection,
    sha256: &str,
    mut content: impl AsyncRead + Unpin,
) -> Result<()> {
    let inserted =
        sqlx::query!("INSERT INTO blobs (sha256, size) VALUES ($1, 0) ON CONFLICT DO NOTHING", sha256);
    let is_new = inserted.execute(&mut *db).await?.rows_affected() == 1;
    if !is_new {
        // So that retention leaves it. If it has just gone, the sender's next try stores it.
        let held = sqlx::query!("SELECT FROM blobs WHERE sha256 = $1 FOR KEY SHARE", sha256);
        held.fetch_one(&mut *db).await?;
    }
    let mut hasher = Sha256::new();
    let mut size = 0;
    let mut chunk = Vec::new();
    for number in 0.. {
        chunk.clear();
        let read =
            tokio::time::timeout(CHUNK_PATIENCE, (&mut content).take(CHUNK_BYTES).read_to_end(&mut chunk))
                .await;
        if read.map_err(io::Error::from)?? == 0 {
            break;
        }
        size += chunk.len() as u64;
        if size > MAX_ARTIFACT_BYTES {
            return Err(StoreError::Invalid(format!(
                "an artifact can be at most {} GiB",
                MAX_ARTIFACT_BYTES >> 30
            )));
        }
        hasher.update(&chunk);
        if is_new {
            let level = if size < CHUNK_BYTES { SMALL_FILE_LEVEL } else { COMPRESSION_LEVEL };
            let data = zstd::bulk::compress(&chunk, level)?;
            execute!(
                &mut *db,
                "INSERT INTO blob_chunks (sha256, number, data) VALUES ($1, $2, $3)",
                sha256,
                number,
                data
            )?;
        }
    }
    if hex::encode(hasher.finalize()) != sha256 {
        return Err(StoreError::Invalid("the content does not have the stated SHA-256".to_owned()));
    }
    if is_new {
        execute!(db, "UPDATE blobs SET size = $2 WHERE sha256 = $1", sha256, size as i64)?;
    }
    Ok(())
}

/// One query for each chunk, so that a slow reader holds no connection.
pub fn read(db: PgPool, sha256: String) -> impl Stream<Item = Result<Vec<u8>>> + Send {
    stream::try_unfold((db, sha256, 0), |(db, sha256, number)| async move {
        let chunk = sqlx::query_scalar!(
            "SELECT data FROM blob_chunks WHERE sha256 = $1 AND number = $2",
            sha256,
            number
        );
        let Some(data) = chunk.fetch_optional(&db).await? else { return Ok(None) };
        Ok(Some((zstd::bulk::decompress(&data, CHUNK_BYTES as usize)?, (db, sha256, number + 1))))
    })
}

/// For a reader of captures, which would take trouble with the database for a cut file.
pub async fn copy_to_file(db: &PgPool, sha256: String) -> Result<std::fs::File> {
    let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
    let mut chunks = std::pin::pin!(read(db.clone(), sha256));
    while let Some(chunk) = chunks.try_next().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    file.rewind().await?;
    Ok(file.into_std().await)
}

/// How many other servers have begun to read this in the last day, and never said that they were done.
pub async fn crashes(db: &PgPool, subject: &str, server: i64) -> Result<i64> {
    let count = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM readings
           WHERE subject = $1 AND server <> $2 AND began_at > now() - interval '1 day'"#,
        subject,
        server
    );
    Ok(count.fetch_one(db).await?)
}

pub async fn begin_reading(db: &PgPool, subject: &str, server: i64) -> Result<()> {
    execute!(
        db,
        "INSERT INTO readings (subject, server) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        subject,
        server
    )
}

pub async fn end_reading(db: &PgPool, subject: &str, server: i64) -> Result<()> {
    execute!(
        db,
        "DELETE FROM readings WHERE subject = $1 AND server = $2 OR began_at < now() - interval '1 day'",
        subject,
        server
    )
}
