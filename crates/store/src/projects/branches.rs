//! Tracked branches. Each one's line is the default branch's up to its fork, and then its own commits.

use pacegate_api::{Branch, BranchId, Commit, Project, ProjectId};
use pacegate_frames::metric::ProjectMetrics;
use pacegate_frames::text::printable;
use pacegate_plan::git::{Revision, Sha};
use sqlx::PgExecutor;

use super::commits;
use crate::regressions::series;
use crate::{PgConnection, Result, execute, jsonb};

/// A branch as its repository has it.
pub struct Line<'a> {
    pub name: &'a Revision,
    pub tip: &'a Sha,
    /// The last position that it shares with the default branch, or -1.
    pub fork: i32,
    /// The commits after that, oldest first.
    pub own: &'a [Commit],
    /// The targets and metrics of its tip. Nothing if that has no sound configuration, and then the last ones stay.
    pub defines: Option<(Vec<String>, ProjectMetrics)>,
}

/// In the order in which they were first tracked.
pub async fn tracked(db: impl PgExecutor<'_>, project_id: ProjectId) -> Result<Vec<Branch>> {
    let branches = sqlx::query_as!(
        Branch,
        "SELECT id, name, tip, fork, is_tracked FROM branches WHERE project_id = $1 AND is_tracked ORDER BY id",
        project_id.0
    );
    Ok(branches.fetch_all(db).await?)
}

/// One that is tracked, or was.
pub async fn named(db: impl PgExecutor<'_>, project_id: ProjectId, name: &str) -> Result<Option<Branch>> {
    let branch = sqlx::query_as!(
        Branch,
        "SELECT id, name, tip, fork, is_tracked FROM branches WHERE project_id = $1 AND name = $2",
        project_id.0,
        printable(name)
    );
    Ok(branch.fetch_optional(db).await?)
}

/// Nothing, if the commit is not on that line.
pub async fn position(
    db: impl PgExecutor<'_>,
    project_id: ProjectId,
    branch: Option<BranchId>,
    sha: &Sha,
) -> Result<Option<i32>> {
    let position = sqlx::query_scalar!(
        "SELECT position_on($3, c) FROM commits c WHERE project_id = $1 AND sha = $2",
        project_id.0,
        sha.as_str(),
        branch as _
    );
    Ok(position.fetch_optional(db).await?.flatten())
}

/// The project's patterns as they are now.
pub async fn patterns(db: &mut PgConnection, project_id: ProjectId) -> Result<Vec<String>> {
    Ok(sqlx::query_scalar!("SELECT track FROM projects WHERE id = $1", project_id.0).fetch_one(db).await?)
}

/// Tracks it, with this line. The caller holds [`commits::lock_line`].
pub async fn save(db: &mut PgConnection, project_id: ProjectId, line: &Line<'_>) -> Result<()> {
    let before = named(&mut *db, project_id, line.name.as_str()).await?;
    commits::save(db, project_id, line.own).await?;
    let (targets, metrics) = line.defines.as_ref().map(|(targets, metrics)| (&targets[..], metrics)).unzip();
    let id = sqlx::query_scalar!(
        "INSERT INTO branches AS b (project_id, name, is_tracked, tip, fork, current_targets, metrics) VALUES ($1, $2, true, $3, $4, $5, $6)
         ON CONFLICT (project_id, name) DO UPDATE SET is_tracked = true, tip = $3, fork = $4,
             current_targets = coalesce($5, b.current_targets), metrics = coalesce($6, b.metrics)
         RETURNING id",
        project_id.0,
        line.name.as_str(),
        line.tip.as_str(),
        line.fork,
        targets,
        metrics.map(jsonb),
    );
    let id = id.fetch_one(&mut *db).await?;
    let shas = Vec::from_iter(line.own.iter().map(|commit| commit.sha.to_string()));
    let removed = sqlx::query!(
        "DELETE FROM branch_commits WHERE branch_id = $1 AND sha IN (
             SELECT sha FROM branch_commits WHERE branch_id = $1 EXCEPT SELECT unnest($2::text[])
         )",
        id.0,
        &shas
    );
    let has_lost_some = removed.execute(&mut *db).await?.rows_affected() > 0;
    let added = sqlx::query_scalar!(
        "INSERT INTO branch_commits (branch_id, project_id, sha, position)
         SELECT $1, $2, sha, $4 + place::int FROM unnest($3::text[]) WITH ORDINALITY own (sha, place)
         ON CONFLICT (branch_id, sha) DO NOTHING RETURNING position",
        id.0,
        project_id.0,
        &shas,
        line.fork,
    );
    let first_added = added.fetch_all(&mut *db).await?.into_iter().min();
    let has_only_grown = !has_lost_some && before.is_some_and(|old| old.is_tracked && old.fork == line.fork);
    series::note_branch(db, id, first_added.filter(|_| has_only_grown)).await
}

/// Stops tracking all others. Their lines, jobs and regressions stay.
pub async fn keep_only(
    db: &mut PgConnection,
    project_id: ProjectId,
    names: &[&str],
    left_out: usize,
) -> Result<()> {
    execute!(
        db,
        "WITH counted AS (UPDATE projects SET branches_left_out = $3 WHERE id = $1 AND branches_left_out <> $3)
         UPDATE branches SET is_tracked = false WHERE project_id = $1 AND is_tracked AND name <> ALL ($2)",
        project_id.0,
        names as _,
        left_out as i32,
    )
}

/// After a change of its settings. The next fetch finds those that match anew.
pub(super) async fn drop_unmatched(db: &mut PgConnection, project: &Project) -> Result<()> {
    let tracked = tracked(&mut *db, project.id).await?;
    let names = Vec::from_iter(tracked.iter().map(|it| it.name.as_str()).filter(|name| project.tracks(name)));
    let left_out = if project.track.is_empty() { 0 } else { project.branches_left_out as usize };
    keep_only(db, project.id, &names, left_out).await
}
