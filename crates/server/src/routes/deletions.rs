//! The API for deleting. A request without its confirmation gets 428, and is told what would go.

use axum::extract::State;
use pacegate_api::{Confirmation, Deletion};
use pacegate_store::deletion::Subject;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::auth::Admin;
use crate::deletion::delete;
use crate::error::{Json, Path, Query, Result};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(delete_project))
        .routes(routes!(delete_job))
        .routes(routes!(delete_run))
        .routes(routes!(delete_upload))
        .routes(routes!(delete_file))
        .routes(routes!(delete_host))
}

/// Deletes a project and all that is its own. Its open jobs are cancelled. Needs the admin role.
#[utoipa::path(delete, path = "/projects/{name}", params(("name" = String, Path), Confirmation), responses((status = OK, body = Deletion)))]
async fn delete_project(
    State(app): State<App>,
    Admin(admin): Admin,
    Path(name): Path<String>,
    Query(given): Query<Confirmation>,
) -> Result<Json<Deletion>> {
    delete(&app, Subject::Project(name), given, admin.name).await.map(Json)
}

/// Deletes a job that has ended, with its runs and files. Needs the admin role.
#[utoipa::path(delete, path = "/jobs/{id}", params(("id" = i64, Path), Confirmation), responses((status = OK, body = Deletion)))]
async fn delete_job(
    State(app): State<App>,
    Admin(admin): Admin,
    Path(id): Path<i64>,
    Query(given): Query<Confirmation>,
) -> Result<Json<Deletion>> {
    delete(&app, Subject::Job(id), given, admin.name).await.map(Json)
}

/// Deletes a measured run. Its job keeps its outcome. Needs the admin role.
#[utoipa::path(delete, path = "/runs/{id}", params(("id" = i64, Path), Confirmation), responses((status = OK, body = Deletion)))]
async fn delete_run(
    State(app): State<App>,
    Admin(admin): Admin,
    Path(id): Path<i64>,
    Query(given): Query<Confirmation>,
) -> Result<Json<Deletion>> {
    delete(&app, Subject::Run(id), given, admin.name).await.map(Json)
}

/// Deletes an uploaded run. Needs the admin role.
#[utoipa::path(delete, path = "/uploads/{id}", params(("id" = i64, Path), Confirmation), responses((status = OK, body = Deletion)))]
async fn delete_upload(
    State(app): State<App>,
    Admin(admin): Admin,
    Path(id): Path<i64>,
    Query(given): Query<Confirmation>,
) -> Result<Json<Deletion>> {
    delete(&app, Subject::Upload(id), given, admin.name).await.map(Json)
}

/// Deletes one file. Needs the admin role.
#[utoipa::path(delete, path = "/artifacts/{id}", params(("id" = i64, Path), Confirmation), responses((status = OK, body = Deletion)))]
async fn delete_file(
    State(app): State<App>,
    Admin(admin): Admin,
    Path(id): Path<i64>,
    Query(given): Query<Confirmation>,
) -> Result<Json<Deletion>> {
    delete(&app, Subject::File(id), given, admin.name).await.map(Json)
}

/// Deletes a host that is offline. What it measured stays. Needs the admin role.
#[utoipa::path(delete, path = "/hosts/{name}", params(("name" = String, Path), Confirmation), responses((status = OK, body = Deletion)))]
async fn delete_host(
    State(app): State<App>,
    Admin(admin): Admin,
    Path(name): Path<String>,
    Query(given): Query<Confirmation>,
) -> Result<Json<Deletion>> {
    delete(&app, Subject::Host(name), given, admin.name).await.map(Json)
}
