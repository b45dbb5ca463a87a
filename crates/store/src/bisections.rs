//! A bisection is stored state: its commits, and the ordinary jobs that it has submitted.

use pacegate_analysis::bisect::Step;
use pacegate_api::{Bisection, BisectionOutcome, Culprit};
use pacegate_frames::metric::Metric;
use pacegate_frames::text::printable;
use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;

use crate::{
    PgConnection, PgPool, Result, StoreError, Topic, commits, jsonb, notify_about, queue, regressions,
    unwrapped,
};

pub const MAX_SUSPECTS: usize = 5000;
pub const DEFAULT_MINUTES: u32 = 60;
const MAX_OPEN: i64 = 50;

/// What a bisection is asked to do.
#[derive(Debug, Serialize, Deserialize)]
pub struct Brief {
    pub project_id: i64,
    pub regression_id: Option<i64>,
    pub requested_by: String,
    pub scenario: String,
    pub preset: String,
    pub target: String,
    pub host_id: Option<i64>,
    pub metric: Option<Metric>,
    pub config_sha: Option<Sha>,
    /// The good commit, and then each suspect.
    pub commits: Vec<Sha>,
    pub minutes: u32,
}

/// One whose jobs have all ended.
pub struct Due {
    pub id: i64,
    pub project: String,
    pub brief: Json<Brief>,
}

pub struct Taken {
    pub job_id: i64,
    pub step: Json<Step>,
    pub outcome: Option<String>,
    pub message: Option<String>,
    /// Its configuration, checkout or build failed.
    pub is_broken: bool,
    pub host_id: Option<i64>,
    pub epoch_id: Option<i64>,
    pub seconds: f64,
}

pub struct Ending {
    pub outcome: BisectionOutcome,
    pub message: String,
    pub culprit: Option<Culprit>,
    pub range: Option<[Sha; 2]>,
}

pub fn missing(id: i64) -> StoreError {
    StoreError::NotFound(format!("there is no bisection {id}"))
}

pub async fn start(db: &mut PgConnection, brief: &Brief) -> Result<i64> {
    let id = sqlx::query_scalar!(
        "INSERT INTO bisections (project_id, regression_id, requested_by, scenario, preset, target, host_id, metric, config_sha, commits, minutes)
         SELECT project_id, regression_id, requested_by, scenario, preset, target, host_id, metric, config_sha, commits, minutes
         FROM jsonb_populate_record(NULL::bisections, $1) new
         WHERE (SELECT count(*) FROM bisections WHERE outcome IS NULL AND project_id = new.project_id) < $2 RETURNING id",
        jsonb(brief),
        MAX_OPEN,
    );
    let full =
        || StoreError::Conflict(format!("a project can have {MAX_OPEN} bisections running; cancel one"));
    let id = id.fetch_optional(&mut *db).await?.ok_or_else(full)?;
    notify_about(db, Topic::Hunt).await.map(|()| id)
}

/// Of its main series' scenario and preset, on that series' host. Without `by`, only a new one whose project wants it.
pub async fn start_for(db: &mut PgConnection, regression_id: i64, by: Option<&str>) -> Result<Option<i64>> {
    let found = sqlx::query!(
        r#"SELECT s.project_id, s.scenario, s.preset, e.host_id, t.name AS target,
                  to_jsonb(j.config_sha) AS "config_sha: Json<Sha>", m.surely_good_sha, m.surely_bad_sha, p.bisect_minutes, g.state,
                  (SELECT min(id) FROM bisections WHERE regression_id = g.id AND outcome IS NULL) AS running
           FROM regressions g JOIN projects p ON p.id = g.project_id JOIN moved_series m ON m.regression_id = g.id
           JOIN series s ON s.id = m.series_id JOIN epochs e ON e.id = s.epoch_id
           JOIN runs r ON (r.project_id, r.sha) = (p.id, m.bad_sha) JOIN points ON (run_id, points.series_id) = (r.id, s.id)
           JOIN jobs j ON j.id = r.job_id JOIN targets t ON t.id = j.target_id
           WHERE g.id = $1 ORDER BY m.is_gone, m.rank, m.series_id, r.id DESC LIMIT 1 FOR NO KEY UPDATE OF g"#,
        regression_id
    );
    let found = found.fetch_optional(&mut *db).await?.ok_or_else(|| regressions::missing(regression_id))?;
    if found.running.is_some() || (by.is_none() && (found.bisect_minutes == 0 || found.state != "new")) {
        return Ok(found.running);
    }
    let commits = commits::line(db, found.project_id, &found.surely_good_sha, &found.surely_bad_sha).await?;
    if !(2..=MAX_SUSPECTS + 1).contains(&commits.len()) {
        return Err(StoreError::Conflict(format!(
            "its commits are no longer on the default branch, or are more than {MAX_SUSPECTS}"
        )));
    }
    let brief = Brief {
        project_id: found.project_id,
        regression_id: Some(regression_id),
        requested_by: by.unwrap_or("pacegate").to_owned(),
        scenario: found.scenario,
        preset: found.preset,
        target: found.target,
        host_id: Some(found.host_id),
        metric: None,
        config_sha: found.config_sha.map(|sha| sha.0),
        commits,
        minutes: if found.bisect_minutes == 0 { DEFAULT_MINUTES } else { found.bisect_minutes as u32 },
    };
    start(db, &brief).await.map(Some)
}

