//! The API that agents use. Every route needs the agent role.

use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use futures_util::TryStreamExt;
use pacegate_api::Host;
use pacegate_api::agent::{Assignment, Finish, Heartbeat, HeartbeatReply, HostReport, Identity, Upload};
use pacegate_core::run::RunRecord;
use pacegate_core::text::check_name;
use pacegate_store::{artifacts, hosts, leases};
use tokio_util::io::StreamReader;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::auth::Agent;
use crate::error::{AppError, Json, Path, Query, Result};
use crate::{App, judging};

/// Well inside the silence after which a host is offline.
const LONG_POLL: Duration = Duration::from_secs(15);

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(report_host))
        .routes(routes!(take_job))
        .routes(routes!(heartbeat))
        .routes(routes!(upload_artifact))
        .routes(routes!(report_run))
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
    Ok(Json(hosts::report(&app.db, agent.token_id, &report).await?))
}

/// Leases the next matching job. Waits a while for one, and then answers null.
#[utoipa::path(post, path = "/agent/leases", request_body = Identity, responses((status = OK, body = Option<Assignment>)))]
async fn take_job(
    State(app): State<App>,
    Agent(agent): Agent,
    Json(identity): Json<Identity>,
) -> Result<Json<Option<Assignment>>> {
    check_identity(&identity)?;
    let mut wake = app.wake.subscribe();
    let give_up_at = tokio::time::Instant::now() + LONG_POLL;
    loop {
        if let Some(assignment) = leases::grant(&app.db, agent.token_id, &identity).await? {
            return Ok(Json(Some(assignment)));
        }
        let woken =
            app.shutdown.run_until_cancelled(tokio::time::timeout_at(give_up_at, wake.changed())).await;
        if !matches!(woken, Some(Ok(_))) {
            return Ok(Json(None));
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
    let lease = leases::held_by(&app.db, id, agent.token_id).await?;
    Ok(Json(HeartbeatReply { stop: !leases::heartbeat(&app.db, lease, &beat).await? }))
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
    let content = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
    Ok(artifacts::upload(&app.db, lease, &upload.path, &upload.sha256, content).await?)
}

/// Reports a run whose files are uploaded. It is judged before the answer comes.
#[utoipa::path(post, path = "/agent/leases/{id}/runs", params(("id" = i64, Path)), request_body = RunRecord, responses((status = OK)))]
async fn report_run(
    State(app): State<App>,
    Agent(agent): Agent,
    Path(id): Path<i64>,
    Json(record): Json<RunRecord>,
) -> Result<Json<()>> {
    let lease = leases::held_by(&app.db, id, agent.token_id).await?;
    judging::accept_run(&app, lease, record).await.map(Json)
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
    Ok(Json(leases::finish(&app.db, lease, &finish).await?))
}
