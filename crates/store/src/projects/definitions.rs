//! The `[metric.NAME]` tables of a project's default branch, as they were last read.

use pacegate_api::ProjectId;
use pacegate_frames::metric::ProjectMetrics;
use sqlx::PgExecutor;

use crate::Result;

pub async fn in_force(db: impl PgExecutor<'_>, project_id: ProjectId) -> Result<ProjectMetrics> {
    Ok(stored(db, project_id).await?.unwrap_or_default())
}

/// Nothing while the default branch has no configuration.
pub(super) async fn stored(db: impl PgExecutor<'_>, project_id: ProjectId) -> Result<Option<ProjectMetrics>> {
    let metrics = sqlx::query_scalar!("SELECT metrics FROM projects WHERE id = $1", project_id.0);
    Ok(metrics.fetch_optional(db).await?.flatten().map(|json| json.0))
}