/// No other server gets it until the transaction ends.
pub async fn claim(db: &mut PgConnection) -> Result<Option<Due>> {
    let id = sqlx::query_scalar!(
        "SELECT id FROM bisections b WHERE outcome IS NULL AND due_at <= now()
           AND NOT EXISTS (SELECT FROM jobs WHERE bisection_id = b.id AND state <> 'finished')
         ORDER BY id LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED"
    );
    let Some(id) = id.fetch_optional(&mut *db).await? else { return Ok(None) };
    // Asked again, since another server may have submitted a step just before the lock was ours.
    let due = sqlx::query_as!(
        Due,
        r#"SELECT b.id, p.name AS project, to_jsonb(b) AS "brief!: Json<Brief>" FROM bisections b JOIN projects p ON p.id = b.project_id
           WHERE b.id = $1 AND NOT EXISTS (SELECT FROM jobs WHERE bisection_id = b.id AND state <> 'finished')"#,
        id
    );
    Ok(due.fetch_optional(db).await?)
}

/// Oldest first.
pub async fn steps(db: &PgPool, id: i64) -> Result<Vec<Taken>> {
    let steps = sqlx::query_as!(
        Taken,
        r#"SELECT j.id AS job_id, j.step AS "step!: Json<Step>", j.outcome, j.message, j.plan IS NULL OR coalesce(l.ending = 'error', false) AS "is_broken!",
                  l.host_id AS "host_id?", l.epoch_id AS "epoch_id?",
                  (SELECT coalesce(extract(epoch FROM sum(coalesce(ended_at, now()) - started_at)), 0)::float8 FROM leases WHERE job_id = j.id) AS "seconds!"
           FROM jobs j LEFT JOIN LATERAL (SELECT * FROM leases WHERE job_id = j.id ORDER BY fence DESC LIMIT 1) l ON true
           WHERE j.bisection_id = $1 ORDER BY j.id"#,
        id
    );
    Ok(steps.fetch_all(db).await?)
}

/// Keeps the host and the metric that its first job settled.
pub async fn note_choices(db: &mut PgConnection, id: i64, brief: &Brief) -> Result<()> {
    let metric = brief.metric.map(|metric| metric.to_string());
    sqlx::query!(
        "UPDATE bisections SET host_id = $2, metric = $3, message = NULL WHERE id = $1",
        id,
        brief.host_id,
        metric
    )
    .execute(db)
    .await?;
    Ok(())
}

pub async fn postpone(db: &mut PgConnection, id: i64, problem: &str) -> Result<()> {
    sqlx::query!(
        "UPDATE bisections SET due_at = now() + interval '4 minutes', message = $2 WHERE id = $1",
        id,
        printable(problem)
    )
    .execute(db)
    .await?;
    Ok(())
}

