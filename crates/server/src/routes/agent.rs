//! The API that agents use. Every route needs the agent role.

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use futures_util::TryStreamExt;
use pacegate_api::Host;
use pacegate_api::agent::{
    CalibrationReport, CheckedOut, Finish, Heartbeat, HeartbeatReply, HostReport, Identity, Orders, Upload,
};
use pacegate_frames::text::check_name;
use pacegate_plan::git::GitAccess;
use pacegate_plan::plan::Slot;
use pacegate_plan::run::RunRecord;
use pacegate_store::comparisons::{self, Part};
use pacegate_store::{StoreError, Topic, artifacts, dispatch, hosts, leases, projects};
use tokio_util::io::StreamReader;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::auth::Agent;
use crate::error::{AppError, Json, Path, Query, Result};
use crate::{App, chores, github, judging};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(report_host))
        .routes(routes!(report_calibration))
        .routes(routes!(take_orders))
        .routes(routes!(heartbeat))
        .routes(routes!(lend_git_access))
        .routes(routes!(end_git_access))
        .routes(routes!(upload_artifact))
        .routes(routes!(report_run))
        .routes(routes!(is_unclear))
        .routes(routes!(finish_attempt))
}

fn check_identity(identity: &Identity) -> Result<()> {
    check_name("host", &identity.name).and(check_name("host key", &identity.key)).map_err(AppError::invalid)
}

/// Enrols a host, or brings its fingerprint and qualification up to date.
#[utoipa::path(post, path = "/agent/reports", request_body = HostReport, responses((status = OK, body = Host)))]
async fn report_host(
    State(app): State<App>,
    Agent(agent): Agent,
    Json(report): Json<HostReport>,
) -> Result<Json<Host>> {
    check_identity(&report.identity)?;
    report.labels.iter().try_for_each(|label| check_name("label", label)).map_err(AppError::invalid)?;
    let host = &report.qualification;
    host.rules.check().map_err(AppError::invalid)?;
    if host.qualified != host.failures.is_empty() {
        return Err(AppError::invalid("a host is qualified exactly when it has no failures"));
    }
    Ok(Json(hosts::report(&app.db, agent.token_id, &report).await?))
}

/// Completes a qualification.
#[utoipa::path(post, path = "/agent/calibrations", request_body = CalibrationReport, responses((status = OK, body = Host)))]
async fn report_calibration(
    State(app): State<App>,
    Agent(agent): Agent,
    Json(report): Json<CalibrationReport>,
) -> Result<Json<Host>> {
    check_identity(&report.identity)?;
    Ok(Json(hosts::record_calibration(&app.db, agent.token_id, &report).await?))
}

/// Says what the host should do next, and leases it a job if that is it. Waits a while for something.
#[utoipa::path(post, path = "/agent/orders", request_body = Identity, responses((status = OK, body = Orders)))]
async fn take_orders(
    State(app): State<App>,
    Agent(agent): Agent,
    Json(identity): Json<Identity>,
) -> Result<Json<Orders>> {
    check_identity(&identity)?;
    let mut waiting = app.notices.about(Topic::Work, app.timing.hold());
    loop {
        let orders =
            dispatch::next(&app.db, agent.token_id, &identity, app.timing.affinity_wait.as_secs_f64())
                .await?;
        if !matches!(orders, Orders::Idle) || !waiting.next().await {
            return Ok(Json(orders));
        }
    }
}

/// Keeps a lease alive.
#[utoipa::path(post, path = "/agent/leases/{id}/heartbeat", params(("id" = i64, Path)), request_body = Heartbeat, responses((status = OK, body = HeartbeatReply)))]
async fn heartbeat(
    State(app): State<App>,
    Agent(agent): Agent,
    Path(id): Path<i64>,
    Json(beat): Json<Heartbeat>,
) -> Result<Json<HeartbeatReply>> {
    let mut waiting = app.notices.for_jobs(app.timing.hold());
    let (lease, mut is_wanted) = leases::heartbeat(&app.db, id, agent.token_id, &beat).await?;
    while is_wanted && beat.hold && waiting.next(lease.job_id).await {
        is_wanted = leases::is_wanted(&app.db, lease).await?;
    }
    Ok(Json(HeartbeatReply { stop: !is_wanted }))
}

