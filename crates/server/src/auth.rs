//! Extractors that let a request through only with the role that its handler names.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum_extra::extract::CookieJar;
use pacegate_api::Role;
use pacegate_store::tokens::{self, Bearer, Kind};

use crate::App;
use crate::error::{AppError, Result};

pub(crate) const SESSION_COOKIE: &str = "pacegate_session";

/// Someone who may read the whole lab.
pub(crate) struct Reader;

impl FromRequestParts<App> for Reader {
    type Rejection = AppError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let bearer = any_reader(parts, app).await?.filter(|_| !app.public_read);
        bearer.map_or(Ok(Self), |bearer| for_whole_lab(bearer).map(|_| Self))
    }
}

/// Has no bearer when reading is public and nobody is signed in. The bearer may be limited to some projects.
pub(crate) async fn any_reader(parts: &Parts, app: &App) -> Result<Option<Bearer>> {
    match require(Role::Viewer, usable_credential(parts), app).await {
        Err(refusal) if app.public_read && refusal.status.is_client_error() => Ok(None),
        allowed => allowed.map(Some),
    }
}

pub(crate) fn for_whole_lab(bearer: Bearer) -> Result<Bearer> {
    if bearer.projects.is_some() {
        return Err(AppError::new(
            StatusCode::FORBIDDEN,
            "this is about the whole lab, and you may read only your own projects",
        ));
    }
    Ok(bearer)
}

macro_rules! role_extractors {
    ($($role:ident),*) => {$(
        pub(crate) struct $role(pub Bearer);

        impl FromRequestParts<App> for $role {
            type Rejection = AppError;

            async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
                require(Role::$role, usable_credential(parts), app).await.and_then(for_whole_lab).map(Self)
            }
        }
    )*};
}
role_extractors!(Viewer, Submitter, Agent, Admin);

pub(crate) async fn require(needed: Role, credential: Option<(Kind, String)>, app: &App) -> Result<Bearer> {
    let refused = |message: &str| AppError::new(StatusCode::UNAUTHORIZED, message);
    let (kind, secret) = credential.ok_or_else(|| refused("a token is needed; set PACEGATE_TOKEN"))?;
    let bearer = tokens::authenticate(&app.db, kind, &secret)
        .await?
        .ok_or_else(|| refused("the token is unknown or revoked"))?;
    if !bearer.role.includes(needed) {
        let message = format!("this needs the {needed} role, and `{}` has {}", bearer.name, bearer.role);
        return Err(AppError::new(StatusCode::FORBIDDEN, message));
    }
    Ok(bearer)
}

pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub(crate) fn credential(headers: &HeaderMap) -> Option<(Kind, String)> {
    let session =
        || Some((Kind::Session, CookieJar::from_headers(headers).get(SESSION_COOKIE)?.value().to_owned()));
    bearer_token(headers).map(|token| (Kind::Api, token.to_owned())).or_else(session)
}

/// Outside our own forms a session only reads, so another site cannot make a browser change anything.
fn usable_credential(parts: &Parts) -> Option<(Kind, String)> {
    let only_reads = [Method::GET, Method::HEAD].contains(&parts.method);
    credential(&parts.headers).filter(|(kind, _)| only_reads || matches!(kind, Kind::Api))
}
