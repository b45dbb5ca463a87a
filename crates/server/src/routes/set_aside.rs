//! What an agent says of results that it could not send.

use axum::extract::State;
use pacegate_api::agent::SetAside;
use pacegate_store::leases;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::auth::Agent;
use crate::error::{Json, Path, Result};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(report_set_aside))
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
