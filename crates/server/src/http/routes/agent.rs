//! The API that agents use. Every route needs the agent role.

use axum::body::Body;
use futures_util::TryStreamExt;
use pacegate_api::agent::{
    BuildOffer, Caches, CalibrationReport, CheckedOut, Finish, Heartbeat, HeartbeatReply, HostReport,
    Identity, Orders, SetAside, Upload,
};
use pacegate_api::{Host, LeaseId, RunId};
use pacegate_frames::text::check_name;
use pacegate_lab::comparison::Part;
use pacegate_plan::git::GitAccess;
use pacegate_plan::plan::Slot;
use pacegate_plan::run::RunRecord;
use pacegate_store::jobs::leases::{self, Lease};
use pacegate_store::jobs::{comparisons, scheduling};
use pacegate_store::runs::artifacts;
use pacegate_store::{StoreError, Topic, builds, hosts, projects};
use tokio_util::io::StreamReader;

use crate::http::auth::Agent;
use crate::http::extract::extractor;
use crate::http::prelude::*;
use crate::http::responses::unreadable;
use crate::runs::judging;

pub(super) fn routes() -> OpenApiRouter<App> {
    api_routes! {
        report_host; report_calibration; take_orders; heartbeat; lend_git_access; offer_build; end_git_access;
        upload_artifact; report_run; is_unclear; finish_attempt; report_set_aside; find_unused_caches;
    }
}

/// The lease in the path, which the agent holds.
struct Leased(Lease);

extractor!(Leased, |parts, app| {
    let Agent(agent) = Agent::from_request_parts(parts, app).await?;
    let Path(id) = Path::from_request_parts(parts, app).await?;
    Ok(Self(leases::held_by(&app.db, id, agent.token_id).await?))
});

fn check_identity(identity: &Identity) -> Result<()> {
    check_name("host", &identity.name).and(check_name("host key", &identity.key)).map_err(AppError::invalid)
}

/// Enrols a host, or brings its fingerprint and qualification up to date.
#[utoipa::path(post, path = "/agent/reports", request_body = HostReport, responses((status = OK, body = Host)))]
async fn report_host(app: App, Agent(agent): Agent, Json(report): Json<HostReport>) -> Result<Json<Host>> {
    check_identity(&report.identity)?;
    report.labels.iter().try_for_each(|label| check_name("label", label)).map_err(AppError::invalid)?;
    let host = &report.qualification;
    host.rules.check().map_err(AppError::invalid)?;
    if host.qualified != host.failures.is_empty() {
        return Err(AppError::invalid("a host is qualified exactly when it has no failures"));
    }
    Ok(Json(hosts::reports::report(&app.db, agent.token_id, &report).await?))
}

/// Completes a qualification.
#[utoipa::path(post, path = "/agent/calibrations", request_body = CalibrationReport, responses((status = OK, body = Host)))]
async fn report_calibration(
    app: App,
    Agent(agent): Agent,
    Json(report): Json<CalibrationReport>,
) -> Result<Json<Host>> {
    check_identity(&report.identity)?;
    Ok(Json(hosts::reports::record_calibration(&app.db, agent.token_id, &report).await?))
}

/// Says what the host should do next, and leases it a job if that is it. Waits a while for something.
#[utoipa::path(post, path = "/agent/orders", request_body = Identity, responses((status = OK, body = Orders)))]
async fn take_orders(app: App, Agent(agent): Agent, Json(identity): Json<Identity>) -> Result<Json<Orders>> {
    check_identity(&identity)?;
    let mut waiting = app.wakeups.about(Topic::Work, app.timing.poll_timeout());
    loop {
        let orders =
            scheduling::next(&app.db, agent.token_id, &identity, app.timing.affinity_wait.as_secs_f64())
                .await?;
        if !matches!(orders, Orders::Idle) || !waiting.next().await {
            return Ok(Json(orders));
        }
    }
}

/// Keeps a lease alive.
#[utoipa::path(post, path = "/agent/leases/{id}/heartbeat", params(("id" = i64, Path)), request_body = Heartbeat, responses((status = OK, body = HeartbeatReply)))]
async fn heartbeat(
    app: App,
    Agent(agent): Agent,
    Path(id): Path<LeaseId>,
    Json(beat): Json<Heartbeat>,
) -> Result<Json<HeartbeatReply>> {
    let mut waiting = app.wakeups.for_jobs(app.timing.poll_timeout());
    let (lease, mut is_wanted) = leases::heartbeat(&app.db, id, agent.token_id, &beat).await?;
    while is_wanted && beat.hold && waiting.next(lease.job_id).await {
        is_wanted = leases::is_wanted(&app.db, lease).await?;
    }
    Ok(Json(HeartbeatReply { stop: !is_wanted }))
}

