//! The commits whose check runs may be out of date. A row is added in the transaction that makes it so,
//! and removed once the forge has the news.

use std::time::Duration;

use pacegate_api::{JobId, ProjectId, Unsent, WorkflowRun};
use pacegate_frames::text::printable;
use pacegate_plan::git::Sha;
use pacegate_plan::plan::Selection;
use sqlx::types::Json;

use crate::builds::supplied;
use crate::{PgConnection, PgPool, Result, Topic, execute, from_now, from_row, wake};

/// A change of waivers is reported on this many of the latest commits that failed.
const COMMITS_RULED_AGAIN: i64 = 50;
const JOBS_OF_A_COMMIT: i64 = 500;

pub struct Due {
    pub project: String,
    pub sha: Sha,
    /// The rows that were there before the commit's state was read.
    ids: Vec<i64>,
}

/// A job that a check run may show, with what was asked.
#[derive(Debug, Clone)]
pub struct CheckedJob {
    pub job_id: JobId,
    /// The tracked branch whose gate judges it.
    pub branch: Option<String>,
    /// For a job with a broken configuration, all that the branch of its gate names.
    pub targets: Vec<String>,
    pub selection: Selection,
    pub workflow_runs: Vec<WorkflowRun>,
    pub on_software: bool,
    pub is_cancelled: bool,
    pub for_merge_group: bool,
    /// One of the project's triggers asked for it.
    pub is_triggered: bool,
    part: Option<String>,
    has_plan: bool,
    borrows_config: bool,
}

impl CheckedJob {
    /// Nothing for the full check. Without a plan, only the request says whether it was meant to be.
    pub fn part(&self) -> Option<String> {
        let is_narrowed = !self.has_plan && (self.borrows_config || self.selection.narrows_matrix());
        self.part.clone().or(is_narrowed.then(String::new))
    }
}

/// Queues the check runs that show this job. Call it with each change that they tell of.
///
/// It leaves out a backfill, which would spend the rate limit on commits that nobody is waiting for.
pub(crate) async fn queue_job(db: &mut PgConnection, job_id: JobId) -> Result<()> {
    let added = sqlx::query!(
        "INSERT INTO outbox (project_id, sha) SELECT j.project_id, j.sha FROM jobs j JOIN projects p ON p.id = j.project_id
         LEFT JOIN gitlab_projects g ON g.project_id = p.id
         WHERE j.id = $1 AND coalesce(p.github_id, g.gitlab_id) IS NOT NULL
           AND (j.purpose = 'check' OR j.purpose = 'compare'
                AND (g.gitlab_id IS NOT NULL OR EXISTS (SELECT FROM posts WHERE project_id = p.id AND place = j.sha)))
           AND EXISTS (SELECT FROM request_jobs JOIN requests q ON q.id = request_id WHERE job_id = $1 AND source <> 'backfill')",
        job_id.0
    );
    match added.execute(&mut *db).await?.rows_affected() {
        0 => Ok(()),
        _ => wake(db, Topic::Outbox).await,
    }
}

pub async fn queue_commit(db: &mut PgConnection, project_id: ProjectId, sha: &Sha) -> Result<()> {
    execute!(
        &mut *db,
        "INSERT INTO outbox (project_id, sha) SELECT id, $2 FROM projects
         WHERE id = $1 AND (github_id IS NOT NULL OR id IN (SELECT project_id FROM gitlab_projects))",
        project_id.0,
        sha.as_str()
    )?;
    wake(db, Topic::Outbox).await
}

/// After a change in what the project excuses.
pub(crate) async fn queue_failures(db: &mut PgConnection, project_id: ProjectId) -> Result<()> {
    execute!(
        &mut *db,
        "INSERT INTO outbox (project_id, sha) SELECT $1, sha FROM jobs
         WHERE project_id = $1 AND outcome = 'fail' AND (
             EXISTS (SELECT FROM posts WHERE project_id = $1 AND place = jobs.sha) OR $1 IN (SELECT project_id FROM gitlab_projects)
         )
         GROUP BY sha ORDER BY max(id) DESC LIMIT $2",
        project_id.0,
        COMMITS_RULED_AGAIN
    )?;
    wake(db, Topic::Outbox).await
}

/// For when whatever kept GitHub from accepting them may be over.
pub async fn hasten(db: &mut PgConnection) -> Result<()> {
    execute!(&mut *db, "UPDATE outbox SET due_at = now() WHERE tries > 0")?;
    wake(db, Topic::Outbox).await
}

/// A commit that is waiting out a failure stays so, whatever is added for it.
pub async fn next_due(db: &PgPool) -> Result<Option<Duration>> {
    let seconds = sqlx::query_scalar!(
        "SELECT extract(epoch FROM min(due_at) - now())::float8
         FROM (SELECT max(due_at) AS due_at FROM outbox GROUP BY project_id, sha) commits"
    );
    Ok(from_now(seconds.fetch_one(db).await?))
}

/// Until the transaction ends, no other server gets any: GitHub asks for writes one at a time.
pub async fn claim(db: &mut PgConnection) -> Result<Option<Due>> {
    execute!(&mut *db, "SELECT FROM pg_advisory_xact_lock(hashtext('outbox'), 0)")?;
    let due = sqlx::query_as!(
        Due,
        r#"SELECT p.name AS project, sha AS "sha!", array_agg(o.id ORDER BY o.id) AS "ids!"
           FROM outbox o JOIN projects p ON p.id = project_id GROUP BY project_id, p.name, sha
           HAVING max(due_at) <= clock_timestamp() ORDER BY min(o.id) LIMIT 1"#
    );
    Ok(due.fetch_optional(db).await?)
}

