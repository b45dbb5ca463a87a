//! Runs that have no job and no host.

use pacegate_analysis::CachedFindings;
use pacegate_api::{Commit, ProjectId, RunId, Upload, UploadFilter, UploadRecord, UploadedRun};
use pacegate_frames::envelope::Envelope;
use pacegate_frames::gate::{Summary, Verdict};
use pacegate_plan::git::Sha;
use sqlx::types::Json;
use tokio::io::AsyncRead;

use super::{blobs, cached_findings};
use crate::projects::commits;
use crate::{PgPool, Result, from_row, jsonb, runs};

pub const PAGE_LENGTH: usize = 50;

pub struct JudgedFile {
    pub project_id: Option<ProjectId>,
    pub commit: Option<Commit>,
    pub record: UploadRecord,
    pub sha256: String,
    /// A file can hold several.
    pub runs: Vec<(Verdict, Envelope, CachedFindings)>,
}

/// Returns the runs' ids.
pub async fn add(db: &PgPool, file: &JudgedFile, content: impl AsyncRead + Unpin) -> Result<Vec<RunId>> {
    let mut tx = db.begin().await?;
    blobs::write(&mut tx, &file.sha256, content).await?;
    if let Some(project_id) = file.project_id {
        commits::save(&mut tx, project_id, file.commit.as_slice()).await?;
    }
    let mut ids = Vec::new();
    for ((verdict, envelope, findings), repeat) in file.runs.iter().zip(1..) {
        let id = sqlx::query_scalar!(
            r#"WITH run AS (
                   INSERT INTO runs (project_id, sha, purpose, scenario, preset, repeat, superseded, record, envelope, started_at)
                   VALUES ($1, $2, 'upload', '', $3, $4, false, $5, $6, now()) RETURNING id
               )
               INSERT INTO artifacts (run_id, path, sha256) SELECT id, $7, $8 FROM run RETURNING run_id AS "id!""#,
            file.project_id as _,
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
        cached_findings::save(&mut tx, id, findings, &[]).await?;
        ids.push(id);
    }
    tx.commit().await?;
    Ok(ids)
}

/// Newest first. `only` limits it to those projects.
pub async fn list(db: &PgPool, filter: &UploadFilter, only: Option<&[String]>) -> Result<Vec<Upload>> {
    newest(db, filter, only, PAGE_LENGTH).await
}

async fn newest(
    db: &PgPool,
    filter: &UploadFilter,
    only: Option<&[String]>,
    count: usize,
) -> Result<Vec<Upload>> {
    let uploads = sqlx::query!(
        r#"SELECT r.id, record AS "record: Json<UploadRecord>", started_at AS uploaded_at, p.name AS "project?", sha AS "sha: Sha",
                  (SELECT subject FROM commits WHERE (project_id, sha) = (r.project_id, r.sha)),
                  outcome, headline, verdict -> 'summary' AS "summary!: Json<Summary>"
           FROM runs r JOIN verdicts ON run_id = r.id LEFT JOIN projects p ON p.id = r.project_id
           WHERE purpose = 'upload' AND r.id < $1 AND ($2::text IS NULL OR p.name = $2) AND ($3::text[] IS NULL OR p.name = ANY ($3))
           ORDER BY r.id DESC LIMIT $4"#,
        filter.before.map_or(i64::MAX, i64::from),
        filter.project,
        only,
        count as i64,
    );
    let uploads = uploads.map(|row| {
        from_row!(row => Upload {
            id, record, uploaded_at, project, sha, subject, outcome, headline, summary;
            host_qualified: false,
        })
    });
    Ok(uploads.fetch_all(db).await?)
}

pub async fn get(db: &PgPool, id: RunId) -> Result<Option<UploadedRun>> {
    let run = sqlx::query!(
        r#"SELECT a.id AS "artifact_id?", verdict, envelope AS "envelope!"
           FROM runs r JOIN verdicts v ON v.run_id = r.id LEFT JOIN artifacts a ON a.run_id = r.id WHERE r.id = $1 AND purpose = 'upload'"#,
        id.0
    );
    let Some(run) = run.fetch_optional(db).await? else { return Ok(None) };
    let upload =
        newest(db, &UploadFilter { project: None, before: Some(id.successor()) }, None, 1).await?.pop();
    let upload = upload.filter(|upload| upload.id == id);
    Ok(upload.map(|upload| from_row!(run => UploadedRun { artifact_id, verdict, envelope; upload })))
}

/// The hash of an uploaded run's file, and which of the file's runs it is, from 0.
pub async fn capture(db: &PgPool, id: RunId) -> Result<Option<(String, usize)>> {
    let row = sqlx::query!(
        "SELECT a.sha256, r.repeat FROM runs r JOIN artifacts a ON a.run_id = r.id AND a.job_id IS NULL WHERE r.id = $1",
        id.0
    );
    Ok(row.fetch_optional(db).await?.map(|row| (row.sha256, row.repeat as usize - 1)))
}
