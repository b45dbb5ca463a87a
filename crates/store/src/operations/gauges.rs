//! The lab's state in numbers, for a monitoring system.

use crate::{PgPool, Result};

pub struct Gauges {
    pub queued_jobs: f64,
    pub running_jobs: f64,
    pub oldest_queued_seconds: f64,
    pub pending_deliveries: f64,
    pub oldest_unsent_check_seconds: f64,
    pub database_bytes: f64,
}

pub struct Count {
    pub label: String,
    pub count: f64,
}

pub async fn read(db: &PgPool) -> Result<Gauges> {
    let gauges = sqlx::query_as!(
        Gauges,
        r#"SELECT count(*) FILTER (WHERE state = 'queued')::float8 AS "queued_jobs!",
                  count(*) FILTER (WHERE state = 'running')::float8 AS "running_jobs!",
                  coalesce(extract(epoch FROM now() - min(queued_at) FILTER (WHERE state = 'queued')), 0)::float8 AS "oldest_queued_seconds!",
                  (SELECT count(*) FROM deliveries WHERE state = 'pending')::float8 AS "pending_deliveries!",
                  (SELECT coalesce(extract(epoch FROM now() - min(created_at)), 0) FROM outbox)::float8 AS "oldest_unsent_check_seconds!",
                  pg_database_size(current_database())::float8 AS "database_bytes!"
           FROM jobs WHERE state <> 'finished'"#
    );
    Ok(gauges.fetch_one(db).await?)
}

/// By outcome, of those that ended in the last hour.
pub async fn recent_jobs(db: &PgPool) -> Result<Vec<Count>> {
    let counts = sqlx::query_as!(
        Count,
        r#"SELECT outcome AS "label!", count(j.id)::float8 AS "count!"
           FROM unnest(ARRAY['pass', 'fail', 'inconclusive', 'error', 'cancelled']) outcome LEFT JOIN (
               SELECT id, outcome FROM jobs WHERE pruned_at IS NULL AND finished_at > now() - interval '1 hour'
           ) j USING (outcome) GROUP BY outcome"#
    );
    Ok(counts.fetch_all(db).await?)
}

/// By outcome, of the same jobs.
pub async fn recent_runs(db: &PgPool) -> Result<Vec<Count>> {
    let counts = sqlx::query_as!(
        Count,
        r#"SELECT outcome AS "label!", count(r.id)::float8 AS "count!"
           FROM unnest(ARRAY['pass', 'fail', 'invalid', 'spoiled']) outcome LEFT JOIN (
               SELECT r.id, v.outcome FROM jobs j JOIN runs r ON r.job_id = j.id JOIN verdicts v ON v.run_id = r.id
               WHERE j.pruned_at IS NULL AND j.finished_at > now() - interval '1 hour'
           ) r USING (outcome) GROUP BY outcome"#
    );
    Ok(counts.fetch_all(db).await?)
}

/// By project.
pub async fn open_regressions(db: &PgPool) -> Result<Vec<Count>> {
    let counts = sqlx::query_as!(
        Count,
        r#"SELECT p.name AS label, count(g.id)::float8 AS "count!" FROM projects p
           LEFT JOIN regressions g ON g.project_id = p.id AND g.state IN ('new', 'acknowledged') GROUP BY p.name"#
    );
    Ok(counts.fetch_all(db).await?)
}
