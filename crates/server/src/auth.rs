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

/// Has no bearer when reading is public and nobody is signed in.
pub(crate) struct Reader(pub Option<Bearer>);

impl FromRequestParts<App> for Reader {
    type Rejection = AppError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        match require(Role::Viewer, parts, app).await {
            Err(refusal) if app.public_read && refusal.status.is_client_error() => Ok(Self(None)),
            allowed => allowed.map(|bearer| Self(Some(bearer))),
        }
    }
}

macro_rules! role_extractors {
    ($($role:ident),*) => {$(
        pub(crate) struct $role(pub Bearer);

        impl FromRequestParts<App> for $role {
            type Rejection = AppError;

            async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
                require(Role::$role, parts, app).await.map(Self)
            }
        }
    )*};
}
role_extractors!(Viewer, Submitter, Agent, Admin);

async fn require(needed: Role, parts: &Parts, app: &App) -> Result<Bearer> {
    let refused = |message: &str| AppError::new(StatusCode::UNAUTHORIZED, message);
    let (kind, secret) = credential(parts).ok_or_else(|| refused("a token is needed; set PACEGATE_TOKEN"))?;
    let bearer = tokens::authenticate(&app.db, kind, &secret)
        .await?
        .ok_or_else(|| refused("the token is unknown or revoked"))?;
    if !bearer.role.includes(needed) {
        let message =
            format!("this needs the {needed} role, and token `{}` has {}", bearer.name, bearer.role);
        return Err(AppError::new(StatusCode::FORBIDDEN, message));
    }
    Ok(bearer)
}

pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// A session only reads, so another site cannot make a signed-in browser change anything.
fn credential(parts: &Parts) -> Option<(Kind, String)> {
    if let Some(token) = bearer_token(&parts.headers) {
        return Some((Kind::Api, token.to_owned()));
    }
    let session = CookieJar::from_headers(&parts.headers).get(SESSION_COOKIE)?.value().to_owned();
    [Method::GET, Method::HEAD].contains(&parts.method).then_some((Kind::Session, session))
}
