//! The API for projects and their trends.

use axum::extract::State;
use axum::http::StatusCode;
use pacegate_api::{Job, NewProject, Project, Trend};
use pacegate_core::git::Revision;
use pacegate_core::metric::Metric;
use pacegate_core::text::{check_name, excerpt};
use pacegate_store::{projects, trends};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::auth::Admin;
use crate::error::{AppError, Json, Path, Query, Result};
use crate::scope::ProjectReader;
use crate::{App, github, mirror};

const DEFAULT_WORKFLOW: &str = "frame-pacing.yml";
const MAX_SUBMODULES: usize = 100;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_projects, add_project))
        .routes(routes!(show_project, replace_project))
        .routes(routes!(read_trends))
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct TrendQuery {
    /// `interval_p95_ms` by default.
    metric: Option<Metric>,
    /// Only commits before this position.
    pub before: Option<i32>,
    /// How many measured commits: 60 by default, and at most 1000.
    commits: Option<u32>,
}

impl TrendQuery {
    pub(super) fn metric(&self) -> Metric {
        self.metric.unwrap_or(Metric::IntervalP95Ms)
    }

    /// Unless a metric was asked for, the one that makes the project red.
    pub(super) fn showing_failure_of(self, standing: &[Job]) -> Self {
        Self { metric: self.metric.or_else(|| standing.iter().find_map(Job::failed_metric)), ..self }
    }

    pub(super) fn commits(&self) -> u32 {
        self.commits.unwrap_or(60).clamp(1, 1000)
    }

    pub(super) async fn read(&self, app: &App, project: &Project) -> Result<Vec<Trend>> {
        Ok(trends::read(&app.db, project.id, self.metric(), self.before, self.commits()).await?)
    }
}

/// Lists the projects.
#[utoipa::path(get, path = "/projects", responses((status = OK, body = Vec<Project>)))]
async fn list_projects(reader: ProjectReader) -> Result<Json<Vec<Project>>> {
    Ok(Json(reader.projects().await?))
}

/// Adds a project, once its repository has been read. Needs the admin role.
#[utoipa::path(post, path = "/projects", request_body = NewProject, responses((status = CREATED, body = Project)))]
async fn add_project(
    State(app): State<App>,
    _: Admin,
    Json(new): Json<NewProject>,
) -> Result<(StatusCode, Json<Project>)> {
    Ok((StatusCode::CREATED, Json(add(&app, new).await?)))
}

pub(super) async fn add(app: &App, mut new: NewProject) -> Result<Project> {
    let (default_branch, github_id) = check(app, &mut new).await?;
    Ok(projects::add(&app.db, &new, &default_branch, github_id).await?)
}

/// Shows one project.
#[utoipa::path(get, path = "/projects/{name}", params(("name" = String, Path)), responses((status = OK, body = Project)))]
async fn show_project(reader: ProjectReader, Path(name): Path<String>) -> Result<Json<Project>> {
    Ok(Json(reader.project(&name).await?))
}

/// Replaces a project's settings, and keeps its history. Needs the admin role.
#[utoipa::path(put, path = "/projects/{name}", params(("name" = String, Path)), request_body = NewProject, responses((status = OK, body = Project)))]
async fn replace_project(
    State(app): State<App>,
    _: Admin,
    Path(name): Path<String>,
    Json(mut new): Json<NewProject>,
) -> Result<Json<Project>> {
    if projects::named(&app.db, &name).await?.name != new.name {
        return Err(AppError::invalid("a project cannot be renamed"));
    }
    let (default_branch, github_id) = check(&app, &mut new).await?;
    Ok(Json(projects::replace(&app.db, &new, &default_branch, github_id).await?))
}

/// One metric across the default branch's commits, for each scenario, preset and host.
#[utoipa::path(get, path = "/projects/{name}/trends", params(("name" = String, Path), TrendQuery), responses((status = OK, body = Vec<Trend>)))]
async fn read_trends(
    State(app): State<App>,
    reader: ProjectReader,
    Path(name): Path<String>,
    Query(query): Query<TrendQuery>,
) -> Result<Json<Vec<Trend>>> {
    Ok(Json(query.read(&app, &reader.project(&name).await?).await?))
}

/// Tidies the settings, and returns the default branch and the repository's id.
async fn check(app: &App, new: &mut NewProject) -> Result<(Revision, Option<i64>)> {
    check_name("project", &new.name).map_err(AppError::invalid)?;
    let submodules = new.submodules.as_deref().unwrap_or_default();
    new.github.iter().chain(submodules).try_for_each(|name| github::check_repository_name(name))?;
    let owner = |name: &String| name.split('/').next().map(str::to_lowercase);
    if submodules.len() > MAX_SUBMODULES
        || submodules.iter().any(|name| owner(name) != new.github.as_ref().and_then(owner))
    {
        return Err(AppError::invalid(format!(
            "one token reads up to {MAX_SUBMODULES} submodules, all with the same owner as the project's GitHub repository"
        )));
    }
    if new.workflows.is_empty() {
        new.workflows.push(DEFAULT_WORKFLOW.to_owned());
    }
    for workflow in &mut new.workflows {
        *workflow = excerpt(workflow.rsplit('/').next().unwrap_or_default(), 255);
    }
    let github_id = github::setup::repository_id(app, new.github.as_deref()).await?;
    // With the submodules, so that one which the App cannot read is found out now.
    let access = github::lend_access(app, &new.repo, new.github.as_deref(), submodules).await?;
    Ok((mirror::default_branch(&new.repo, access.as_ref(), new.default_branch.as_ref()).await?, github_id))
}
