//! The dashboard: gathers each page's data and hands it to the report crate.

use std::pin::pin;

use futures_util::{StreamExt, TryStreamExt, stream};
use pacegate_analysis::view::ViewQuery;
use pacegate_api::{
    DeliveryFilter, JobFilter, JobId, JobState, Project, RegressionFilter, RegressionState, RunId,
    UploadFilter,
};
use pacegate_frames::metric::Metric;
use pacegate_plan::standard_of_iron::{CREATION_SITES_FILE, traced_folder};
use pacegate_report::ASSETS;
use pacegate_report::pages::{self, BranchStatus, MetricMenu};
use pacegate_store::github::deliveries;
use pacegate_store::jobs::queue;
use pacegate_store::projects::{branches, triggers, waivers};
use pacegate_store::regressions::mutes;
use pacegate_store::runs::{blobs, uploads};
use pacegate_store::{hosts, jobs, trends};
use serde::Deserialize;

use super::hosts::{detail, with_track_records};
use super::projects::tracked_standings;
use super::{profiler, screenshots};
use crate::http::prelude::*;
use crate::http::responses::PageError;
use crate::http::scope::Opened;
use crate::source_links;
use crate::trends::{TrendQuery, metrics};

const JOBS_PER_PAGE: u32 = 50;
const JOBS_IN_SHORT_LIST: u32 = 12;
const PROJECTS_AT_ONCE: usize = 3;

pub(super) fn routes() -> Router<App> {
    let mut router = Router::new()
        .route("/", get(overview))
        .route("/projects/{name}", get(project))
        .route("/jobs", get(job_list))
        .route("/jobs/{id}", get(job))
        .route("/runs/{id}", get(run))
        .route("/hosts", get(host_list))
        .route("/hosts/{name}", get(host))
        .route("/deliveries", get(delivery_list).post(replay))
        .fallback(async || PageError::from(AppError::new(ErrorKind::NotFound, "there is no such page")));
    for (path, content_type, content) in ASSETS {
        router = router.route(path, get(async move || ([(header::CONTENT_TYPE, content_type)], content)));
    }
    router
}

fn short_list() -> JobFilter {
    JobFilter { limit: Some(JOBS_IN_SHORT_LIST), ..JobFilter::default() }
}

fn unseen(project: Option<String>, branch: Option<String>) -> RegressionFilter {
    RegressionFilter { project, branch, state: Some(RegressionState::New), before: None }
}

async fn overview(app: App, Visitor { reader, nav }: Visitor) -> PageResult {
    let projects =
        stream::iter(reader.projects().await?).map(|project| branch_status(&app, project, &reader));
    let statuses = projects.buffered(PROJECTS_AT_ONCE).try_collect().await?;
    let open = queue::open_jobs(&app.db).await?;
    let visible: Vec<_> = open.iter().filter(|job| reader.sees(&job.project)).collect();
    let next_up: Vec<JobId> = visible.iter().take(JOBS_IN_SHORT_LIST as usize).map(|job| job.id).collect();
    let running = visible.iter().filter(|job| job.host.is_some()).count();
    let mut open_jobs = reader.show_all(jobs::load(&app.db, &next_up).await?);
    let hosts = hosts::list(&app.db).await?;
    reader.add_outlooks(&mut open_jobs, &hosts, &open);
    let deliveries = if nav.sees_lab {
        deliveries::list(&app.db, &DeliveryFilter::default(), nav.form_token.is_some()).await?
    } else {
        Vec::new()
    };
    render(&pages::Overview {
        nav,
        projects: statuses,
        regressions: reader.regressions(&unseen(None, None)).await?,
        running,
        queued: visible.len() - running,
        open_jobs,
        finished_jobs: reader.jobs(&JobFilter { state: Some(JobState::Finished), ..short_list() }).await?,
        hosts: reader.sight(None).show(hosts),
        deliveries: reader.sight(None).show(deliveries),
    })
}

