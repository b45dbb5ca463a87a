//! A bisection is stored state: its commits, and the ordinary jobs that it has submitted.

use std::collections::HashMap;

use itertools::Itertools;
use pacegate_analysis::bisect::Step;
use pacegate_api::{
    Bisection, BisectionId, BisectionOutcome, BisectionStep, Culprit, EpochId, HostId, JobId, ProjectId,
    RegressionId, RegressionState, SeriesId, Side,
};
use pacegate_frames::metric::{Metric, ProjectMetric};
use pacegate_frames::outcome::JobOutcome;
use pacegate_frames::text::printable;
use pacegate_plan::git::Sha;
use sqlx::types::Json;

use crate::jobs::queue;
use crate::projects::commits;
use crate::{PgConnection, PgPool, Result, StoreError, Topic, execute, from_row, jsonb, regressions, wake};

pub const MAX_SUSPECTS: usize = 5000;
pub const DEFAULT_MINUTES: u32 = 60;
const MAX_OPEN: i64 = 50;

/// What a bisection is asked to do.
#[derive(Debug)]
pub struct BisectionSpec {
    pub project_id: ProjectId,
    pub regression_id: Option<RegressionId>,
    /// The tracked branch under whose gate its jobs are.
    pub branch: Option<String>,
    pub requested_by: String,
    pub scenario: String,
    pub preset: String,
    pub target: String,
    pub host_id: Option<HostId>,
    pub metric: Option<Metric>,
    pub config_sha: Option<Sha>,
    /// The good commit, and then each suspect.
    pub commits: Vec<Sha>,
    pub minutes: u32,
}

/// One whose jobs have all ended.
pub struct Due {
    pub id: BisectionId,
    pub project: String,
    pub spec: BisectionSpec,
}

/// The job of one step.
pub struct StepJob {
    pub job_id: JobId,
    pub step: Json<Step>,
    pub outcome: Option<JobOutcome>,
    pub message: Option<String>,
    /// The commit whose configuration, checkout or build failed, if that is known.
    pub failed_side: Option<Side>,
    pub host_id: Option<HostId>,
    pub epoch_id: Option<EpochId>,
    pub seconds: f64,
}

pub struct Ending {
    pub outcome: BisectionOutcome,
    pub message: String,
    pub culprit: Option<Culprit>,
    pub range: Option<[Sha; 2]>,
}

pub async fn start(db: &mut PgConnection, spec: &BisectionSpec) -> Result<BisectionId> {
    let id = sqlx::query_scalar!(
        "INSERT INTO bisections (project_id, regression_id, requested_by, scenario, preset, target, host_id, metric, config_sha, commits, minutes, branch_id)
         SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, (SELECT id FROM branches WHERE project_id = $1 AND name = $13)
         WHERE (SELECT count(*) FROM bisections WHERE outcome IS NULL AND project_id = $1) < $12 RETURNING id",
        spec.project_id.0, spec.regression_id as _, printable(&spec.requested_by), spec.scenario, spec.preset, spec.target, spec.host_id as _, spec.metric as _,
        spec.config_sha.as_ref().map(Sha::as_str), &spec.commits.iter().map(Sha::to_string).collect_vec(), spec.minutes as i32,
        MAX_OPEN, spec.branch,
    );
    let full =
        || StoreError::Conflict(format!("a project can have {MAX_OPEN} bisections running; cancel one"));
    let id = id.fetch_optional(&mut *db).await?.ok_or_else(full)?;
    wake(db, Topic::Regressions).await.map(|()| id)
}

