//! The `[metric.NAME]` tables of a project's branches, as they were last read.

use pacegate_api::{BranchId, ProjectId};
use pacegate_frames::metric::ProjectMetrics;
use sqlx::PgExecutor;

use crate::Result;

/// The default branch's.
pub async fn in_force(db: impl PgExecutor<'_>, project_id: ProjectId) -> Result<ProjectMetrics> {
    Ok(stored(db, project_id).await?.unwrap_or_default())
}

pub async fn on_branch(
    db: impl PgExecutor<'_>,
    project_id: ProjectId,
    branch: Option<BranchId>,
) -> Result<ProjectMetrics> {
    let Some(branch) = branch else { return in_force(db, project_id).await };
    let metrics = sqlx::query_scalar!("SELECT metrics FROM branches WHERE id = $1", branch.0);
    Ok(metrics.fetch_optional(db).await?.flatten().map(|json| json.0).unwrap_or_default())
}

/// Nothing while the default branch has no configuration.
pub(super) async fn stored(db: impl PgExecutor<'_>, project_id: ProjectId) -> Result<Option<ProjectMetrics>> {
    let metrics = sqlx::query_scalar!("SELECT metrics FROM projects WHERE id = $1", project_id.0);
    Ok(metrics.fetch_optional(db).await?.flatten().map(|json| json.0))
}
