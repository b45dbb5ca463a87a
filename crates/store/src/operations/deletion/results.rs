//! Deleting jobs, runs and files.

use pacegate_api::{ArtifactId, Deletion, JobId, JobState, RunId, SeriesId};

use super::statements::execute_all;
use crate::operations::retention;
use crate::{PgConnection, PgPool, Result, StoreError, execute};

pub(super) async fn survey_job(db: &PgPool, id: JobId) -> Result<Deletion> {
    let job = sqlx::query!(
        r#"SELECT p.name, state, (SELECT count(*) FROM runs WHERE job_id = $1) AS "runs!",
                  (SELECT count(*) FROM artifacts WHERE job_id = $1) AS "files!"
           FROM jobs j JOIN projects p ON p.id = j.project_id WHERE j.id = $1"#,
        id.0
    );
    let job = job.fetch_optional(db).await?.ok_or_else(|| StoreError::missing("job", id))?;
    check_has_ended(Some(id), Some(job.state))?;
    Ok(Deletion { subject: format!("job {id} of `{}`", job.name), jobs: 0, runs: job.runs, files: job.files })
}

pub(super) async fn survey_run(db: &PgPool, id: RunId, is_upload: bool) -> Result<Deletion> {
    let kind = if is_upload { "upload" } else { "run" };
    let run = sqlx::query!(
        r#"SELECT job_id, (SELECT state FROM jobs WHERE id = job_id) AS "state: JobState",
                  (SELECT count(*) FROM artifacts WHERE run_id = $1) AS "files!"
           FROM runs WHERE id = $1 AND (purpose = 'upload') = $2"#,
        id.0,
        is_upload
    );
    let run = run.fetch_optional(db).await?.ok_or_else(|| StoreError::missing(kind, id))?;
    check_has_ended(run.job_id, run.state)?;
    Ok(Deletion { subject: format!("{kind} {id}{}", of_job(run.job_id)), jobs: 0, runs: 0, files: run.files })
}

/// It leaves out the file's name, which the audit log would keep.
pub(super) async fn survey_file(db: &PgPool, id: ArtifactId) -> Result<Deletion> {
    let file = sqlx::query!(
        r#"SELECT job_id, (SELECT state FROM jobs WHERE id = job_id) AS "state: JobState" FROM artifacts WHERE id = $1"#,
        id.0
    );
    let file = file.fetch_optional(db).await?.ok_or_else(|| StoreError::missing("file", id))?;
    check_has_ended(file.job_id, file.state)?;
    Ok(Deletion { subject: format!("file {id}{}", of_job(file.job_id)), jobs: 0, runs: 0, files: 0 })
}

fn of_job(job_id: Option<JobId>) -> String {
    job_id.map_or(String::new(), |id| format!(" of job {id}"))
}

/// Or its host would send it all again, and its check run would never conclude.
fn check_has_ended(job_id: Option<JobId>, state: Option<JobState>) -> Result<()> {
    match job_id.zip(state).filter(|&(_, state)| state != JobState::Finished) {
        Some((id, state)) => {
            Err(StoreError::Conflict(format!("job {id} is {state}; `pacegate job cancel {id}` ends it")))
        }
        None => Ok(()),
    }
}

pub(super) async fn delete_job(db: &mut PgConnection, id: JobId) -> Result<()> {
    let runs = sqlx::query_scalar!("SELECT id FROM runs WHERE job_id = $1", id.0).fetch_all(&mut *db).await?;
    let series = unquote_and_list_series(db, &runs).await?;
    delete_jobs(db, &[id]).await?;
    review_series(db, &series).await
}

/// Its job keeps its outcome, so that deleting a failed run passes nothing.
pub(super) async fn delete_run(db: &mut PgConnection, id: RunId) -> Result<()> {
    let series = unquote_and_list_series(db, &[id]).await?;
    let statements = [
        "DELETE FROM comparisons WHERE job_id IN (SELECT job_id FROM runs WHERE id = ANY ($1))",
        "INSERT INTO events (job_id, message) SELECT job_id, format('Run %s was deleted', id) FROM runs WHERE id = ANY ($1) AND job_id IS NOT NULL",
    ];
    execute_all(db, &[id], &statements).await?;
    delete_runs(db, &[id]).await?;
    review_series(db, &series).await
}

/// With the copies that the database has of it: the end of the job's log, or what was drawn from a capture or stacks.
pub(super) async fn delete_file(db: &mut PgConnection, id: ArtifactId) -> Result<()> {
    let contents = sqlx::query_scalar!(
        "WITH file AS (DELETE FROM artifacts WHERE id = $1 RETURNING *),
         capture AS (SELECT f.* FROM file f JOIN runs r ON r.id = f.run_id
             WHERE f.job_id IS NULL OR f.path = r.record ->> 'capture' OR f.sha256 IN (SELECT sha256 FROM stack_files)),
         undrawn AS (DELETE FROM digests WHERE run_id IN (SELECT run_id FROM capture)),
         uncompared AS (DELETE FROM comparisons WHERE job_id IN (SELECT job_id FROM capture)),
         unlogged AS (UPDATE leases SET log_tail = '' WHERE id IN (SELECT lease_id FROM file WHERE path = 'job.log')),
         told AS (INSERT INTO events (job_id, message) SELECT job_id, 'A file was deleted' FROM file WHERE job_id IS NOT NULL)
         SELECT sha256 FROM file",
        id.0
    );
    let contents = contents.fetch_all(&mut *db).await?;
    retention::remove_unused(db, &contents).await
}

