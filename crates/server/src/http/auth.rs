//! Extractors that let a request through only with the role that its handler names.

use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, header};
use axum_extra::extract::CookieJar;
use pacegate_api::{Role, VERSION, VERSION_HEADER, check_versions};
use pacegate_store::access::enrolments;
use pacegate_store::access::tokens::{self, Bearer, Kind};

use super::callers;
use super::extract::extractor;
use crate::app::App;
use crate::error::{AppError, ErrorKind, Result};
use crate::visibility::{Audience, Sight};

pub(crate) const SESSION_COOKIE: &str = "pacegate_session";

/// Someone who may read the whole lab.
pub(crate) struct Reader(pub Sight);

extractor!(Reader, |parts, app| {
    match any_reader(parts, app).await?.map(for_whole_lab) {
        Some(Ok(_)) => Ok(Self(Sight::of(Audience::Lab))),
        Some(Err(refusal)) if !app.public_read => Err(refusal),
        _ => Ok(Self(Sight::of(Audience::Public))),
    }
});

/// Has no bearer when reading is public and nobody is signed in. The bearer may be limited to some projects.
pub(crate) async fn any_reader(parts: &Parts, app: &App) -> Result<Option<Bearer>> {
    match require(Role::Viewer, usable_credential(parts), app).await {
        Err(AppError { kind: ErrorKind::Unauthenticated | ErrorKind::Forbidden, .. }) if app.public_read => {
            Ok(None)
        }
        allowed => allowed.map(Some),
    }
}

fn for_whole_lab(bearer: Bearer) -> Result<Bearer> {
    if bearer.projects.is_some() {
        return Err(AppError::new(
            ErrorKind::Forbidden,
            "this is about the whole lab, and you may read only your own projects",
        ));
    }
    Ok(bearer)
}

/// Any token or session that is in force.
pub(crate) struct Anyone(pub Bearer);
pub(crate) struct Admin(pub Bearer);
/// Of a release that this one works with.
pub(crate) struct Agent(pub Bearer);

extractor!(Anyone, |parts, app| identify(usable_credential(parts), app).await.map(Self));

extractor!(Admin, |parts, app| require(Role::Admin, usable_credential(parts), app).await.map(Self));

extractor!(Agent, |parts, app| {
    let agent = require(Role::Agent, usable_credential(parts), app).await?;
    if let Some(version) = parts.headers.get(VERSION_HEADER).and_then(|version| version.to_str().ok())
        && let Err(why) = check_versions(VERSION, version)
    {
        enrolments::note_refused_version(&app.db, agent.token_id, version, &why).await?;
        return Err(AppError::new(ErrorKind::IncompatibleAgent, why));
    }
    Ok(Self(agent))
});

/// Also counts the request against its caller's rate, and puts a change in the audit log.
pub(crate) async fn identify(credential: Option<(Kind, String)>, app: &App) -> Result<Bearer> {
    let (bearer, refusal) = match credential {
        Some((kind, secret)) => {
            (tokens::authenticate(&app.db, kind, &secret).await?, "the token is unknown, expired or revoked")
        }
        None => (None, "a token is needed; set PACEGATE_TOKEN"),
    };
    callers::admit(app, bearer.as_ref()).await?;
    bearer.ok_or_else(|| AppError::new(ErrorKind::Unauthenticated, refusal))
}

pub(crate) async fn require(needed: Role, credential: Option<(Kind, String)>, app: &App) -> Result<Bearer> {
    let bearer = identify(credential, app).await?;
    if !bearer.role.includes(needed) {
        let message = format!("this needs the {needed} role, and `{}` has {}", bearer.name, bearer.role);
        return Err(AppError::new(ErrorKind::Forbidden, message));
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
pub(crate) fn usable_credential(parts: &Parts) -> Option<(Kind, String)> {
    let only_reads = [Method::GET, Method::HEAD].contains(&parts.method);
    credential(&parts.headers).filter(|(kind, _)| only_reads || matches!(kind, Kind::Api))
}
