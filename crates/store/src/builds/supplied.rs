//! Builds that were made elsewhere, and who may supply them.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use pacegate_api::{BuildId, DeliveryId, JobId, NewBuild, ProjectId, RegressionId, Request, TokenId};
use pacegate_frames::text::excerpt;
use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use crate::{PgConnection, PgPool, Result, Topic, chunks, execute, jsonb, wake};

/// What a token that is lent to a workflow run may do besides reading. Stored, so new fields need a default.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Grant {
    pub sha: Sha,
    /// What its jobs are recorded as.
    pub request: Request,
    /// The branch that its pull request goes into.
    pub into: Option<String>,
}

/// It is then the commit's newest, even if it was supplied before.
pub async fn add(db: &mut PgConnection, project_id: ProjectId, new: &NewBuild, by: &str) -> Result<BuildId> {
    let stored = chunks::hold(db, project_id, &new.listing).await?;
    let id = sqlx::query_scalar!(
        "INSERT INTO builds (project_id, sha, listing, files, bytes, source_root, supplied_by) VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT (project_id, sha, listing, supplied_by) WHERE supplied_by IS NOT NULL
         DO UPDATE SET created_at = now(), used_at = now() RETURNING id",
        project_id.0,
        new.sha.as_str(),
        stored.listing,
        stored.files as i64,
        stored.bytes as i64,
        new.source_root.as_deref().map(|root| excerpt(root, 4096)),
        excerpt(by, 100),
    );
    Ok(id.fetch_one(db).await?)
}

/// Those whose files are stored, newest first.
pub async fn of_commit(db: &PgPool, project_id: ProjectId, sha: &Sha) -> Result<Vec<BuildId>> {
    let ids = sqlx::query_scalar!(
        "SELECT id FROM builds WHERE project_id = $1 AND sha = $2 AND supplied_by IS NOT NULL AND listing IS NOT NULL
         ORDER BY created_at DESC, id DESC",
        project_id.0,
        sha.as_str()
    );
    Ok(ids.fetch_all(db).await?)
}

/// The places in `shas` of the commits that have none stored, in order.
pub async fn missing_among(db: &PgPool, project_id: ProjectId, shas: &[Sha]) -> Result<Vec<usize>> {
    let built = sqlx::query_scalar!(
        r#"SELECT sha AS "sha: String" FROM builds
           WHERE project_id = $1 AND sha = ANY ($2) AND supplied_by IS NOT NULL AND listing IS NOT NULL"#,
        project_id.0,
        &shas.iter().map(Sha::to_string).collect_vec()
    );
    let built: HashSet<String> = built.fetch_all(db).await?.into_iter().collect();
    Ok(shas.iter().positions(|sha| !built.contains(sha.as_str())).collect())
}

/// Whether a job's build can be had again: its supplied one is stored, or it had ours and the project still builds.
pub(crate) async fn can_repeat(db: &mut PgConnection, job_id: JobId) -> Result<bool> {
    let can = sqlx::query_scalar!(
        r#"SELECT CASE WHEN b.id IS NULL THEN p.builds = 'own' ELSE b.listing IS NOT NULL END AS "can!"
           FROM jobs j JOIN projects p ON p.id = j.project_id LEFT JOIN builds b ON b.id = (plan ->> 'supplied_build')::bigint
           WHERE j.id = $1"#,
        job_id.0
    );
    Ok(can.fetch_one(db).await?)
}

/// Whether none of the series that moved is of our own builds.
pub async fn alone_show(db: &PgPool, regression_id: RegressionId) -> Result<bool> {
    let alone = sqlx::query_scalar!(
        "SELECT bool_and(j.plan ? 'supplied_build') FROM moved_series m JOIN series s ON s.id = m.series_id
         JOIN runs r ON (r.project_id, r.sha) = (s.project_id, m.bad_sha)
         JOIN points p ON (p.run_id, p.series_id) = (r.id, s.id) JOIN jobs j ON j.id = r.job_id
         WHERE m.regression_id = $1",
        regression_id.0
    );
    Ok(alone.fetch_one(db).await?.unwrap_or(false))
}

/// Has the delivery acted on again when the next build of the commit is supplied.
pub async fn await_next(
    db: &PgPool,
    project_id: ProjectId,
    sha: &Sha,
    delivery_id: DeliveryId,
) -> Result<()> {
    execute!(
        db,
        "INSERT INTO awaited_builds (project_id, sha, delivery_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        project_id.0,
        sha.as_str(),
        delivery_id.0
    )
}

/// It waits for a delivery that is being handled, which may yet submit jobs. So it comes before the project's lock.
pub async fn replay_waiting(db: &mut PgConnection, project_id: ProjectId, sha: &Sha) -> Result<()> {
    let mut tx = sqlx::Connection::begin(db).await?;
    let ids = sqlx::query_scalar!(
        "UPDATE deliveries SET state = 'pending', tries = 0, next_try_at = now(), message = 'its build has been supplied'
         WHERE id IN (
             SELECT d.id FROM awaited_builds a JOIN deliveries d ON d.id = delivery_id
             WHERE a.project_id = $1 AND a.sha = $2 AND length(body) > 0 ORDER BY d.id FOR NO KEY UPDATE OF d
         ) RETURNING id",
        project_id.0,
        sha.as_str()
    );
    let ids = ids.fetch_all(&mut *tx).await?;
    if !ids.is_empty() {
        execute!(
            &mut *tx,
            "DELETE FROM awaited_builds WHERE project_id = $1 AND sha = $2 AND delivery_id = ANY ($3)",
            project_id.0,
            sha.as_str(),
            &ids as _
        )?;
        wake(&mut tx, Topic::Deliveries).await?;
    }
    Ok(tx.commit().await?)
}

/// Where a project builds for itself, a supplied build cannot clear a failure of ours. For each of these jobs that would,
/// the job that still says where its commit stands.
pub async fn standing_failures(db: &PgPool, job_ids: &[JobId]) -> Result<HashMap<JobId, JobId>> {
    let pairs = sqlx::query!(
        "SELECT j.id, ours.id AS failed_id FROM jobs j JOIN projects p ON p.id = j.project_id, LATERAL (
             SELECT id, outcome FROM jobs WHERE (project_id, sha, target_id) = (j.project_id, j.sha, j.target_id) AND purpose = 'check'
               AND (part, branch_id) IS NOT DISTINCT FROM (j.part, j.branch_id) AND cancelled_by IS NULL AND NOT plan ? 'supplied_build'
             ORDER BY id DESC LIMIT 1
         ) ours WHERE j.id = ANY ($1) AND j.plan ? 'supplied_build' AND j.outcome IS DISTINCT FROM 'fail' AND p.builds = 'own' AND ours.outcome = 'fail'",
        job_ids as _
    );
    Ok(pairs.map(|row| (row.id, row.failed_id)).fetch_all(db).await?.into_iter().collect())
}

pub async fn grant(db: &PgPool, token_id: TokenId, grant: &Grant) -> Result<()> {
    execute!(db, "UPDATE tokens SET supplies = $2 WHERE id = $1", token_id.0, jsonb(grant))
}

pub async fn grant_of(db: &PgPool, token_id: TokenId) -> Result<Option<Grant>> {
    let grant = sqlx::query_scalar!(
        r#"SELECT supplies AS "supplies: Json<Grant>" FROM tokens WHERE id = $1"#,
        token_id.0
    );
    Ok(grant.fetch_optional(db).await?.flatten().map(|grant| grant.0))
}
