//! Removes old bulky files, and keeps those that someone may still need. Verdicts and metrics always stay.

use std::time::Duration;

use bytesize::ByteSize;
use pacegate_api::{JobId, Keeping, Pruned, RunId};
use pacegate_frames::text::counted;
use pacegate_plan::run::screenshot::SCREENSHOT_FOLDER;

use crate::{PgConnection, PgPool, Result, StoreError, events, execute};

/// Smaller files, such as a verdict or a manifest, cost about what the run's own rows do. Screenshots are small too,
/// but many, and so they go whatever their size.
const BULKY_BYTES: i64 = 16 << 10;
const BATCH: i64 = 50;

/// How long bulky files are kept, unless for ever.
pub async fn period(db: &PgPool) -> Result<Option<Duration>> {
    let seconds = sqlx::query_scalar!("SELECT keep_seconds FROM retention").fetch_one(db).await?;
    Ok(seconds.map(|seconds| Duration::from_secs(seconds as u64)))
}

pub async fn set_period(db: &PgPool, period: Option<Duration>) -> Result<()> {
    execute!(db, "UPDATE retention SET keep_seconds = $1", period.map(|period| period.as_secs() as i64))
}

/// One batch of what is older than that. Nothing once no more is due.
pub async fn prune_some(db: &PgPool) -> Result<Option<Pruned>> {
    let Some(seconds) = period(db).await?.map(|period| period.as_secs_f64()) else { return Ok(None) };
    let mut tx = db.begin().await?;
    let jobs = claim_jobs(&mut tx, seconds).await?;
    let runs = sqlx::query_scalar!(
        "SELECT id FROM runs WHERE job_id = ANY ($1) OR id = ANY (ARRAY(
             SELECT id FROM runs WHERE purpose = 'upload' AND pruned_at IS NULL AND pinned_by IS NULL
               AND started_at < now() - make_interval(secs => $2) LIMIT $3 FOR NO KEY UPDATE SKIP LOCKED
         ))",
        &jobs as _,
        seconds,
        BATCH
    );
    let runs = runs.fetch_all(&mut *tx).await?;
    let pruned = match jobs.is_empty() && runs.is_empty() {
        true => remove_symbols(&mut tx, seconds).await?,
        false => remove_files(&mut tx, &jobs, &runs).await?,
    };
    let bodies = sqlx::query!(
        "UPDATE deliveries SET body = '' WHERE id IN (
             SELECT id FROM deliveries WHERE length(body) > 0 AND state <> 'pending' AND received_at < now() - make_interval(secs => $1)
               AND id NOT IN (SELECT delivery_id FROM holds) LIMIT 1000 FOR NO KEY UPDATE SKIP LOCKED
         )",
        seconds
    );
    let bodies = bodies.execute(&mut *tx).await?.rows_affected();
    tx.commit().await?;
    Ok((!jobs.is_empty() || !runs.is_empty() || pruned.files > 0 || bodies > 0).then_some(pruned))
}

/// A regression's evidence is every job within its range of commits, and the steps of its bisections.
async fn claim_jobs(db: &mut PgConnection, seconds: f64) -> Result<Vec<JobId>> {
    let old = sqlx::query_scalar!(
        "WITH open AS (SELECT id, project_id, branch_id FROM regressions WHERE state IN ('new', 'acknowledged')),
         ranges AS (
             SELECT DISTINCT g.project_id, g.branch_id, ARRAY[m.surely_good_sha, m.good_sha, m.bad_sha, m.surely_bad_sha] AS shas
             FROM open g JOIN moved_series m ON m.regression_id = g.id
         ), suspects AS (
             SELECT project_id, unnest(shas) AS sha FROM ranges
             UNION SELECT c.project_id, c.sha FROM ranges r
             JOIN commits good ON (good.project_id, good.sha) = (r.project_id, r.shas[1])
             JOIN commits bad ON (bad.project_id, bad.sha) = (r.project_id, r.shas[4])
             CROSS JOIN LATERAL (
                 SELECT project_id, sha FROM commits WHERE project_id = r.project_id
                   AND position BETWEEN position_on(r.branch_id, good) AND least(position_on(r.branch_id, bad), fork_of(r.branch_id))
                   AND position_on(r.branch_id, bad) IS NOT NULL
                 UNION ALL SELECT project_id, sha FROM branch_commits
                 WHERE branch_id = r.branch_id AND position BETWEEN position_on(r.branch_id, good) AND position_on(r.branch_id, bad)
             ) c
         ), needed AS MATERIALIZED (
             SELECT j.id FROM suspects JOIN jobs j USING (project_id, sha)
             UNION SELECT j.id FROM bisections b JOIN jobs j ON j.bisection_id = b.id
                 WHERE b.outcome IS NULL OR b.regression_id IN (SELECT id FROM open)
             UNION SELECT job_id FROM runs WHERE pinned_by IS NOT NULL AND job_id IS NOT NULL
         )
         SELECT id FROM jobs j WHERE pruned_at IS NULL AND finished_at < now() - make_interval(secs => $1)
           AND NOT EXISTS (SELECT FROM needed WHERE needed.id = j.id)
         ORDER BY finished_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED",
        seconds,
        BATCH
    );
    let old = old.fetch_all(&mut *db).await?;
    // Again under the lock, for a pin that was set meanwhile.
    let claimed = sqlx::query_scalar!(
        "UPDATE jobs j SET pruned_at = now()
         WHERE id = ANY ($1) AND NOT EXISTS (SELECT FROM runs WHERE job_id = j.id AND pinned_by IS NOT NULL) RETURNING id",
        &old as _
    );
    Ok(claimed.fetch_all(db).await?)
}

