//! What each host has done lately.

use std::collections::HashMap;

use pacegate_api::{RunId, TrackRecord, UsualCulprit};

use crate::{PgPool, Result};

const DAYS: i32 = 30;
const DAY_SECONDS: f64 = 86_400.0;
const MOST_CULPRITS: usize = 10;

/// Without a name, of every host.
pub async fn by_host(db: &PgPool, name: Option<&str>) -> Result<HashMap<String, TrackRecord>> {
    let hosts = sqlx::query!(
        r#"WITH recent AS (
               SELECT host_id, count(*) AS runs, count(v.run_id) AS spoiled_runs
               FROM epochs e JOIN runs r ON r.epoch_id = e.id LEFT JOIN verdicts v ON v.run_id = r.id AND v.outcome = 'spoiled'
               WHERE r.started_at > now() - make_interval(days => $2) AND host_id IN (SELECT id FROM hosts WHERE coalesce(name = $1, true))
               GROUP BY host_id
           )
           SELECT name, coalesce(runs, 0) AS "runs!", coalesce(spoiled_runs, 0) AS "spoiled_runs!", day AS "day!", week AS "week!"
           FROM hosts h LEFT JOIN recent ON host_id = h.id, LATERAL (
               SELECT coalesce(extract(epoch FROM sum(greatest('0', until - greatest(started_at, now() - interval '24 hours')))), 0)::float8 AS day,
                      coalesce(extract(epoch FROM sum(until - greatest(started_at, now() - interval '168 hours'))), 0)::float8 AS week
               FROM leases, coalesce(ended_at, now()) until
               WHERE host_id = h.id AND (ended_at > now() - interval '168 hours' OR ended_at IS NULL)
           ) busy_seconds WHERE coalesce(name = $1, true)"#,
        name,
        DAYS
    );
    let culprits = sqlx::query!(
        r#"SELECT name, cause, nullif(program, '') AS program, count(*) AS "runs!", max(run_id) AS "last_run_id!: RunId"
           FROM hosts h JOIN epochs e ON host_id = h.id JOIN runs r ON r.epoch_id = e.id JOIN disturbances d ON run_id = r.id
           WHERE r.started_at > now() - make_interval(days => $2) AND coalesce(name = $1, true)
           GROUP BY name, cause, d.program ORDER BY count(*) DESC, max(run_id) DESC"#,
        name,
        DAYS
    );
    let culprits = culprits.fetch_all(db).await?;
    let hosts = hosts.fetch_all(db).await?.into_iter().map(|host| {
        let culprits = culprits.iter().filter(|it| it.name == host.name).map(|it| UsualCulprit {
            cause: it.cause,
            program: it.program.clone(),
            runs: it.runs as usize,
            last_run_id: it.last_run_id,
        });
        let record = TrackRecord {
            runs: host.runs as usize,
            spoiled_runs: host.spoiled_runs as usize,
            culprits: culprits.take(MOST_CULPRITS).collect(),
            utilisation_day: host.day / DAY_SECONDS,
            utilisation_week: host.week / (7.0 * DAY_SECONDS),
        };
        (host.name, record)
    });
    Ok(hosts.collect())
}
