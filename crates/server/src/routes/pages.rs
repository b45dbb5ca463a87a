//! The dashboard: gathers each page's data and hands it to the report crate.

use axum::Router;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use pacegate_api::{JobFilter, JobState};
use pacegate_report::pages::{self, ProjectStanding};
use pacegate_report::{ASSETS, Template};
use pacegate_store::{artifacts, deliveries, hosts, jobs, projects, queue, runs, trends};

use super::hosts::{detail, standings};
use super::jobs::{job_with_outlook, jobs_with_outlook};
use super::projects::TrendQuery;
use crate::auth::Reader;
use crate::error::{AppError, Path, Query, Result};
use crate::{App, outlook};

const JOBS_PER_PAGE: u32 = 50;
const JOBS_IN_BRIEF: u32 = 12;

pub(super) fn routes() -> Router<App> {
    let mut router = Router::new()
        .route("/", get(overview))
        .route("/projects/{name}", get(project))
        .route("/jobs", get(job_list))
        .route("/jobs/{id}", get(job))
        .route("/runs/{id}", get(run))
        .route("/hosts", get(host_list))
        .route("/hosts/{name}", get(host))
        .route("/deliveries", get(delivery_list))
        .fallback(async || PageError(AppError::new(StatusCode::NOT_FOUND, "there is no such page")));
    for (path, content_type, content) in ASSETS {
        router = router.route(path, get(async move || ([(header::CONTENT_TYPE, content_type)], content)));
    }
    router
}

pub(super) type PageResult = Result<Response, PageError>;

/// An error shown as a page.
pub(super) struct PageError(AppError);

impl<E: Into<AppError>> From<E> for PageError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let AppError { status, message } = self.0;
        let page = pages::Problem {
            signed_in: false,
            title: status.canonical_reason().unwrap_or("Error"),
            message: &message,
        };
        (status, Html(page.render().unwrap_or_default())).into_response()
    }
}

pub(super) fn render(page: &impl Template) -> PageResult {
    Ok(Html(page.render().map_err(AppError::internal)?).into_response())
}

/// Someone who may read. Anyone else is sent to sign in, and then back here.
struct Visitor {
    signed_in: bool,
}

impl FromRequestParts<App> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Response> {
        match Reader::from_request_parts(parts, app).await {
            Ok(Reader(bearer)) => Ok(Self { signed_in: bearer.is_some() }),
            Err(error) if error.status == StatusCode::UNAUTHORIZED => {
                let next = parts.uri.path_and_query().map_or("/", |path| path.as_str());
                let query = serde_urlencoded::to_string([("next", next)]).unwrap_or_default();
                Err(Redirect::to(&format!("/login?{query}")).into_response())
            }
            Err(error) => Err(PageError(error).into_response()),
        }
    }
}

fn brief() -> JobFilter {
    JobFilter { limit: Some(JOBS_IN_BRIEF), ..JobFilter::default() }
}

async fn overview(State(app): State<App>, Visitor { signed_in }: Visitor) -> PageResult {
    let mut standings = Vec::new();
    for project in projects::list(&app.db).await? {
        let jobs = jobs::standing(&app.db, project.id).await?;
        let trends = TrendQuery::default().showing_failure_of(&jobs).read(&app, &project).await?;
        standings.push(ProjectStanding { jobs, trends, project });
    }
    let open = queue::open_jobs(&app.db).await?;
    let next_up: Vec<i64> = open.iter().take(JOBS_IN_BRIEF as usize).map(|job| job.id).collect();
    let running = open.iter().filter(|job| job.host.is_some()).count();
    let (mut open_jobs, hosts) = (jobs::load(&app.db, &next_up).await?, hosts::list(&app.db).await?);
    outlook::fill_in(&app, &mut open_jobs, &hosts, &open);
    render(&pages::Overview {
        signed_in,
        projects: standings,
        running,
        queued: open.len() - running,
        open_jobs,
        finished_jobs: jobs::list(&app.db, &JobFilter { state: Some(JobState::Finished), ..brief() }).await?,
        hosts,
        deliveries: deliveries::recent(&app.db).await?,
    })
}

async fn project(
    State(app): State<App>,
    Visitor { signed_in }: Visitor,
    Path(name): Path<String>,
    query: Result<Query<TrendQuery>>,
) -> PageResult {
    let (project, Query(query)) = (projects::named(&app.db, &name).await?, query?);
    let standing = jobs::standing(&app.db, project.id).await?;
    let query = query.showing_failure_of(&standing);
    render(&pages::ProjectPage {
        signed_in,
        standing,
        metric: query.metric(),
        metrics: trends::metrics(&app.db, project.id).await?,
        trends: query.read(&app, &project).await?,
        commits_per_page: query.commits(),
        before: query.before,
        jobs: jobs_with_outlook(&app, &JobFilter { project: Some(name), ..brief() }).await?,
        project,
    })
}

async fn job_list(
    State(app): State<App>,
    Visitor { signed_in }: Visitor,
    filter: Result<Query<JobFilter>>,
) -> PageResult {
    let filter = JobFilter { limit: Some(JOBS_PER_PAGE), ..filter?.0 };
    let jobs = jobs_with_outlook(&app, &filter).await?;
    let older = jobs.get(JOBS_PER_PAGE as usize - 1).map(|last| JobFilter {
        before: Some(last.id),
        limit: None,
        ..filter.clone()
    });
    let older_query = older.and_then(|older| serde_urlencoded::to_string(older).ok());
    render(&pages::JobList { signed_in, filter, jobs, older_query })
}

async fn job(State(app): State<App>, Visitor { signed_in }: Visitor, id: Result<Path<i64>>) -> PageResult {
    let job = job_with_outlook(&app, id?.0).await?;
    let (log, artifacts) = (jobs::log(&app.db, job.id).await?, artifacts::of_job(&app.db, job.id).await?);
    render(&pages::JobPage { signed_in, job, log, artifacts })
}

async fn run(State(app): State<App>, Visitor { signed_in }: Visitor, id: Result<Path<i64>>) -> PageResult {
    let run = runs::get(&app.db, id?.0).await?;
    let mut artifacts = artifacts::of_job(&app.db, run.job_id).await?;
    artifacts.retain(|artifact| artifact.run_id == Some(run.id));
    render(&pages::RunPage { signed_in, run, artifacts })
}

async fn host_list(State(app): State<App>, Visitor { signed_in }: Visitor) -> PageResult {
    render(&pages::Fleet { signed_in, hosts: standings(&app, hosts::list(&app.db).await?).await? })
}

async fn host(
    State(app): State<App>,
    Visitor { signed_in }: Visitor,
    Path(name): Path<String>,
) -> PageResult {
    let detail = detail(&app, &name).await?;
    let next_up: Vec<i64> = detail.standing.queue.iter().take(JOBS_IN_BRIEF as usize).copied().collect();
    render(&pages::HostPage {
        signed_in,
        queue: outlook::added_to(&app, jobs::load(&app.db, &next_up).await?).await?,
        jobs: jobs_with_outlook(&app, &JobFilter { host: Some(name), ..brief() }).await?,
        detail,
    })
}

async fn delivery_list(State(app): State<App>, Visitor { signed_in }: Visitor) -> PageResult {
    render(&pages::DeliveryList { signed_in, deliveries: deliveries::recent(&app.db).await? })
}