/// A regression that could not be reproduced was a false alarm, unless someone says otherwise.
pub async fn finish(db: &mut PgConnection, id: i64, ending: &Ending) -> Result<()> {
    let regression = sqlx::query_scalar!(
        "UPDATE bisections SET outcome = $2::jsonb #>> '{}', message = $3, culprit = $4, range = $5 WHERE id = $1 AND outcome IS NULL RETURNING regression_id",
        id,
        jsonb(&ending.outcome),
        printable(&ending.message),
        ending.culprit.as_ref().map(jsonb),
        ending.range.as_ref().map(|range| range.each_ref().map(Sha::to_string).to_vec())
            as Option<Vec<String>>,
    );
    if let Some(regression) = regression.fetch_optional(&mut *db).await?.flatten() {
        sqlx::query!(
            "UPDATE regressions SET state = CASE
                 WHEN $2 THEN 'false_alarm' WHEN $3 AND state = 'false_alarm' THEN 'new' ELSE state END
             WHERE id = $1 AND changed_by IS NULL",
            regression,
            ending.outcome == BisectionOutcome::NotReproduced,
            ending.outcome == BisectionOutcome::Culprit,
        )
        .execute(&mut *db)
        .await?;
        regressions::close_removed(db, &[regression]).await?;
        regressions::note_news(db, regression).await?;
    }
    notify_about(db, Topic::Hunt).await
}

pub async fn cancel(db: &PgPool, id: i64, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    stop(&mut tx, id, by).await?;
    Ok(tx.commit().await?)
}

pub(crate) async fn stop(db: &mut PgConnection, id: i64, by: &str) -> Result<()> {
    let message = format!("Cancelled by {by}");
    finish(db, id, &Ending { outcome: BisectionOutcome::Cancelled, message, culprit: None, range: None })
        .await?;
    let open = sqlx::query_scalar!(
        "SELECT id FROM jobs WHERE bisection_id = $1 AND state <> 'finished' FOR NO KEY UPDATE",
        id
    );
    for job_id in open.fetch_all(&mut *db).await? {
        queue::stop(db, job_id, by).await?;
    }
    Ok(())
}

pub async fn get(db: &PgPool, id: i64) -> Result<Bisection> {
    load(db, Some(id), None).await?.pop().ok_or_else(|| missing(id))
}

/// The latest fifty, of all projects or only of `projects`.
pub async fn list(db: &PgPool, projects: Option<&[String]>) -> Result<Vec<Bisection>> {
    load(db, None, projects).await
}

async fn load(db: &PgPool, id: Option<i64>, projects: Option<&[String]>) -> Result<Vec<Bisection>> {
    let bisections = sqlx::query_scalar!(
        r#"SELECT to_jsonb(b) - 'commits' || jsonb_build_object(
               'project', p.name, 'host', h.name, 'good', b.commits[1], 'bad', b.commits[cardinality(b.commits)], 'suspects', cardinality(b.commits) - 1,
               'spent_seconds', (SELECT coalesce(extract(epoch FROM sum(coalesce(l.ended_at, now()) - l.started_at)), 0)
                                 FROM jobs j JOIN leases l ON l.job_id = j.id WHERE j.bisection_id = b.id),
               'runs', (SELECT count(*) FROM jobs j JOIN runs r ON r.job_id = j.id WHERE j.bisection_id = b.id),
               'steps', ARRAY(
                   SELECT jsonb_build_object('job_id', j.id, 'kind', j.step -> 'kind', 'sha', j.sha, 'base_sha', j.base_sha,
                       'status', coalesce(j.message, j.state), 'values', coalesce(seen.own, '[]'), 'base_values', coalesce(seen.base, '[]'))
                   FROM jobs j, LATERAL (
                       SELECT jsonb_agg(v.value ORDER BY r.id) FILTER (WHERE NOT r.is_baseline) AS own,
                              jsonb_agg(v.value ORDER BY r.id) FILTER (WHERE r.is_baseline) AS base
                       FROM runs r, LATERAL (
                           SELECT outcome, verdict -> 'metrics' -> b.metric AS value FROM verdicts WHERE run_id = r.id ORDER BY id DESC LIMIT 1
                       ) v WHERE r.job_id = j.id AND NOT r.superseded AND v.outcome IN ('pass', 'fail') AND v.value IS NOT NULL
                   ) seen WHERE j.bisection_id = b.id ORDER BY j.id
               )
           ) AS "bisection!: Json<Bisection>"
           FROM bisections b JOIN projects p ON p.id = b.project_id LEFT JOIN hosts h ON h.id = b.host_id
           WHERE coalesce(b.id = $1, true) AND coalesce(p.name = ANY ($2), true) ORDER BY b.id DESC LIMIT 50"#,
        id,
        projects,
    );
    Ok(unwrapped(bisections.fetch_all(db).await?))
}