/// Lends a token that reads the job's repository and its allowed submodules. Null where the host's own
/// git credentials apply.
#[utoipa::path(post, path = "/agent/leases/{id}/git-access", params(("id" = i64, Path)), responses((status = OK, body = Option<GitAccess>)))]
async fn lend_git_access(app: App, Leased(lease): Leased) -> Result<Json<Option<GitAccess>>> {
    let project = projects::named(&app.db, &leases::project_to_check_out(&app.db, lease).await?).await?;
    Ok(Json(app.github.lend_access(&project.repo, project.github.as_deref(), &project.submodules).await?))
}

/// Revokes that token. The lease gets no other.
#[utoipa::path(post, path = "/agent/leases/{id}/checked-out", params(("id" = i64, Path)), request_body = CheckedOut, responses((status = OK)))]
async fn end_git_access(
    app: App,
    Leased(lease): Leased,
    Json(CheckedOut { token }): Json<CheckedOut>,
) -> Result<Json<()>> {
    leases::note_checkout(&app.db, lease).await?;
    Ok(Json(app.github.required_link().await?.api.revoke(&token).await?))
}

/// Gives the job the stored build that the host would make again, or else the one that it has sent. The answer is
/// whether the job has a build now.
#[utoipa::path(post, path = "/agent/leases/{id}/build", params(("id" = i64, Path)), request_body = BuildOffer, responses((status = OK, body = bool)))]
async fn offer_build(app: App, Leased(lease): Leased, Json(offer): Json<BuildOffer>) -> Result<Json<bool>> {
    Ok(Json(builds::take_offer(&app.db, lease, &offer).await?))
}

/// Stores one file of the job's artifact set.
#[utoipa::path(put, path = "/agent/leases/{id}/artifacts", params(("id" = i64, Path), Upload), request_body(content_type = "application/octet-stream"), responses((status = OK)))]
async fn upload_artifact(
    app: App,
    Leased(lease): Leased,
    Query(upload): Query<Upload>,
    body: Body,
) -> Result<()> {
    let _permit = app.measurement_lock.background_permit().await;
    let content = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
    match artifacts::upload(&app.db, lease, &upload.path, &upload.sha256, content).await {
        Err(StoreError::Io(error)) => {
            Err(unreadable(StatusCode::REQUEST_TIMEOUT, format!("the upload broke off: {error}")))
        }
        stored => Ok(stored?),
    }
}

/// Reports a run whose files are uploaded. It is judged before the answer comes, which is its id if it is new.
#[utoipa::path(post, path = "/agent/leases/{id}/runs", params(("id" = i64, Path)), request_body = RunRecord, responses((status = OK, body = Option<i64>)))]
async fn report_run(
    app: App,
    Leased(lease): Leased,
    Json(record): Json<RunRecord>,
) -> Result<Json<Option<RunId>>> {
    judging::accept_run(&app, lease, record).await.map(Json)
}

/// Whether a comparison still needs more runs of this scenario and preset.
#[utoipa::path(post, path = "/agent/leases/{id}/unclear", params(("id" = i64, Path)), request_body = Slot, responses((status = OK, body = bool)))]
async fn is_unclear(app: App, Leased(lease): Leased, Json(slot): Json<Slot>) -> Result<Json<bool>> {
    let ((plan, _), runs) =
        (leases::terms(&app.db, lease).await?, comparisons::runs_of(&app.db, lease.job_id).await?);
    Ok(Json(!Part::of(&plan, &runs, (&slot.scenario, &slot.preset)).is_settled()))
}

/// Ends the attempt. The server decides the job's outcome from the runs that it has judged.
#[utoipa::path(post, path = "/agent/leases/{id}/finish", params(("id" = i64, Path)), request_body = Finish, responses((status = OK)))]
async fn finish_attempt(app: App, Leased(lease): Leased, Json(finish): Json<Finish>) -> Result<Json<()>> {
    leases::finish(&app.db, lease, &finish).await?;
    tracing::info!(job_id = lease.job_id.0, ending = %finish.ending, "attempt ended");
    Ok(Json(()))
}

/// Tells the lease's job that results stay on the host, or that they are deleted there.
#[utoipa::path(post, path = "/agent/leases/{id}/set-aside", params(("id" = i64, Path)), request_body = SetAside, responses((status = OK)))]
async fn report_set_aside(app: App, Leased(lease): Leased, Json(news): Json<SetAside>) -> Result<Json<()>> {
    Ok(Json(leases::note_set_aside(&app.db, lease, &news).await?))
}

/// Which of these caches are of projects that have been deleted or renamed.
#[utoipa::path(post, path = "/agent/unused-caches", request_body = Caches, responses((status = OK, body = Caches)))]
async fn find_unused_caches(app: App, _: Agent, Json(mut caches): Json<Caches>) -> Result<Json<Caches>> {
    let known = projects::list(&app.db).await?;
    caches.projects.retain(|name| known.iter().all(|project| project.name != *name));
    Ok(Json(caches))
}