/// Of its main series' scenario and preset, on that series' host. Without `by`, only a new one whose project wants it.
pub async fn start_for(
    db: &mut PgConnection,
    regression_id: RegressionId,
    by: Option<&str>,
) -> Result<Option<BisectionId>> {
    let found = sqlx::query!(
        r#"SELECT s.project_id, s.scenario, s.preset, e.host_id, t.name AS target,
                  j.config_sha, m.surely_good_sha, m.surely_bad_sha, p.bisect_minutes, g.state,
                  g.branch_id, (SELECT name FROM branches WHERE id = g.branch_id) AS branch,
                  (SELECT min(id) FROM bisections WHERE regression_id = g.id AND outcome IS NULL) AS "running: BisectionId"
           FROM regressions g JOIN projects p ON p.id = g.project_id JOIN moved_series m ON m.regression_id = g.id
           JOIN series s ON s.id = m.series_id JOIN epochs e ON e.id = s.epoch_id
           JOIN runs r ON (r.project_id, r.sha) = (p.id, m.bad_sha) JOIN points ON (run_id, points.series_id) = (r.id, s.id)
           JOIN jobs j ON j.id = r.job_id JOIN targets t ON t.id = j.target_id
           WHERE g.id = $1 ORDER BY m.is_gone, m.rank, m.series_id, j.branch_id IS DISTINCT FROM g.branch_id, r.id DESC LIMIT 1 FOR NO KEY UPDATE OF g"#,
        regression_id.0
    );
    let found = found
        .fetch_optional(&mut *db)
        .await?
        .ok_or_else(|| StoreError::missing("regression", regression_id))?;
    if found.running.is_some()
        || (by.is_none() && (found.bisect_minutes == 0 || found.state != RegressionState::New))
    {
        return Ok(found.running);
    }
    let ends = [found.surely_good_sha.as_str(), found.surely_bad_sha.as_str()];
    let commits = commits::line(db, found.project_id, found.branch_id, ends).await?;
    if !(2..=MAX_SUSPECTS + 1).contains(&commits.len()) {
        return Err(StoreError::Conflict(format!(
            "its commits are no longer on its branch, or are more than {MAX_SUSPECTS}"
        )));
    }
    let spec = from_row!(found => BisectionSpec {
        project_id, branch, scenario, preset, target, config_sha;
        regression_id: Some(regression_id),
        requested_by: by.unwrap_or("pacegate").to_owned(),
        host_id: Some(found.host_id),
        metric: None,
        commits,
        minutes: if found.bisect_minutes == 0 { DEFAULT_MINUTES } else { found.bisect_minutes as u32 },
    });
    start(db, &spec).await.map(Some)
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
    let due = sqlx::query!(
        "SELECT p.name AS project, project_id, regression_id, requested_by, scenario, preset, target, host_id, minutes,
                metric, config_sha, commits, (SELECT name FROM branches WHERE id = b.branch_id) AS branch
         FROM bisections b JOIN projects p ON p.id = b.project_id
         WHERE b.id = $1 AND NOT EXISTS (SELECT FROM jobs WHERE bisection_id = b.id AND state <> 'finished')",
        id.0
    );
    Ok(due.fetch_optional(db).await?.map(|row| {
        let spec = from_row!(row => BisectionSpec {
            project_id, regression_id, requested_by, scenario, preset, target, host_id, metric, config_sha,
            commits, minutes, branch
        });
        Due { id, project: row.project, spec }
    }))
}

/// Oldest first.
pub async fn steps(db: &PgPool, id: BisectionId) -> Result<Vec<StepJob>> {
    let steps = sqlx::query_as!(
        StepJob,
        r#"SELECT j.id AS job_id, j.step AS "step!", j.outcome, j.message, j.failed_side, l.host_id AS "host_id?", l.epoch_id AS "epoch_id?",
                  (SELECT coalesce(extract(epoch FROM sum(coalesce(ended_at, now()) - started_at)), 0)::float8 FROM leases WHERE job_id = j.id AND NOT is_build) AS "seconds!"
           FROM jobs j LEFT JOIN LATERAL (SELECT * FROM leases WHERE job_id = j.id AND NOT is_build ORDER BY fence DESC LIMIT 1) l ON true
           WHERE j.bisection_id = $1 ORDER BY j.id"#,
        id.0
    );
    Ok(steps.fetch_all(db).await?)
}

/// Keeps the host and the metric that its first jobs settled.
pub async fn note_choices(db: &mut PgConnection, id: BisectionId, spec: &BisectionSpec) -> Result<()> {
    execute!(
        db,
        "UPDATE bisections SET host_id = $2, metric = $3, message = NULL WHERE id = $1",
        id.0,
        spec.host_id as _,
        spec.metric as _
    )
}