/// It leaves their series to the caller.
pub(super) async fn delete_jobs(db: &mut PgConnection, ids: &[JobId]) -> Result<()> {
    execute!(&mut *db, "SELECT FROM jobs WHERE id = ANY ($1) ORDER BY id FOR UPDATE", ids as _)?;
    let runs = sqlx::query_scalar!("SELECT id FROM runs WHERE job_id = ANY ($1)", ids as _)
        .fetch_all(&mut *db)
        .await?;
    delete_runs(db, &runs).await?;
    let contents =
        sqlx::query_scalar!("DELETE FROM artifacts WHERE job_id = ANY ($1) RETURNING sha256", ids as _);
    let contents = contents.fetch_all(&mut *db).await?;
    retention::remove_unused(db, &contents).await?;
    let statements = [
        "DELETE FROM comparisons WHERE job_id = ANY ($1)",
        "DELETE FROM events WHERE job_id = ANY ($1)",
        "DELETE FROM leases WHERE job_id = ANY ($1)",
        "WITH links AS (DELETE FROM request_jobs WHERE job_id = ANY ($1) RETURNING request_id)
         DELETE FROM requests q WHERE id IN (SELECT request_id FROM links)
           AND NOT EXISTS (SELECT FROM request_jobs WHERE request_id = q.id AND job_id <> ALL ($1))",
        "DELETE FROM jobs WHERE id = ANY ($1)",
    ];
    execute_all(db, ids, &statements).await
}

pub(super) async fn delete_runs(db: &mut PgConnection, ids: &[RunId]) -> Result<()> {
    execute!(&mut *db, "SELECT FROM runs WHERE id = ANY ($1) ORDER BY id FOR UPDATE", ids as _)?;
    let contents =
        sqlx::query_scalar!("DELETE FROM artifacts WHERE run_id = ANY ($1) RETURNING sha256", ids as _);
    let contents = contents.fetch_all(&mut *db).await?;
    retention::remove_unused(db, &contents).await?;
    let statements = [
        "DELETE FROM points WHERE run_id = ANY ($1)",
        "DELETE FROM digests WHERE run_id = ANY ($1)",
        "DELETE FROM disturbances WHERE run_id = ANY ($1)",
        "DELETE FROM verdicts WHERE run_id = ANY ($1)",
        "DELETE FROM runs WHERE id = ANY ($1)",
    ];
    execute_all(db, ids, &statements).await
}

/// The jobs of a run's commit quote its headline, which can quote the game's output.
async fn unquote_and_list_series(db: &mut PgConnection, runs: &[RunId]) -> Result<Vec<SeriesId>> {
    for run_id in runs {
        execute!(
            &mut *db,
            "WITH quoting AS (
                 SELECT j.id, v.headline, v.outcome <> 'pass' AS is_quoted FROM runs r JOIN verdicts v ON v.run_id = r.id
                 JOIN jobs own ON own.id = r.job_id JOIN jobs j ON (j.project_id, j.sha) = (own.project_id, own.sha)
                 WHERE r.id = $1 AND (j.id = own.id OR $1 = ANY (j.earlier_runs))
             ), logged AS (
                 UPDATE events e SET message = replace(message, headline, $2) FROM quoting q WHERE e.job_id = q.id AND is_quoted
             )
             UPDATE jobs j SET earlier_runs = array_remove(earlier_runs, $1),
                 message = CASE WHEN is_quoted THEN replace(message, headline, $2) ELSE message END
             FROM quoting q WHERE j.id = q.id",
            run_id.0,
            "its run was deleted"
        )?;
    }
    Ok(sqlx::query_scalar!("SELECT DISTINCT series_id FROM points WHERE run_id = ANY ($1)", runs as _)
        .fetch_all(db)
        .await?)
}

/// Those that have lost a point are searched again. Those that have none left go, with regressions that rest on no other.
async fn review_series(db: &mut PgConnection, ids: &[SeriesId]) -> Result<()> {
    let empty = sqlx::query_scalar!(
        "SELECT id FROM series s WHERE id = ANY ($1) AND NOT EXISTS (SELECT FROM points WHERE series_id = s.id) ORDER BY id FOR UPDATE",
        ids as _
    );
    let empty = empty.fetch_all(&mut *db).await?;
    delete_series(db, &empty).await?;
    let search_again =
        "INSERT INTO stale_series (series_id, branch_id) SELECT id, NULL FROM series WHERE id = ANY ($1)
                        UNION ALL SELECT series_id, branch_id FROM branch_series WHERE series_id = ANY ($1)";
    execute_all(db, ids, &[search_again]).await
}

pub(super) async fn delete_series(db: &mut PgConnection, ids: &[SeriesId]) -> Result<()> {
    let statements = [
        "WITH moved AS (DELETE FROM moved_series WHERE series_id = ANY ($1) RETURNING regression_id),
         baseless AS (
             SELECT regression_id AS id FROM moved m
             WHERE NOT EXISTS (SELECT FROM moved_series WHERE regression_id = m.regression_id AND series_id <> ALL ($1))
         ), detached AS (UPDATE bisections SET regression_id = NULL WHERE regression_id IN (SELECT id FROM baseless))
         DELETE FROM regressions WHERE id IN (SELECT id FROM baseless)",
        "DELETE FROM stale_series WHERE series_id = ANY ($1)",
        "DELETE FROM histories WHERE series_id = ANY ($1)",
        "DELETE FROM blocks WHERE series_id = ANY ($1)",
        "DELETE FROM series WHERE id = ANY ($1)",
    ];
    execute_all(db, ids, &statements).await
}
