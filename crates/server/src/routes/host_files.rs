//! The API for what an agent keeps: results that it could not send, and projects' caches.

use axum::extract::State;
use pacegate_api::agent::{Caches, SetAside};
use pacegate_store::{leases, projects};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::auth::Agent;
use crate::error::{Json, Path, Result};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(report_set_aside)).routes(routes!(find_unused_caches))
}

/// Tells the lease's job that results stay on the host, or that they are deleted there.
#[utoipa::path(post, path = "/agent/leases/{id}/set-aside", params(("id" = i64, Path)), request_body = SetAside, responses((status = OK)))]
async fn report_set_aside(
    State(app): State<App>,
    Agent(agent): Agent,
    Path(id): Path<i64>,
    Json(news): Json<SetAside>,
) -> Result<Json<()>> {
    let lease = leases::held_by(&app.db, id, agent.token_id).await?;
    Ok(Json(leases::note_set_aside(&app.db, lease, &news).await?))
}

/// Which of these caches are of projects that have been deleted or renamed.
#[utoipa::path(post, path = "/agent/unused-caches", request_body = Caches, responses((status = OK, body = Caches)))]
async fn find_unused_caches(
    State(app): State<App>,
    _: Agent,
    Json(mut caches): Json<Caches>,
) -> Result<Json<Caches>> {
    let known = projects::list(&app.db).await?;
    caches.projects.retain(|name| known.iter().all(|project| project.name != *name));
    Ok(Json(caches))
}