pub async fn postpone(db: &mut PgConnection, id: BisectionId, problem: &str) -> Result<()> {
    execute!(
        db,
        "UPDATE bisections SET due_at = now() + interval '4 minutes', message = $2 WHERE id = $1",
        id.0,
        printable(problem)
    )
}

/// Its regression's state follows.
pub async fn finish(db: &mut PgConnection, id: BisectionId, ending: &Ending) -> Result<()> {
    let regression = sqlx::query_scalar!(
        "UPDATE bisections SET outcome = $2, message = $3, culprit = $4, range = $5, cancelled_by = coalesce(cancelled_by, (
             SELECT cancelled_by FROM jobs WHERE bisection_id = $1 AND $2 = 'cancelled' ORDER BY id DESC LIMIT 1
         )) WHERE id = $1 AND outcome IS NULL RETURNING regression_id",
        id.0,
        ending.outcome as _,
        printable(&ending.message),
        ending.culprit.as_ref().map(jsonb),
        ending.range.as_ref().map(|range| range.each_ref().map(Sha::to_string).to_vec())
            as Option<Vec<String>>,
    );
    let regression = regression.fetch_optional(&mut *db).await?.flatten();
    for (regression, status, signs) in regressions::lock_statuses(db, regression.as_slice()).await? {
        regressions::save_status(db, regression, &status.after_bisection(ending.outcome, signs)).await?;
    }
    wake(db, Topic::Regressions).await
}

/// The job that verified the regression's culprit, if its latest bisection found one.
pub async fn proof_of(db: &mut PgConnection, regression_id: RegressionId) -> Result<Option<JobId>> {
    let job_id = sqlx::query_scalar!(
        "SELECT (culprit ->> 'job_id')::bigint FROM bisections WHERE regression_id = $1 ORDER BY id DESC LIMIT 1",
        regression_id.0
    );
    Ok(job_id.fetch_optional(db).await?.flatten().map(JobId))
}

/// Moves these series to a new regression. There is none if they have been moved already, or if someone has set a state.
pub async fn split_off(
    db: &mut PgConnection,
    regression_id: RegressionId,
    series_ids: &[SeriesId],
) -> Result<Option<RegressionId>> {
    // A search that is under way would put them back.
    execute!(&mut *db, "SELECT FROM pg_advisory_xact_lock(hashtext('histories'), 0)")?;
    let new = sqlx::query_scalar!(
        r#"WITH new AS (
               INSERT INTO regressions (project_id, branch_id, state, standing) SELECT project_id, branch_id, state, standing FROM regressions
               WHERE id = $1 AND changed_by IS NULL
                 AND EXISTS (SELECT FROM moved_series WHERE regression_id = $1 AND series_id = ANY ($2))
               RETURNING id
           ), moved AS (
               UPDATE moved_series SET regression_id = new.id FROM new WHERE regression_id = $1 AND series_id = ANY ($2)
           )
           SELECT id AS "id!: RegressionId" FROM new"#,
        regression_id.0,
        series_ids as _
    );
    Ok(new.fetch_optional(db).await?)
}

pub async fn cancel(db: &PgPool, id: BisectionId, by: &str) -> Result<()> {
    let mut tx = db.begin().await?;
    stop(&mut tx, id, by).await?;
    Ok(tx.commit().await?)
}

pub(crate) async fn stop(db: &mut PgConnection, id: BisectionId, by: &str) -> Result<()> {
    execute!(
        &mut *db,
        "UPDATE bisections SET cancelled_by = $2 WHERE id = $1 AND outcome IS NULL",
        id.0,
        by
    )?;
    let message = format!("Cancelled by {by}");
    finish(db, id, &Ending { outcome: BisectionOutcome::Cancelled, message, culprit: None, range: None })
        .await?;
    let open = sqlx::query_scalar!(
        "SELECT id FROM jobs WHERE bisection_id = $1 AND state <> 'finished' FOR NO KEY UPDATE",
        id.0
    );
    for job_id in open.fetch_all(&mut *db).await? {
        queue::stop(db, job_id, by).await?;
    }
    Ok(())
}