async fn remove_files(db: &mut PgConnection, jobs: &[JobId], runs: &[RunId]) -> Result<Pruned> {
    let files = sqlx::query!(
        "WITH marked AS (UPDATE runs SET pruned_at = now() WHERE id = ANY ($2)),
         undrawn AS (UPDATE digests SET view = 'null' WHERE run_id = ANY ($2)),
         unlogged AS (UPDATE leases SET log_tail = '' WHERE job_id = ANY ($1) AND octet_length(log_tail) > $3::bigint)
         DELETE FROM artifacts a USING blobs b
         WHERE b.sha256 = a.sha256 AND (b.size > $3 OR a.path LIKE $4)
           AND (a.job_id = ANY ($1) OR (a.job_id IS NULL AND a.run_id = ANY ($2)))
         RETURNING a.job_id, b.sha256, b.size",
        jobs as _,
        runs as _,
        BULKY_BYTES,
        format!("runs/%/{SCREENSHOT_FOLDER}/%"),
    );
    let files = files.fetch_all(&mut *db).await?;
    let contents: Vec<String> = files.iter().map(|file| file.sha256.clone()).collect();
    remove_unused(db, &contents).await?;
    for &job_id in jobs {
        let sizes: Vec<u64> =
            files.iter().filter(|it| it.job_id == Some(job_id)).map(|it| it.size as u64).collect();
        if !sizes.is_empty() {
            let message = format!(
                "Retention removed {} ({})",
                counted(sizes.len(), "file"),
                ByteSize(sizes.iter().sum())
            );
            events::on_job(db, job_id, &message).await?;
        }
    }
    Ok(Pruned {
        files: files.len() as u64,
        bytes: files.iter().map(|file| file.size as u64).sum(),
        builds: 0,
    })
}

/// A library that seldom changes keeps its symbols for as long as a run that is kept wants them.
async fn remove_symbols(db: &mut PgConnection, seconds: f64) -> Result<Pruned> {
    let files = sqlx::query!(
        "WITH wanted AS (
             SELECT DISTINCT j.project_id, unnest(s.wanted_build_ids) AS build_id
             FROM stack_files s JOIN artifacts a USING (sha256) JOIN jobs j ON j.id = a.job_id WHERE j.pruned_at IS NULL
         )
         DELETE FROM symbol_files f USING blobs b WHERE b.sha256 = f.sha256 AND f.id IN (
             SELECT id FROM symbol_files WHERE uploaded_at < now() - make_interval(secs => $1)
               AND (project_id, build_id) NOT IN (SELECT * FROM wanted) LIMIT $2
         ) RETURNING b.sha256, b.size",
        seconds,
        BATCH
    );
    let files = files.fetch_all(&mut *db).await?;
    remove_unused(db, &Vec::from_iter(files.iter().map(|file| file.sha256.clone()))).await?;
    Ok(Pruned {
        files: files.len() as u64,
        bytes: files.iter().map(|file| file.size as u64).sum(),
        builds: 0,
    })
}

/// Removes those of these contents that no file has any more.
pub(crate) async fn remove_unused(db: &mut PgConnection, contents: &[String]) -> Result<()> {
    // First, so that the next statement sees whoever else was adding or removing a file with this content.
    execute!(&mut *db, "SELECT FROM blobs WHERE sha256 = ANY ($1) ORDER BY sha256 FOR UPDATE", contents)?;
    execute!(
        db,
        "DELETE FROM blobs b WHERE sha256 = ANY ($1) AND NOT EXISTS (SELECT FROM artifacts WHERE sha256 = b.sha256)
           AND NOT EXISTS (SELECT FROM symbol_files WHERE sha256 = b.sha256)",
        contents
    )
}

pub async fn of_run(db: &PgPool, run_id: RunId) -> Result<Keeping> {
    let keeping = sqlx::query_as!(Keeping, "SELECT pinned_by, pruned_at FROM runs WHERE id = $1", run_id.0);
    Ok(keeping.fetch_one(db).await?)
}

/// A pin keeps the files of the run's whole job. Without a name, it is taken off.
pub async fn pin(db: &PgPool, run_id: RunId, by: Option<&str>) -> Result<Keeping> {
    let mut tx = db.begin().await?;
    execute!(
        &mut *tx,
        "SELECT FROM jobs WHERE id = (SELECT job_id FROM runs WHERE id = $1) FOR NO KEY UPDATE",
        run_id.0
    )?;
    let keeping = sqlx::query_as!(
        Keeping,
        "UPDATE runs SET pinned_by = $2 WHERE id = $1 RETURNING pinned_by, pruned_at",
        run_id.0,
        by
    );
    let keeping = keeping.fetch_one(&mut *tx).await?;
    if let Some(then) = keeping.pruned_at.filter(|_| by.is_some()) {
        let day = then.date_naive();
        return Err(StoreError::Conflict(format!(
            "retention removed the bulky files of run {run_id} on {day}"
        )));
    }
    tx.commit().await?;
    Ok(keeping)
}
