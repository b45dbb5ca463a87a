//! Reads trends as someone asked for them, with what each change of host did.

use itertools::Itertools;
use pacegate_analysis::shift::{self, Samples};
use pacegate_api::{HostEffect, Job, Project, Trend, TrendPoint};
use pacegate_core::git::Revision;
use pacegate_core::metric::Metric;
use pacegate_store::commits;
use pacegate_store::trends::{self, Branch, Reach};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::App;
use crate::error::{AppError, Result};

const MAX_BRANCH_COMMITS: u32 = 2000;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct TrendQuery {
    /// `interval_p95_ms` by default.
    pub metric: Option<Metric>,
    /// Only commits before this position.
    pub before: Option<i32>,
    /// How many measured commits: 60 by default, and at most 1000.
    pub commits: Option<u32>,
    pub scenario: Option<String>,
    pub preset: Option<String>,
    pub host: Option<String>,
    /// Its own commits follow those that it shares with the default branch.
    pub branch: Option<String>,
}

impl TrendQuery {
    pub(crate) fn metric(&self) -> Metric {
        self.metric.unwrap_or(Metric::IntervalP95Ms)
    }

    /// Unless a metric was asked for, the one that makes the project red.
    pub(crate) fn showing_failure_of(self, standing: &[Job]) -> Self {
        Self { metric: self.metric.or_else(|| standing.iter().find_map(Job::failed_metric)), ..self }
    }

    pub(crate) fn commits(&self) -> u32 {
        self.commits.unwrap_or(60).clamp(1, 1000)
    }

    /// Scenario, preset, host and branch. A form sends an empty text for "all".
    pub(crate) fn filters(&self) -> [Option<&str>; 4] {
        [&self.scenario, &self.preset, &self.host, &self.branch]
            .map(|it| it.as_deref().map(str::trim).filter(|it| !it.is_empty()))
    }

    pub(crate) async fn read(&self, app: &App, project: &Project) -> Result<Vec<Trend>> {
        let [scenario, preset, host, branch] = self.filters();
        let branch = match branch.filter(|&name| name != project.default_branch.as_str()) {
            Some(name) => Some(branch_named(app, project, name).await?),
            None => None,
        };
        let reach = Reach {
            metric: self.metric(),
            before: self.before,
            commits: self.commits(),
            scenario,
            preset,
            host,
            branch,
        };
        let mut trends = trends::read(&app.db, project.id, &reach).await?;
        trends.iter_mut().for_each(|trend| trend.host_effects = host_effects(trend));
        Ok(trends)
    }
}

/// As the repository was when it was last fetched.
async fn branch_named(app: &App, project: &Project, name: &str) -> Result<Branch> {
    let revision = name.parse::<Revision>().map_err(|problem| AppError::invalid(problem.to_string()))?;
    let mirror = app.mirrors.open(project).await;
    let (tip, default_tip) =
        (mirror.resolve(&revision).await?, mirror.resolve(&project.default_branch).await?);
    let own = mirror.line(&tip, Some(&default_tip), Some(MAX_BRANCH_COMMITS)).await?;
    let fork =
        match own.last().map_or(Some(tip.as_str()), |oldest| oldest.parents.first().map(String::as_str)) {
            Some(sha) => commits::find(&app.db, project.id, sha).await?.and_then(|commit| commit.position),
            None => None,
        };
    Ok(Branch {
        fork: fork.unwrap_or(-1),
        shas: own.iter().rev().map(|commit| commit.sha.to_string()).collect(),
    })
}

fn host_effects(trend: &Trend) -> Vec<HostEffect> {
    let series = trend.points.chunk_by(|a, b| (a.position, a.series_id) == (b.position, b.series_id));
    let values = |runs: &[TrendPoint]| runs.iter().map(|run| run.value).collect_vec();
    let effect = |(old, new): (&[TrendPoint], &[TrendPoint])| {
        let samples = Samples {
            before: values(old),
            after: values(new),
            least_change: trend.metric.least_change(old[0].value),
            step: 0.0,
        };
        let is_bridge = old[0].position == new[0].position
            && old[0].epoch < new[0].epoch
            && old[0].workload == new[0].workload;
        is_bridge.then(|| HostEffect {
            sha: new[0].sha.clone(),
            from_epoch: old[0].epoch,
            to_epoch: new[0].epoch,
            shift: shift::once(&samples),
        })
    };
    series.tuple_windows().filter_map(effect).collect()
}