pub async fn get(db: &PgPool, id: BisectionId) -> Result<Bisection> {
    load(db, Some(id), None).await?.pop().ok_or_else(|| StoreError::missing("bisection", id))
}

/// The latest fifty, of all projects or only of `projects`.
pub async fn list(db: &PgPool, projects: Option<&[String]>) -> Result<Vec<Bisection>> {
    load(db, None, projects).await
}

async fn load(db: &PgPool, id: Option<BisectionId>, projects: Option<&[String]>) -> Result<Vec<Bisection>> {
    let bisections = sqlx::query!(
        r#"SELECT b.id, p.name AS project, regression_id, requested_by, scenario, preset, target, minutes, message, cancelled_by, b.created_at,
                  (SELECT name FROM hosts WHERE id = host_id) AS host, metric, commits[1] AS "good!: Sha",
                  commits[cardinality(commits)] AS "bad!: Sha", cardinality(commits) - 1 AS "suspects!", outcome, culprit, range,
                  (SELECT plan #> ARRAY['scenarios', '0', 'budgets', '0', 'metrics', whole_metric(b.metric)] FROM jobs
                   WHERE bisection_id = b.id ORDER BY id DESC LIMIT 1) AS "defined_as: Json<ProjectMetric>",
                  (SELECT count(*) FROM jobs j JOIN runs r ON r.job_id = j.id WHERE j.bisection_id = b.id) AS "runs!",
                  (SELECT extract(epoch FROM sum(coalesce(l.ended_at, now()) - l.started_at))::float8
                   FROM jobs j JOIN leases l ON l.job_id = j.id WHERE j.bisection_id = b.id AND NOT l.is_build) AS spent_seconds
           FROM bisections b JOIN projects p ON p.id = b.project_id
           WHERE coalesce(b.id = $1, true) AND coalesce(p.name = ANY ($2), true) ORDER BY b.id DESC LIMIT 50"#,
        id as _,
        projects,
    );
    let bisections = bisections.fetch_all(db).await?;
    let mut steps = shown_steps(db, &bisections.iter().map(|row| row.id).collect_vec()).await?;
    let bisections = bisections.into_iter().map(|row| from_row!(row => Bisection {
        id, project, regression_id, requested_by, scenario, preset, target, host, metric, defined_as, good, bad, suspects,
        minutes, runs, outcome, message, cancelled_by, culprit, range, created_at;
        spent_seconds: row.spent_seconds.unwrap_or(0.0),
        steps: steps.remove(&row.id).unwrap_or_default(),
    }));
    Ok(bisections.collect())
}

async fn shown_steps(db: &PgPool, ids: &[BisectionId]) -> Result<HashMap<BisectionId, Vec<BisectionStep>>> {
    let steps = sqlx::query!(
        r#"SELECT b.id, j.id AS job_id, step ->> 'kind' AS "kind!", sha, base_sha,
                  coalesce(j.message, state) AS "status!", state = 'finished' AS "has_ended!", j.cancelled_by, seen.own, seen.base
           FROM bisections b JOIN jobs j ON j.bisection_id = b.id, LATERAL (
               SELECT array_agg(value ORDER BY r.id) FILTER (WHERE NOT is_baseline) AS own,
                      array_agg(value ORDER BY r.id) FILTER (WHERE is_baseline) AS base
               FROM runs r JOIN verdicts v ON v.run_id = r.id, cast(verdict -> 'metrics' ->> b.metric AS float8) value
               WHERE r.job_id = j.id AND NOT superseded AND v.outcome IN ('pass', 'fail') AND value IS NOT NULL
           ) seen WHERE b.id = ANY ($1) ORDER BY j.id"#,
        ids as _
    );
    let steps = steps.map(|row| {
        let step = from_row!(row => BisectionStep {
            job_id, kind, sha, base_sha, status, has_ended, cancelled_by;
            values: row.own.unwrap_or_default(),
            base_values: row.base.unwrap_or_default(),
        });
        (row.id, step)
    });
    Ok(steps.fetch_all(db).await?.into_iter().into_group_map())
}
