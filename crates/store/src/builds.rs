//! Stored builds, and which of them each job measures. Who makes them is decided in [`pacegate_lab::building`].

pub mod demands;
pub mod supplied;

use std::collections::HashMap;

use pacegate_api::agent::{BuildOffer, BuildToFetch, Sides};
use pacegate_api::{BuildId, JobId, Side, StoredBuild};
use pacegate_frames::text::excerpt;
use pacegate_plan::git::Sha;
use pacegate_plan::plan::Plan;

use crate::jobs::leases::Lease;
use crate::{PgConnection, PgPool, Result, StoreError, chunks, events, execute, jsonb};

/// For a new job. One that builds where it measures wants none.
pub(crate) async fn note_wants(db: &mut PgConnection, job_id: JobId) -> Result<()> {
    let job = sqlx::query!(
        r#"SELECT plan AS "plan!", sha, base_sha, config_sha, from_fork FROM jobs WHERE id = $1 AND needs ? 'build_tools'"#,
        job_id.0
    );
    let Some(job) = job.fetch_optional(&mut *db).await? else { return Ok(()) };
    let baseline = job.plan.of_baseline().zip(job.base_sha.as_ref());
    let sides: [Option<(Side, &Plan, &Sha)>; 2] = [
        Some((Side::Commit, &job.plan.0, &job.sha)),
        baseline.as_ref().map(|(plan, sha)| (Side::Baseline, plan, *sha)),
    ];
    for (side, plan, sha) in sides.into_iter().flatten() {
        let recipe = || plan.recipe(sha, job.config_sha.as_ref(), job.from_fork.then_some(&job.sha));
        execute!(
            &mut *db,
            "WITH used AS (UPDATE builds SET used_at = now() WHERE id = $4)
             INSERT INTO job_builds (job_id, side, recipe, build_id) VALUES ($1, $2, $3, $4)",
            job_id.0,
            side as _,
            job.plan.supplied_build.is_none().then(recipe),
            plan.supplied_build,
        )?;
    }
    Ok(())
}

/// Gives the lease's job the stored build that is the same as the offered one, or else that one. Returns whether the job
/// has a build now.
pub async fn take_offer(db: &PgPool, lease: Lease, offer: &BuildOffer) -> Result<bool> {
    let mut tx = db.begin().await?;
    let want = sqlx::query!(
        r#"SELECT j.project_id, recipe AS "recipe!", build_id, CASE side WHEN 'commit' THEN j.sha ELSE base_sha END AS "sha!: Sha"
           FROM jobs j JOIN job_builds w ON w.job_id = j.id JOIN leases l ON l.job_id = j.id
           WHERE l.id = $1 AND l.is_build AND l.ended_at IS NULL AND side = $2 AND recipe IS NOT NULL FOR NO KEY UPDATE OF j"#,
        lease.id.0,
        offer.side as _
    );
    let over = || StoreError::Conflict(format!("lease {} is not making this build", lease.id));
    let want = want.fetch_optional(&mut *tx).await?.ok_or_else(over)?;
    let same = sqlx::query_scalar!(
        "UPDATE builds SET checked_at = now(), used_at = now() WHERE listing IS NOT NULL AND id = (
             SELECT max(id) FROM builds WHERE project_id = $1 AND recipe = $2 AND toolchain = $3 AND listing IS NOT NULL
         ) RETURNING id",
        want.project_id.0,
        want.recipe,
        jsonb(&offer.toolchain),
    );
    let (id, news) = match (same.fetch_optional(&mut *tx).await?, &offer.listing) {
        (Some(id), _) => (id, "was stored already"),
        (None, None) => return Ok(false),
        (None, Some(listing)) => {
            let stored = chunks::hold(&mut tx, want.project_id, listing).await?;
            let added = sqlx::query_scalar!(
                "INSERT INTO builds (project_id, sha, listing, files, bytes, source_root, recipe, toolchain, lease_id)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING id",
                want.project_id.0,
                want.sha.as_str(),
                stored.listing,
                stored.files as i64,
                stored.bytes as i64,
                excerpt(&offer.source_root, 4096),
                want.recipe,
                jsonb(&offer.toolchain),
                lease.id.0,
            );
            (added.fetch_one(&mut *tx).await?, "is stored")
        }
    };
    if want.build_id != Some(id) {
        give(&mut tx, lease.job_id, offer.side, id).await?;
        events::on_job(&mut tx, lease.job_id, &format!("The build of {} {news}", want.sha.short())).await?;
    }
    tx.commit().await?;
    Ok(true)
}

