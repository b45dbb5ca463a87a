//! What monitoring systems, load balancers and READMEs ask.

use std::time::Duration;

use axum::Extension;
use pacegate_api::{Alert, Status};
use pacegate_report::Template;
use pacegate_report::badge::Badge;
use pacegate_store::{jobs, projects, schema};
use serde::Deserialize;

use crate::background::alerting;
use crate::http::metrics::{self, Requests};
use crate::http::prelude::*;

const DATABASE_PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn routes() -> OpenApiRouter<App> {
    api_routes! { show_status; list_alerts }
}

pub(super) fn pages(requests: Requests) -> Router<App> {
    Router::new()
        .route("/healthz", get(readiness))
        .route("/livez", get("ok\n"))
        .route("/metrics", get(scrape).layer(Extension(requests)))
        .route("/projects/{name}/badge.svg", get(badge))
}

/// The server's version and clock, and the caller's rights. Any token may ask.
#[utoipa::path(get, path = "/status", responses((status = OK, body = Status)))]
async fn show_status(Anyone(bearer): Anyone) -> Json<Status> {
    Json(Status {
        version: pacegate_api::VERSION.to_owned(),
        time: chrono::Utc::now(),
        caller: bearer.name,
        role: bearer.role,
        projects: bearer.projects,
    })
}

/// The hosts that are unqualified or offline, a queue that is stalled, and remotes that cannot be polled.
#[utoipa::path(get, path = "/alerts", responses((status = OK, body = Vec<Alert>)))]
async fn list_alerts(app: App, Reader(sight): Reader) -> Result<Json<Vec<Alert>>> {
    Ok(Json(sight.show(alerting::current(&app).await?)))
}

async fn readiness(app: App) -> (StatusCode, String) {
    let why_not = match tokio::time::timeout(DATABASE_PATIENCE, schema::version(&app.db)).await {
        _ if app.shutdown.is_cancelled() => "the server is stopping",
        Ok(Ok(Some(version))) if version == schema::own_version() => {
            return (StatusCode::OK, "ok\n".to_owned());
        }
        Ok(Ok(Some(version))) if version > schema::own_version() => schema::NEWER,
        Ok(Ok(_)) => "the database has yet to be migrated",
        _ => "the database cannot be reached",
    };
    (StatusCode::SERVICE_UNAVAILABLE, format!("{why_not}\n"))
}

async fn scrape(app: App, Extension(requests): Extension<Requests>, _: Reader) -> Result<impl IntoResponse> {
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, format)], metrics::scrape(&app, requests).await?))
}

#[derive(Deserialize)]
struct BadgeQuery {
    target: Option<String>,
    branch: Option<String>,
}

async fn badge(
    app: App,
    reader: Result<ProjectReader>,
    Path(name): Path<String>,
    Query(query): Query<BadgeQuery>,
) -> Result<impl IntoResponse> {
    let is_open = app.public_badges
        && reader.as_ref().err().is_none_or(|refusal| refusal.kind != ErrorKind::TooFrequent);
    let project = if is_open {
        // The usual message would list the other projects.
        let found = projects::list(&app.db).await?.into_iter().find(|project| project.name == name);
        found.ok_or_else(|| AppError::new(ErrorKind::NotFound, "there is no such project"))?
    } else {
        reader?.project(&name).await?
    };
    let branch = crate::trends::branch(&app, &project, query.branch.as_deref()).await?;
    let mut latest = jobs::branch_status::of_branch(&app.db, project.id, branch.map(|it| it.id)).await?;
    // A broken configuration has no plan, and stands for every target.
    latest.retain(|job| {
        job.planned_runs == 0 || query.target.as_ref().is_none_or(|target| *target == job.target)
    });
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], Badge::of(&latest).render().map_err(AppError::internal)?))
}