pub async fn finish(db: &mut PgConnection, due: &Due) -> Result<()> {
    execute!(db, "DELETE FROM outbox WHERE id = ANY ($1)", &due.ids)
}

/// Waits for `pause` if given, and else twice as long as last time, up to an hour. GitHub itself gives up
/// on an unfinished check run after 14 days, and so do we.
pub async fn postpone(
    db: &mut PgConnection,
    due: &Due,
    problem: &str,
    pause: Option<Duration>,
) -> Result<()> {
    if let Some(pause) = pause {
        // Its project's other commits would fare no better, and each would hold up those of other projects.
        execute!(
            &mut *db,
            "UPDATE outbox SET due_at = greatest(due_at, clock_timestamp() + make_interval(secs => $2))
             WHERE project_id IN (SELECT project_id FROM outbox WHERE id = ANY ($1))",
            &due.ids,
            pause.as_secs_f64()
        )?;
    }
    execute!(
        db,
        "WITH failed AS (DELETE FROM outbox WHERE id = ANY ($1) RETURNING *)
         INSERT INTO outbox (project_id, sha, created_at, problem, tries, due_at)
         SELECT project_id, sha, min(created_at), $2, CASE WHEN $3::float8 IS NULL THEN max(tries) + 1 ELSE 0 END,
                clock_timestamp() + make_interval(secs => coalesce($3, least(2 * 2 ^ least(max(tries), 20), 3600)))
         FROM failed GROUP BY project_id, sha HAVING max(created_at) > now() - interval '14 days'",
        &due.ids,
        problem,
        pause.map(|pause| pause.as_secs_f64()),
    )
}

pub async fn unsent(db: &PgPool) -> Result<Vec<Unsent>> {
    let unsent = sqlx::query_as!(
        Unsent,
        r#"SELECT p.name AS project, sha, min(o.created_at) AS "since!", max(due_at) AS "next_try_at!", max(problem) AS problem
           FROM outbox o JOIN projects p ON p.id = project_id GROUP BY p.name, sha ORDER BY min(o.created_at) LIMIT 100"#
    );
    Ok(unsent.fetch_all(db).await?)
}

/// Newest first.
pub async fn jobs_of(db: &PgPool, project_id: ProjectId, sha: &Sha) -> Result<Vec<CheckedJob>> {
    let jobs = sqlx::query!(
        r#"SELECT j.id AS job_id, j.part, (array_agg(q.selection ORDER BY q.id DESC))[1] AS "selection!: Json<Selection>",
                  j.plan IS NOT NULL AS "has_plan!", j.config_sha IS NOT NULL AS "borrows_config!",
                  j.cancelled_by IS NOT NULL AS "is_cancelled!", bool_or(q.source = 'merge_group') AS "for_merge_group!",
                  bool_or(q.source IN ('push', 'pull_request', 'merge_group', 'schedule')) AS "is_triggered!",
                  EXISTS (SELECT FROM leases l JOIN epochs e ON e.id = l.epoch_id WHERE l.job_id = j.id AND NOT l.is_build AND e.profile = 'software') AS "on_software!",
                  CASE WHEN t.name IS NULL THEN coalesce(CASE WHEN b.id IS NULL THEN p.current_targets ELSE b.current_targets END, '{default}')
                       ELSE ARRAY[t.name] END AS "targets!", b.name AS "branch?: String",
                  array_agg((workflow_run_id, workflow_run_attempt)) FILTER (WHERE workflow_run_id IS NOT NULL) AS "runs: Vec<(i64, i32)>"
           FROM jobs j JOIN projects p ON p.id = j.project_id LEFT JOIN targets t ON t.id = j.target_id LEFT JOIN branches b ON b.id = j.branch_id
           JOIN request_jobs ON job_id = j.id JOIN requests q ON q.id = request_id AND q.source <> 'backfill'
           WHERE j.project_id = $1 AND j.sha = $2 AND j.purpose = 'check' GROUP BY j.id, t.id, p.id, b.id ORDER BY j.id DESC LIMIT $3"#,
        project_id.0,
        sha.as_str(),
        JOBS_OF_A_COMMIT,
    );
    let jobs = jobs.map(|job| {
        let runs = job.runs.into_iter().flatten().map(|(id, attempt)| WorkflowRun { id, attempt });
        from_row!(job => CheckedJob {
            job_id, branch, targets, selection, on_software, is_cancelled, for_merge_group, is_triggered, part, has_plan, borrows_config;
            workflow_runs: runs.collect(),
        })
    });
    let mut jobs = jobs.fetch_all(db).await?;
    let outweighed =
        supplied::standing_failures(db, &Vec::from_iter(jobs.iter().map(|job| job.job_id))).await?;
    jobs.retain(|job| !outweighed.contains_key(&job.job_id));
    Ok(jobs)
}

/// As the tracked `branch`, or else the default one, named them when it was last read.
pub async fn usual_targets(
    db: &mut PgConnection,
    project_id: ProjectId,
    branch: Option<&str>,
) -> Result<Vec<String>> {
    let targets = sqlx::query_scalar!(
        r#"SELECT coalesce(b.current_targets, p.current_targets, '{default}') AS "targets!"
           FROM projects p LEFT JOIN branches b ON b.project_id = p.id AND b.name = $2 WHERE p.id = $1"#,
        project_id.0,
        branch.map(printable)
    );
    Ok(targets.fetch_one(db).await?)
}