/// Lends a token that reads the job's repository and its allowed submodules. Null where the host's own
/// git credentials apply.
#[utoipa::path(post, path = "/agent/leases/{id}/git-access", params(("id" = i64, Path)), responses((status = OK, body = Option<GitAccess>)))]
async fn lend_git_access(
    State(app): State<App>,
    Agent(agent): Agent,
    Path(id): Path<i64>,
) -> Result<Json<Option<GitAccess>>> {
    let lease = leases::held_by(&app.db, id, agent.token_id).await?;
    let project = projects::named(&app.db, &leases::project_to_check_out(&app.db, lease).await?).await?;
    Ok(Json(github::lend_access(&app, &project.repo, project.github.as_deref(), &project.submodules).await?))
}

/// Revokes that token. The lease gets no other.
#[utoipa::path(post, path = "/agent/leases/{id}/checked-out", params(("id" = i64, Path)), request_body = CheckedOut, responses((status = OK)))]
async fn end_git_access(
    State(app): State<App>,
    Agent(agent): Agent,
    Path(id): Path<i64>,
    Json(CheckedOut { token }): Json<CheckedOut>,
) -> Result<Json<()>> {
    leases::note_checkout(&app.db, leases::held_by(&app.db, id, agent.token_id).await?).await?;
    Ok(Json(github::required_link(&app).await?.api.revoke(&token).await?))
}

/// Stores one file of the job's artifact set.
#[utoipa::path(put, path = "/agent/leases/{id}/artifacts", params(("id" = i64, Path), Upload), request_body(content_type = "application/octet-stream"), responses((status = OK)))]
async fn upload_artifact(
    State(app): State<App>,
    Agent(agent): Agent,
    Path(id): Path<i64>,
    Query(upload): Query<Upload>,
    body: Body,
) -> Result<()> {
    let lease = leases::held_by(&app.db, id, agent.token_id).await?;
    let _chore = chores::turn().await;
    let content = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
    match artifacts::upload(&app.db, lease, &upload.path, &upload.sha256, content).await {
        Err(StoreError::Io(error)) => {
            Err(AppError::new(StatusCode::REQUEST_TIMEOUT, format!("the upload broke off: {error}")))
        }
        stored => Ok(stored?),
    }
}

/// Reports a run whose files are uploaded. It is judged before the answer comes, which is its id if it is new.
#[utoipa::path(post, path = "/agent/leases/{id}/runs", params(("id" = i64, Path)), request_body = RunRecord, responses((status = OK, body = Option<i64>)))]
async fn report_run(
    State(app): State<App>,
    Agent(agent): Agent,
    Path(id): Path<i64>,
    Json(record): Json<RunRecord>,
) -> Result<Json<Option<i64>>> {
    let lease = leases::held_by(&app.db, id, agent.token_id).await?;
    judging::accept_run(&app, lease, record).await.map(Json)
}

/// Whether a comparison still needs more runs of this scenario and preset.
#[utoipa::path(post, path = "/agent/leases/{id}/unclear", params(("id" = i64, Path)), request_body = Slot, responses((status = OK, body = bool)))]
async fn is_unclear(
    State(app): State<App>,
    Agent(agent): Agent,
    Path(id): Path<i64>,
    Json(slot): Json<Slot>,
) -> Result<Json<bool>> {
    let lease = leases::held_by(&app.db, id, agent.token_id).await?;
    let ((plan, _), runs) =
        (leases::terms(&app.db, lease).await?, comparisons::runs_of(&app.db, lease.job_id).await?);
    Ok(Json(!Part::of(&plan, &runs, (&slot.scenario, &slot.preset)).is_settled()))
}

/// Ends the attempt. The server decides the job's outcome from the runs that it has judged.
#[utoipa::path(post, path = "/agent/leases/{id}/finish", params(("id" = i64, Path)), request_body = Finish, responses((status = OK)))]
async fn finish_attempt(
    State(app): State<App>,
    Agent(agent): Agent,
    Path(id): Path<i64>,
    Json(finish): Json<Finish>,
) -> Result<Json<()>> {
    let lease = leases::held_by(&app.db, id, agent.token_id).await?;
    leases::finish(&app.db, lease, &finish).await?;
    tracing::info!(job_id = lease.job_id, ending = %finish.ending, "attempt ended");
    Ok(Json(()))
}
