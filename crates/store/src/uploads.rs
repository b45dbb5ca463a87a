//! Runs that have no job and no host.

use pacegate_analysis::Digest;
use pacegate_api::{Commit, Upload, UploadFilter, UploadRecord, UploadedRun};
use pacegate_frames::envelope::Envelope;
use pacegate_frames::gate::Verdict;
use sqlx::types::Json;
use tokio::io::AsyncRead;

use crate::{PgPool, Result, blobs, commits, digests, jsonb, runs, unwrapped};

pub const PAGE_LENGTH: usize = 50;

pub struct JudgedFile {
    pub project_id: Option<i64>,
    pub commit: Option<Commit>,
    pub record: UploadRecord,
    pub sha256: String,
    /// A file can hold several.
    pub runs: Vec<(Verdict, Envelope, Digest)>,
}

/// Returns the runs' ids.
pub async fn add(db: &PgPool, file: &JudgedFile, content: impl AsyncRead + Unpin) -> Result<Vec<i64>> {
    let mut tx = db.begin().await?;
    blobs::write(&mut tx, &file.sha256, content).await?;
    if let Some(project_id) = file.project_id {
        commits::save(&mut tx, project_id, file.commit.as_slice()).await?;
    }
    let mut ids = Vec::new();
    for ((verdict, envelope, digest), repeat) in file.runs.iter().zip(1..) {
        let id = sqlx::query_scalar!(
            r#"WITH run AS (
                   INSERT INTO runs (project_id, sha, purpose, scenario, preset, repeat, superseded, record, envelope, started_at)
                   VALUES ($1, $2, 'upload', '', $3, $4, false, $5, $6, now()) RETURNING id
               )
               INSERT INTO artifacts (run_id, path, sha256) SELECT id, $7, $8 FROM run RETURNING run_id AS "id!""#,
            file.project_id,
            file.commit.as_ref().map(|commit| commit.sha.as_str()),
            verdict.budget.name,
            repeat,
            jsonb(&file.record),
            jsonb(envelope),
            file.record.name,
            file.sha256,
        );
        let id = id.fetch_one(&mut *tx).await?;
        runs::add_verdict(&mut tx, id, verdict).await?;
        digests::save(&mut tx, id, digest).await?;
        ids.push(id);
    }
    tx.commit().await?;
    Ok(ids)
}

/// Newest first. `only` limits it to those projects.
pub async fn list(db: &PgPool, filter: &UploadFilter, only: Option<&[String]>) -> Result<Vec<Upload>> {
    let uploads = sqlx::query_scalar!(
        r#"SELECT upload AS "upload!: Json<Upload>" FROM uploads
           WHERE id < $1 AND ($2::text IS NULL OR project = $2) AND ($3::text[] IS NULL OR project = ANY($3))
           ORDER BY id DESC LIMIT $4"#,
        filter.before.unwrap_or(i64::MAX),
        filter.project,
        only,
        PAGE_LENGTH as i64,
    );
    Ok(unwrapped(uploads.fetch_all(db).await?))
}

pub async fn get(db: &PgPool, id: i64) -> Result<Option<UploadedRun>> {
    let run = sqlx::query_scalar!(
        r#"SELECT upload || jsonb_build_object('artifact_id', a.id, 'verdict', verdict, 'envelope', envelope) AS "run!: Json<UploadedRun>"
           FROM uploads u LEFT JOIN artifacts a ON a.run_id = u.id AND a.job_id IS NULL WHERE u.id = $1"#,
        id
    );
    Ok(run.fetch_optional(db).await?.map(|run| run.0))
}

/// The hash of an uploaded run's file, and which of the file's runs it is, from 0.
pub async fn capture(db: &PgPool, id: i64) -> Result<Option<(String, usize)>> {
    let row = sqlx::query!(
        "SELECT a.sha256, r.repeat FROM runs r JOIN artifacts a ON a.run_id = r.id AND a.job_id IS NULL WHERE r.id = $1",
        id
    );
    Ok(row.fetch_optional(db).await?.map(|row| (row.sha256, row.repeat as usize - 1)))
}
