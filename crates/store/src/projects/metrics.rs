//! A project's metrics: those that its default branch defines, and those that its runs have measured.

use std::collections::BTreeMap;

use itertools::Itertools;
use pacegate_api::{BranchId, ProjectId, SeriesId};
use pacegate_frames::metric::{Metric, ProjectMetric, ProjectMetrics};
use pacegate_plan::git::Sha;

use super::commits;
use super::definitions::{in_force, on_branch, stored};
use crate::regressions::series;
use crate::runs::catch_ups;
use crate::{PgConnection, PgPool, Result, execute, jsonb};

/// Takes the definitions that the default branch has at `tip`, unless it has moved on since.
pub async fn note(db: &PgPool, project_id: ProjectId, tip: &Sha, metrics: &ProjectMetrics) -> Result<()> {
    if stored(db, project_id).await?.as_ref() == Some(metrics) {
        return Ok(());
    }
    let mut tx = db.begin().await?;
    if commits::lock_line(&mut tx, project_id).await?.is_none_or(|commit| commit.sha != *tip) {
        return Ok(());
    }
    // So each run is either stored before this, and caught up on, or sees the new definitions.
    commits::lock_places(&mut tx, project_id).await?;
    let before = in_force(&mut *tx, project_id).await?;
    execute!(&mut *tx, "UPDATE projects SET metrics = $2 WHERE id = $1", project_id.0, jsonb(metrics))?;
    let is_new = |&(metric, own): &(Metric, &ProjectMetric)| {
        before.get(metric).is_none_or(|old| !old.measures_same_as(own))
    };
    let new = metrics.iter().filter(is_new).map(|(metric, _)| metric).collect_vec();
    if !new.is_empty() {
        catch_ups::add_for_metrics(&mut tx, project_id, &new).await?;
    }
    for (metric, own) in metrics.iter().filter(|&(metric, own)| before.get(metric) != Some(own)) {
        relabel(&mut tx, project_id, metric, own).await?;
    }
    Ok(tx.commit().await?)
}

/// Gives a definition's unit, direction and least change to the series that measure the same.
async fn relabel(
    db: &mut PgConnection,
    project_id: ProjectId,
    metric: Metric,
    own: &ProjectMetric,
) -> Result<()> {
    let changed = sqlx::query!(
        r#"UPDATE series s SET definition = $3, sign = $4 FROM series old
           WHERE old.id = s.id AND s.project_id = $1 AND whole_metric(s.metric) = $2 AND s.measure = measure_of($3)
           RETURNING s.id, s.sign <> old.sign AS "has_turned!""#,
        project_id.0,
        metric as _,
        jsonb(own),
        own.better.sign() as i16,
    );
    let changed = changed.fetch_all(&mut *db).await?;
    let turned: Vec<SeriesId> = changed.iter().filter(|it| it.has_turned).map(|it| it.id).collect();
    execute!(&mut *db, "DELETE FROM blocks WHERE series_id = ANY ($1)", &turned as _)?;
    execute!(
        &mut *db,
        "SELECT FROM unnest($1::bigint[]) id, add_to_blocks(id, 0, 2147483647)",
        &turned as _
    )?;
    series::note(db, &changed.iter().map(|it| it.id).collect_vec()).await
}

/// Those that have a series, in order.
pub async fn measured(db: &PgPool, project_id: ProjectId) -> Result<Vec<Metric>> {
    let metrics = sqlx::query_scalar!(
        r#"SELECT DISTINCT metric AS "metric: Metric" FROM series WHERE project_id = $1"#,
        project_id.0
    );
    Ok(metrics.fetch_all(db).await?.into_iter().sorted().collect())
}

/// The definition that each of these is shown with: the one in force on `branch`, or else the latest that the default branch
/// was measured with, or else any branch's. A built-in metric has none.
pub async fn definitions(
    db: &PgPool,
    project_id: ProjectId,
    branch: Option<BranchId>,
    metrics: &[Metric],
) -> Result<BTreeMap<Metric, ProjectMetric>> {
    if metrics.iter().all(|metric| metric.is_built_in()) {
        return Ok(BTreeMap::new());
    }
    let (in_force, mut found, mut others) =
        (on_branch(db, project_id, branch).await?, BTreeMap::new(), Vec::new());
    for &metric in metrics.iter().filter(|metric| !metric.is_built_in()) {
        match in_force.get(metric) {
            Some(own) => _ = found.insert(metric, own.clone()),
            None => others.push(metric),
        }
    }
    if !others.is_empty() {
        let latest = sqlx::query!(
            r#"SELECT DISTINCT ON (metric) metric AS "metric: Metric", definition AS "definition!" FROM series s
               WHERE project_id = $1 AND metric = ANY ($2) AND definition IS NOT NULL
               ORDER BY metric, EXISTS (SELECT FROM blocks WHERE series_id = s.id) DESC, id DESC"#,
            project_id.0,
            &others as _,
        );
        found.extend(latest.fetch_all(db).await?.into_iter().map(|row| (row.metric, row.definition.0)));
    }
    Ok(found)
}
