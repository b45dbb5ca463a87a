//! Who is looking at a page.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use pacegate_api::Role;
use pacegate_report::pages::Nav;
use pacegate_store::access::tokens::Bearer;

use super::auth::{Admin, Reader};
use super::extract::extractor;
use super::forms::Seal;
use super::responses::PageError;
use super::scope::ProjectReader;
use crate::app::App;
use crate::error::{AppError, ErrorKind};

/// Someone who may read some projects. Anyone else is sent to sign in, and then back here.
pub(super) struct Visitor {
    pub reader: ProjectReader,
    pub nav: Nav,
}

/// Someone who may read the whole lab.
pub(super) struct LabVisitor(pub Visitor);

pub(super) struct AdminVisitor(pub Nav);

extractor!(Visitor or Response, |parts, app| {
    let reader: ProjectReader = admit(parts, app).await?;
    Ok(Self { nav: nav(reader.bearer.as_ref(), &Seal::of(parts), app), reader })
});

extractor!(LabVisitor or Response, |parts, app| {
    admit::<Reader>(parts, app).await?;
    Visitor::from_request_parts(parts, app).await.map(Self)
});

extractor!(AdminVisitor or Response, |parts, app| {
    let Admin(admin) = admit(parts, app).await?;
    Ok(Self(nav(Some(&admin), &Seal::of(parts), app)))
});

async fn admit<T: FromRequestParts<App, Rejection = AppError>>(
    parts: &mut Parts,
    app: &App,
) -> Result<T, Response> {
    T::from_request_parts(parts, app).await.map_err(|error| {
        if error.kind != ErrorKind::Unauthenticated {
            return PageError::from(error).into_response();
        }
        let next = parts.uri.path_and_query().map_or("/", |path| path.as_str());
        let query = serde_urlencoded::to_string([("next", next)]).unwrap_or_default();
        Redirect::to(&format!("/login?{query}")).into_response()
    })
}

pub(super) fn nav(bearer: Option<&Bearer>, seal: &Seal, app: &App) -> Nav {
    Nav {
        signed_in: bearer.is_some(),
        is_public: bearer.is_none(),
        sees_lab: app.public_read || bearer.is_some_and(|bearer| bearer.projects.is_none()),
        submitter_token: bearer
            .filter(|bearer| bearer.role.includes(Role::Submitter))
            .map(|_| seal.form_token()),
        form_token: bearer.filter(|bearer| bearer.role == Role::Admin).map(|_| seal.form_token()),
    }
}
