//! The API for running the lab: deliveries and tokens.

use axum::extract::State;
use axum::http::StatusCode;
use pacegate_api::{Delivery, DeliveryFilter, IssuedToken, LoginLink, NewToken, Token};
use pacegate_core::text::check_name;
use pacegate_store::tokens::Kind;
use pacegate_store::{deliveries, tokens};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::App;
use crate::auth::{Admin, Reader, Viewer};
use crate::error::{AppError, Json, Path, Query, Result};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_deliveries))
        .routes(routes!(replay_delivery))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(create_login_link))
}

/// A hundred webhook deliveries, newest first, and what came of each.
#[utoipa::path(get, path = "/deliveries", params(DeliveryFilter), responses((status = OK, body = Vec<Delivery>)))]
async fn list_deliveries(
    State(app): State<App>,
    _: Reader,
    admin: Result<Admin>,
    Query(filter): Query<DeliveryFilter>,
) -> Result<Json<Vec<Delivery>>> {
    Ok(Json(deliveries::list(&app.db, &filter, admin.is_ok()).await?))
}

/// Has a delivery acted on again. It makes no job that it has made before. Needs the admin role.
#[utoipa::path(post, path = "/deliveries/{id}/replay", params(("id" = String, Path)), responses((status = OK, body = Delivery)))]
async fn replay_delivery(
    State(app): State<App>,
    Admin(admin): Admin,
    Path(id): Path<String>,
) -> Result<Json<Delivery>> {
    Ok(Json(deliveries::replay(&app.db, &id, &admin.name).await?))
}

/// Lists the tokens in force. Needs the admin role.
#[utoipa::path(get, path = "/tokens", responses((status = OK, body = Vec<Token>)))]
async fn list_tokens(State(app): State<App>, _: Admin) -> Result<Json<Vec<Token>>> {
    Ok(Json(tokens::list(&app.db).await?))
}

/// Makes a token. Needs the admin role.
#[utoipa::path(post, path = "/tokens", request_body = NewToken, responses((status = CREATED, body = IssuedToken)))]
async fn create_token(
    State(app): State<App>,
    Admin(admin): Admin,
    Json(new): Json<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>)> {
    check_name("token", &new.name).map_err(AppError::invalid)?;
    let issued = tokens::create(&app.db, &new.name, new.role).await?;
    tracing::info!(token = issued.id, role = %new.role, by = admin.name, "token created");
    Ok((StatusCode::CREATED, Json(issued)))
}

/// Revokes a token, and the sessions that came from it. Needs the admin role.
#[utoipa::path(delete, path = "/tokens/{id}", params(("id" = i64, Path)), responses((status = NO_CONTENT)))]
async fn revoke_token(
    State(app): State<App>,
    Admin(admin): Admin,
    Path(id): Path<i64>,
) -> Result<StatusCode> {
    tokens::revoke(&app.db, id).await?;
    tracing::info!(token = id, by = admin.name, "token revoked");
    Ok(StatusCode::NO_CONTENT)
}

/// Makes a link that signs a browser in, once.
#[utoipa::path(post, path = "/login-links", responses((status = OK, body = LoginLink)))]
async fn create_login_link(State(app): State<App>, Viewer(bearer): Viewer) -> Result<Json<LoginLink>> {
    let code = tokens::derive(&app.db, Kind::Login, &bearer).await?;
    Ok(Json(LoginLink { path: format!("/login?code={code}") }))
}