async fn branch_status(app: &App, project: Project, reader: &ProjectReader) -> Result<BranchStatus> {
    let sight = reader.sight(&*project.name);
    let jobs = sight.show(jobs::branch_status::of_project(&app.db, project.id).await?);
    let trends = TrendQuery::default().showing_failure_of(&jobs).read_most_urgent(app, &project).await?;
    let tracked = sight.show(tracked_standings(app, &project).await?);
    Ok(BranchStatus { jobs, tracked, trends: sight.show(trends), project: sight.show(project) })
}

async fn project(
    app: App,
    Visitor { reader, nav }: Visitor,
    Path(name): Path<String>,
    query: Result<Query<TrendQuery>>,
) -> PageResult {
    let (project, Query(query)) = (reader.project(&name).await?, query?);
    let query = query.checked(&app, &project).await?;
    // Any other branch has only trends of its own.
    let branch = match query.filters()[3].filter(|&name| name != project.default_branch.as_str()) {
        Some(name) => branches::named(&app.db, project.id, name).await?,
        None => None,
    };
    let (branch_id, branch_name) = branch.as_ref().map(|it| (it.id, it.name.to_string())).unzip();
    let gate = branch_name.clone().unwrap_or_else(|| project.default_branch.to_string());
    let charts = async {
        let status = jobs::branch_status::of_branch(&app.db, project.id, branch_id).await?;
        let query = query.showing_failure_of(&status);
        let [scenario, preset, host, _] = query.filters();
        let (trends, metrics) = tokio::try_join!(
            query.read_for_charts(&app, &project),
            metrics::list(&app, &project, branch_id, &status, [scenario, preset, host])
        )?;
        Ok::<_, AppError>((trends, metrics, status, query))
    };
    let (db, own) = (&app.db, Some(name));
    let lists = async {
        Ok((
            reader.jobs(&JobFilter { project: own.clone(), ..short_list() }).await?,
            reader.regressions(&unseen(own.clone(), Some(gate.clone()))).await?,
            uploads::list(db, &UploadFilter { project: own.clone(), before: None }, None).await?,
        ))
    };
    let settings = async {
        let choices = trends::choices(db, project.id).await?;
        let (mutes, mut waivers) = (mutes::list(db, project.id).await?, waivers::list(db, project.id).await?);
        waivers.retain(|stored| stored.waiver.branch == branch_name);
        Ok((choices, mutes, waivers, triggers::list(db, Some(project.id)).await?))
    };
    let ((trends, metrics, status, query), (jobs, regressions, uploads), (choices, mutes, waivers, triggers)) =
        tokio::try_join!(charts, lists, settings)?;
    let sight = reader.sight(&*project.name);
    render(&pages::ProjectPage {
        nav: sight.show(nav),
        branch,
        tracked: if project.track.is_empty() {
            Vec::new()
        } else {
            branches::tracked(db, project.id).await?
        },
        status: sight.show(status),
        menu: MetricMenu { shown: query.metric(), metrics: sight.show(metrics) },
        trends: sight.show(trends),
        commits_per_page: query.commits(),
        before: query.before,
        filters: query.filters().map(|it| it.unwrap_or_default().to_owned()),
        choices,
        mutes: sight.show(mutes),
        regressions,
        triggers: sight.show(triggers),
        waivers: sight.show(waivers),
        today: chrono::Utc::now().date_naive(),
        has_uploads: !uploads.is_empty(),
        jobs,
        project: sight.show(project),
    })
}

async fn job_list(Visitor { reader, nav }: Visitor, filter: Result<Query<JobFilter>>) -> PageResult {
    let filter = JobFilter { limit: Some(JOBS_PER_PAGE), ..filter?.0 };
    let jobs = reader.jobs(&filter).await?;
    let older = jobs.get(JOBS_PER_PAGE as usize - 1).map(|last| JobFilter {
        before: Some(last.id),
        limit: None,
        ..filter.clone()
    });
    let older_query = older.and_then(|older| serde_urlencoded::to_string(older).ok());
    render(&pages::JobList { nav, filter, jobs, older_query })
}

