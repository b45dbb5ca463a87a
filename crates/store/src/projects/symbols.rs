//! A project's symbol files, one for each build id.

use pacegate_api::{ProjectId, SymbolFile};
use tokio::io::AsyncRead;

use crate::operations::retention;
use crate::runs::blobs;
use crate::{PgConnection, PgPool, Result, StoreError, Topic, execute, from_row, wake};

const MAX_FILES: i64 = 10_000;
const MAX_GIB: i64 = 200;

pub struct NewSymbols<'a> {
    pub build_id: &'a str,
    pub name: &'a str,
    pub has_lines: bool,
    pub sha256: &'a str,
    pub uploaded_by: &'a str,
}

/// It takes the place of the file that has its build id, unless that alone has lines. Returns the one that stays.
pub async fn add(
    db: &PgPool,
    project_id: ProjectId,
    new: &NewSymbols<'_>,
    content: impl AsyncRead + Unpin,
) -> Result<SymbolFile> {
    let mut tx = db.begin().await?;
    blobs::write(&mut tx, new.sha256, content).await?;
    execute!(&mut *tx, "SELECT FROM projects WHERE id = $1 FOR NO KEY UPDATE", project_id.0)?;
    let replaced = sqlx::query_scalar!(
        "DELETE FROM symbol_files WHERE project_id = $1 AND build_id = $2 AND sha256 <> $3 AND has_lines <= $4 RETURNING sha256",
        project_id.0,
        new.build_id,
        new.sha256,
        new.has_lines
    );
    let mut spare = replaced.fetch_all(&mut *tx).await?;
    let added = sqlx::query!(
        "INSERT INTO symbol_files (project_id, build_id, name, has_lines, sha256, uploaded_by)
         VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
        project_id.0,
        new.build_id,
        new.name,
        new.has_lines,
        new.sha256,
        new.uploaded_by
    );
    if added.execute(&mut *tx).await?.rows_affected() == 1 {
        check_room(&mut tx, project_id).await?;
        forget_what_was_named(&mut tx, project_id, new.build_id).await?;
    } else {
        spare.push(new.sha256.to_owned());
    }
    retention::remove_unused(&mut tx, &spare).await?;
    let kept = select(&mut tx, project_id, Some(new.build_id)).await?.pop();
    tx.commit().await?;
    kept.ok_or_else(|| StoreError::Conflict("the file was deleted meanwhile".to_owned()))
}

async fn check_room(db: &mut PgConnection, project_id: ProjectId) -> Result<()> {
    let has_room = sqlx::query_scalar!(
        r#"SELECT count(*) <= $2 AND sum(size)::bigint <= $3 AS "has_room!"
           FROM symbol_files JOIN blobs USING (sha256) WHERE project_id = $1"#,
        project_id.0,
        MAX_FILES,
        MAX_GIB << 30
    );
    if has_room.fetch_one(db).await? {
        return Ok(());
    }
    Err(StoreError::Conflict(format!(
        "a project can have {MAX_FILES} symbol files, of {MAX_GIB} GiB in all; `pacegate symbols delete` makes room"
    )))
}

/// Newest first.
pub async fn list(db: &PgPool, project_id: ProjectId) -> Result<Vec<SymbolFile>> {
    select(&mut *db.acquire().await?, project_id, None).await
}

async fn select(
    db: &mut PgConnection,
    project_id: ProjectId,
    build_id: Option<&str>,
) -> Result<Vec<SymbolFile>> {
    let files = sqlx::query!(
        "SELECT build_id, name, size, has_lines, uploaded_by, uploaded_at FROM symbol_files JOIN blobs USING (sha256)
         WHERE project_id = $1 AND ($2::text IS NULL OR build_id = $2) ORDER BY id DESC",
        project_id.0,
        build_id
    );
    let files = files.map(
        |row| from_row!(row => SymbolFile { build_id, name, size, has_lines, uploaded_by, uploaded_at }),
    );
    Ok(files.fetch_all(db).await?)
}

pub async fn remove(db: &PgPool, project_id: ProjectId, build_id: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    let removed = sqlx::query_scalar!(
        "DELETE FROM symbol_files WHERE project_id = $1 AND build_id = $2 RETURNING sha256",
        project_id.0,
        build_id
    );
    let missing = || StoreError::NotFound(format!("the project has no symbols for build id {build_id}"));
    let removed = removed.fetch_optional(&mut *tx).await?.ok_or_else(missing)?;
    retention::remove_unused(&mut tx, &[removed]).await?;
    forget_what_was_named(&mut tx, project_id, build_id).await?;
    Ok(tx.commit().await?)
}

/// Findings know which files they were made with, but diffs do not. Those that cannot be made again stay.
async fn forget_what_was_named(db: &mut PgConnection, project_id: ProjectId, build_id: &str) -> Result<()> {
    let is_wanted = sqlx::query_scalar!(
        r#"WITH wanting AS (
               SELECT a.sha256, j.id, j.pruned_at FROM stack_files s JOIN artifacts a USING (sha256) JOIN jobs j ON j.id = a.job_id
               WHERE j.project_id = $1 AND $2 = ANY (s.wanted_build_ids)
           ), unnamed AS (DELETE FROM named_stacks WHERE project_id = $1 AND sha256 IN (SELECT sha256 FROM wanting)),
           uncompared AS (DELETE FROM comparisons WHERE job_id IN (SELECT id FROM wanting WHERE pruned_at IS NULL))
           SELECT EXISTS (SELECT FROM wanting) AS "is_wanted!""#,
        project_id.0,
        build_id
    );
    if is_wanted.fetch_one(&mut *db).await? { wake(db, Topic::Deletions).await } else { Ok(()) }
}