async fn give(db: &mut PgConnection, job_id: JobId, side: Side, id: BuildId) -> Result<()> {
    execute!(
        db,
        "UPDATE job_builds SET build_id = $3 WHERE job_id = $1 AND side = $2",
        job_id.0,
        side as _,
        id.0
    )
}

/// For an attempt that builds. It makes both sides, so the job forgets what an earlier one gave it.
pub(crate) async fn begin_making(db: &mut PgConnection, job_id: JobId) -> Result<Sides<String>> {
    let rows = sqlx::query!(
        r#"UPDATE job_builds SET build_id = NULL WHERE job_id = $1 AND recipe IS NOT NULL RETURNING side, recipe AS "recipe!""#,
        job_id.0
    );
    sides_of(rows.map(|row| (row.side, row.recipe)).fetch_all(db).await?)
}

/// For an attempt that measures. `ids` are the commit's build, and then any baseline's.
pub(crate) async fn hand_out(
    db: &mut PgConnection,
    job_id: JobId,
    ids: &[BuildId],
) -> Result<Sides<BuildToFetch>> {
    for (side, id) in [Side::Commit, Side::Baseline].into_iter().zip(ids) {
        give(db, job_id, side, *id).await?;
    }
    let (mut described, mut builds) = (of_jobs(db, &[job_id]).await?, Vec::new());
    for (side, id) in [Side::Commit, Side::Baseline].into_iter().zip(ids) {
        let row = sqlx::query!(
            "UPDATE builds SET used_at = now() WHERE id = $1 RETURNING listing, toolchain, source_root",
            id.0
        );
        let row = row.fetch_one(&mut *db).await?;
        let removed = || StoreError::Conflict(format!("build {id} has just been removed"));
        let build = BuildToFetch {
            build: described.remove(&(job_id, side)).ok_or_else(removed)?,
            listing: row.listing.ok_or_else(removed)?,
            toolchain: row.toolchain.unwrap_or_default().0,
            source_root: row.source_root,
        };
        builds.push((side, build));
    }
    sides_of(builds)
}

fn sides_of<T>(rows: Vec<(Side, T)>) -> Result<Sides<T>> {
    let mut rows: HashMap<Side, T> = rows.into_iter().collect();
    let commit = rows.remove(&Side::Commit).ok_or(sqlx::Error::RowNotFound)?;
    Ok(Sides { commit, baseline: rows.remove(&Side::Baseline) })
}

pub(crate) async fn of_jobs(
    db: &mut PgConnection,
    job_ids: &[JobId],
) -> Result<HashMap<(JobId, Side), StoredBuild>> {
    let builds = sqlx::query!(
        r#"SELECT w.job_id AS user_id, side, b.id, supplied_by, files, bytes, l.job_id AS "job_id?", h.name AS "host?"
           FROM job_builds w JOIN builds b ON b.id = w.build_id
           LEFT JOIN leases l ON l.id = b.lease_id LEFT JOIN hosts h ON h.id = l.host_id WHERE w.job_id = ANY ($1)"#,
        job_ids as _
    );
    let builds = builds.map(|row| {
        let build = StoredBuild {
            id: row.id,
            supplied_by: row.supplied_by,
            host: row.host,
            job_id: row.job_id,
            files: row.files as u64,
            bytes: row.bytes as u64,
        };
        ((row.user_id, row.side), build)
    });
    Ok(builds.fetch_all(db).await?.into_iter().collect())
}