async fn job(app: App, Visitor { reader, nav }: Visitor, id: Result<Path<JobId>>) -> PageResult {
    let job = reader.job_with_outlook(id?.0).await?;
    let (sight, mut artifacts) = (reader.sight(&*job.project), reader.artifacts(&job.project, job.id).await?);
    artifacts.retain(|artifact| !screenshots::lies_among_screenshots(artifact));
    let log = sight.show(jobs::log(&app.db, job.id).await?);
    render(&pages::JobPage { nav: sight.show(nav), job, log, artifacts })
}

async fn run(
    app: App,
    Visitor { reader, nav }: Visitor,
    id: Result<Path<RunId>>,
    query: Result<Query<ViewQuery>>,
) -> PageResult {
    let Opened { run, captured, sight } = reader.run(id?.0).await?;
    let sources = source_links::at(&app, &reader.project(&run.project).await?, &run.sha, &sight).await?;
    let profiler = sight.show(profiler::for_page(&app, &captured, query?.0, sources).await?);
    let mut artifacts = reader.artifacts(&run.project, run.job_id).await?;
    let gallery = screenshots::gallery(&run, &artifacts);
    artifacts.retain(|artifact| !screenshots::lies_among_screenshots(artifact));
    let has_asset_work = run
        .verdict
        .checks
        .get(&Metric::POST_PLAYABLE_ASSET_WORK)
        .is_some_and(|check| check.passed == Some(false));
    let traced = format!("{}/", traced_folder(&run.record.slot.scenario));
    artifacts.retain(|artifact| {
        artifact.run_id == Some(run.id) || (has_asset_work && artifact.path.starts_with(&traced))
    });
    let creation_sites =
        match artifacts.iter().find(|artifact| artifact.path == format!("{traced}{CREATION_SITES_FILE}")) {
            // Its first chunk is more than anyone reads.
            Some(sites) => pin!(blobs::read(app.db.clone(), sites.sha256.clone())).try_next().await?,
            None => None,
        };
    let creation_sites = creation_sites.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    render(&pages::RunPage {
        nav: sight.show(nav),
        keeping: sight.show(pacegate_store::operations::retention::of_run(&app.db, run.id).await?),
        run,
        gallery,
        profiler,
        artifacts,
        creation_sites,
    })
}

async fn host_list(app: App, LabVisitor(Visitor { nav, reader }): LabVisitor) -> PageResult {
    let hosts = with_track_records(&app, hosts::list(&app.db).await?).await?;
    render(&pages::Fleet { nav, hosts: reader.sight(None).show(hosts) })
}

async fn host(
    app: App,
    LabVisitor(Visitor { reader, nav }): LabVisitor,
    Path(name): Path<String>,
) -> PageResult {
    let detail = reader.sight(None).show(detail(&app, &name).await?);
    let next_up: Vec<JobId> = detail.status.queue.iter().take(JOBS_IN_SHORT_LIST as usize).copied().collect();
    render(&pages::HostPage {
        nav,
        queue: reader.show_jobs(jobs::load(&app.db, &next_up).await?).await?,
        jobs: reader.jobs(&JobFilter { host: Some(name), ..short_list() }).await?,
        detail,
    })
}

async fn delivery_list(
    app: App,
    LabVisitor(Visitor { nav, reader }): LabVisitor,
    filter: Result<Query<DeliveryFilter>>,
) -> PageResult {
    let Query(filter) = filter?;
    let deliveries =
        reader.sight(None).show(deliveries::list(&app.db, &filter, nav.form_token.is_some()).await?);
    let older_before = deliveries.get(deliveries::PAGE_LENGTH - 1).map(|last| last.number);
    render(&pages::DeliveryList { nav, state: filter.state, older_before, deliveries })
}

#[derive(Deserialize)]
struct Replay {
    id: String,
}

async fn replay(app: App, AdminForm { admin, fields, .. }: AdminForm<Replay>) -> PageResult {
    let replayed = deliveries::replay(&app.db, &fields.id, &admin.name).await?;
    Ok(Redirect::to(&format!("/deliveries?before={}", replayed.number.successor())).into_response())
}
