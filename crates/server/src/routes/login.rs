//! Signing a browser in and out.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use axum_extra::extract::CookieJar;
use pacegate_api::Role;
use pacegate_report::pages::Login;
use pacegate_store::tokens::{self, Bearer, Kind, SESSION_DAYS};
use serde::Deserialize;

use super::pages::{PageResult, render};
use crate::App;
use crate::auth::{Reader, SESSION_COOKIE};
use crate::error::Result;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/login", get(open_link).post(submit_token)).route("/logout", post(sign_out))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    code: Option<String>,
    token: String,
    next: String,
}

impl Fields {
    /// Only a path of this site: browsers read `//host` and `/\host` as another one.
    fn next(&self) -> &str {
        let is_plain = self.next.chars().all(|c| c.is_ascii_graphic() && c != '\\');
        if is_plain && self.next.starts_with('/') && !self.next.starts_with("//") { &self.next } else { "/" }
    }

    fn form(&self, problem: Option<&str>) -> PageResult {
        let status = if problem.is_some() { StatusCode::UNAUTHORIZED } else { StatusCode::OK };
        Ok((status, render(&Login { signed_in: false, next: self.next(), problem })?).into_response())
    }
}

async fn open_link(
    State(app): State<App>,
    reader: Result<Reader>,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> PageResult {
    let Some(code) = &fields.code else { return fields.form(None) };
    match tokens::authenticate(&app.db, Kind::Login, code).await? {
        Some(bearer) if tokens::use_up(&app.db, code).await? => {
            start_session(&app, &bearer, &headers, fields.next()).await
        }
        _ if reader.is_ok() => Ok(Redirect::to(fields.next()).into_response()),
        _ => fields.form(Some("This link has been used or has expired.")),
    }
}

async fn submit_token(State(app): State<App>, headers: HeaderMap, Form(fields): Form<Fields>) -> PageResult {
    match tokens::authenticate(&app.db, Kind::Api, fields.token.trim()).await? {
        Some(bearer) if bearer.role.includes(Role::Viewer) => {
            start_session(&app, &bearer, &headers, fields.next()).await
        }
        _ => fields.form(Some("This token is unknown, revoked or not allowed to read.")),
    }
}

async fn start_session(app: &App, bearer: &Bearer, headers: &HeaderMap, next: &str) -> PageResult {
    let session = tokens::derive(&app.db, Kind::Session, bearer).await?;
    let behind_tls = headers.get("x-forwarded-proto").is_some_and(|protocol| protocol == "https");
    let cookie =
        format!("{session}; Max-Age={}{}", SESSION_DAYS * 86_400, if behind_tls { "; Secure" } else { "" });
    Ok(redirect_with_cookie(next, &cookie))
}

async fn sign_out(State(app): State<App>, cookies: CookieJar) -> PageResult {
    let Some(session) = cookies.get(SESSION_COOKIE) else {
        return Ok(Redirect::to("/login").into_response());
    };
    tokens::use_up(&app.db, session.value()).await?;
    Ok(redirect_with_cookie("/login", "; Max-Age=0"))
}

fn redirect_with_cookie(to: &str, value: &str) -> Response {
    let cookie = format!("{SESSION_COOKIE}={value}; Path=/; HttpOnly; SameSite=Lax");
    ([(header::SET_COOKIE, cookie)], Redirect::to(to)).into_response()
}
