//! Which metrics a project has, and which of them someone means.

use itertools::Itertools;
use pacegate_api::{BranchId, Job, MetricSummary, Project};
use pacegate_frames::metric::{self, Metric, Word};
use pacegate_plan::plan::Plan;
use pacegate_store::projects::{definitions, metrics};
use pacegate_store::runs::catch_ups;
use pacegate_store::trends;

use crate::App;
use crate::error::{AppError, Result};

/// Those that were measured or are defined, in order. The latest values are from the runs of `status`, narrowed to
/// a scenario, preset and host.
pub(crate) async fn list(
    app: &App,
    project: &Project,
    branch: Option<BranchId>,
    status: &[Job],
    filters: [Option<&str>; 3],
) -> Result<Vec<MetricSummary>> {
    let (db, id) = (&app.db, project.id);
    let (in_force, measured) =
        (definitions::on_branch(db, id, branch).await?, metrics::measured(db, id).await?);
    let names = measured.into_iter().chain(in_force.iter().map(|it| it.0)).sorted().dedup().collect_vec();
    let mut definitions = metrics::definitions(db, id, branch, &names).await?;
    let unfinished = catch_ups::unfinished(db, id).await?;
    let runs = status.iter().flat_map(|job| &job.runs).map(|run| run.id).collect_vec();
    let latest = trends::worst_values(db, branch, &runs, filters).await?;
    let summary = |metric: Metric| {
        let defined_as = definitions.remove(&metric);
        let definition = metric.defined_by(defined_as.as_ref());
        MetricSummary {
            metric,
            title: definition.title,
            unit: definition.unit.symbol.into_owned(),
            unit_size: definition.unit.size,
            better: definition.better,
            defined_as,
            is_retired: !metric.is_built_in() && in_force.get(metric).is_none(),
            is_catching_up: unfinished.contains(&metric.whole()),
            latest: latest.get(&metric).copied(),
        }
    };
    Ok(names.into_iter().map(summary).collect())
}

/// Refuses a name that the project does not have, and offers the nearest.
pub(crate) async fn named(app: &App, project: &Project, typed: Metric) -> Result<Metric> {
    if typed.is_built_in() && typed.section().is_none() {
        return Ok(typed);
    }
    let in_force = definitions::in_force(&app.db, project.id).await?;
    if in_force.iter().any(|(metric, _)| metric == typed) {
        return Ok(typed);
    }
    let measured = metrics::measured(&app.db, project.id).await?;
    let own = in_force.iter().map(|it| it.0).chain(measured.iter().map(|metric| metric.whole()));
    nearest(typed, own, measured.iter().filter_map(|metric| metric.section()))
}

/// The same among the metrics that a plan measures.
pub(crate) fn named_in(plan: &Plan, typed: Metric) -> Result<Metric> {
    let budgets = plan.scenarios.iter().flat_map(|scenario| &scenario.budgets);
    let sections = plan.scenarios.iter().flat_map(|scenario| &scenario.sections);
    nearest(typed, budgets.flat_map(|it| it.metrics.iter().map(|it| it.0)), sections.map(|it| it.name))
}

fn nearest(
    typed: Metric,
    own: impl Iterator<Item = Metric>,
    sections: impl Iterator<Item = Word>,
) -> Result<Metric> {
    let whole = Metric::built_in().chain(own).unique().collect_vec();
    let in_sections = sections.unique().flat_map(|name| whole.iter().map(move |it| it.in_section(name)));
    metric::nearest(&typed.to_string(), whole.iter().copied().chain(in_sections)).map_err(AppError::invalid)
}
