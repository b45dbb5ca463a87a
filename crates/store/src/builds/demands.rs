//! What queued jobs want of the store, and what it has for them.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use pacegate_api::JobId;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_lab::building::{Demand, Stored, Supply};
use sqlx::types::Json;

use crate::{PgConnection, Result, execute};

/// Of these open jobs, or else of all that are queued, those that measure stored builds.
pub async fn of_jobs(db: &mut PgConnection, job_ids: Option<&[JobId]>) -> Result<BTreeMap<JobId, Demand>> {
    let wants = sqlx::query!(
        r#"SELECT job_id, side, needs, (SELECT name FROM hosts WHERE id = j.host_id) AS only_host, recipe IS NULL AS "is_supplied!",
                  coalesce(recipe IN (
                      SELECT recipe FROM leases l JOIN job_builds other USING (job_id), jobs building
                      WHERE l.ended_at IS NULL AND l.is_build AND other.build_id IS NULL
                        AND building.id = l.job_id AND building.project_id = j.project_id
                  ), false) AS "is_being_made!"
           FROM jobs j JOIN job_builds w ON w.job_id = j.id
           WHERE j.state <> 'finished' AND coalesce(j.id = ANY ($1), j.state = 'queued') ORDER BY side = 'baseline'"#,
        job_ids as _
    );
    let wants = wants.fetch_all(&mut *db).await?;
    if wants.is_empty() {
        return Ok(BTreeMap::new());
    }
    let stored = sqlx::query!(
        r#"SELECT w.job_id, side, b.id AS "id!: pacegate_api::BuildId", coalesce(b.id = w.build_id, false) AS "is_own!",
                  b.toolchain AS "toolchain?: Json<Fingerprint>",
                  (SELECT toolchain FROM builds other JOIN leases its ON its.id = other.lease_id JOIN jobs asker ON asker.id = its.job_id
                   WHERE other.project_id = j.project_id AND recipe IS NOT NULL AND its.host_id = l.host_id AND NOT asker.from_fork
                   ORDER BY checked_at DESC LIMIT 1) AS "latest: Json<Fingerprint>",
                  (SELECT name FROM hosts WHERE id = l.host_id AND b.checked_at < j.created_at) AS unchecked_on
           FROM jobs j JOIN job_builds w ON w.job_id = j.id, LATERAL (
               SELECT * FROM builds WHERE project_id = j.project_id AND recipe = w.recipe AND listing IS NOT NULL
               UNION ALL SELECT * FROM builds WHERE w.recipe IS NULL AND id = w.build_id AND listing IS NOT NULL
           ) b LEFT JOIN leases l ON l.id = b.lease_id
           WHERE j.id = ANY ($1) ORDER BY b.checked_at DESC"#,
        &wants.iter().map(|want| want.job_id).collect_vec() as _,
    );
    let stored = stored.map(|row| {
        let stored = Stored {
            id: row.id,
            is_own: row.is_own,
            toolchain: row.toolchain.unwrap_or_default().0,
            latest_toolchain: row.latest.unwrap_or_default().0,
            unchecked_on: row.unchecked_on,
        };
        ((row.job_id, row.side), stored)
    });
    let mut stored: HashMap<_, Vec<Stored>> = stored.fetch_all(db).await?.into_iter().into_group_map();
    let mut demands = BTreeMap::new();
    for want in wants {
        let supply = Supply {
            is_supplied: want.is_supplied,
            is_being_made: want.is_being_made,
            stored: stored.remove(&(want.job_id, want.side)).unwrap_or_default(),
        };
        let demand = Demand { needs: want.needs.0, only_host: want.only_host, sides: Vec::new() };
        demands.entry(want.job_id).or_insert(demand).sides.push(supply);
    }
    Ok(demands)
}

/// Until the transaction ends. Two builders that asked at once would each find that nobody makes a build.
pub(crate) async fn lock(db: &mut PgConnection) -> Result<()> {
    execute!(db, "SELECT FROM pg_advisory_xact_lock(hashtext('builds'), 0)")
}
