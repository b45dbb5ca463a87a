//! How an error or a page becomes a response. This is the one place where errors get their statuses.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use pacegate_api::Problem;
use pacegate_report::Template;
use pacegate_report::pages::{self, Nav};
use serde::Serialize;

use crate::error::{AppError, ErrorKind, Result};

pub(super) fn status_of(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Conflict | ErrorKind::NoBuild => StatusCode::CONFLICT,
        ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        ErrorKind::Forbidden => StatusCode::FORBIDDEN,
        ErrorKind::Unconfirmed => StatusCode::PRECONDITION_REQUIRED,
        ErrorKind::CaptureGone | ErrorKind::BuildLost => StatusCode::GONE,
        ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorKind::TooFrequent => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::IncompatibleAgent => StatusCode::UPGRADE_REQUIRED,
        ErrorKind::RemoteFailed => StatusCode::BAD_GATEWAY,
        ErrorKind::GitTimedOut => StatusCode::GATEWAY_TIMEOUT,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorKind::Unreadable(status) => StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST),
    }
}

pub(super) fn unreadable(status: StatusCode, message: impl Into<String>) -> AppError {
    AppError::new(ErrorKind::Unreadable(status.as_u16()), message)
}

impl IntoResponse for AppError {
    fn into_response(self) -> Response {
        let wait = self.retry_after.map(|pause| [(header::RETRY_AFTER, pause.as_secs() + 1)]);
        (status_of(self.kind), wait, axum::Json(Problem { error: self.message })).into_response()
    }
}

/// What a request has made, as JSON.
pub(super) struct Created<T>(pub T);

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, axum::Json(self.0)).into_response()
    }
}

pub(super) type PageResult = Result<Response, PageError>;

/// An error shown as a page.
pub(super) struct PageError(AppError);

impl<E: Into<AppError>> From<E> for PageError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let status = status_of(self.0.kind);
        let page = pages::Problem {
            nav: Nav::default(),
            title: status.canonical_reason().unwrap_or("Error"),
            message: &self.0.message,
        };
        (status, Html(page.render().unwrap_or_default())).into_response()
    }
}

pub(super) fn render(page: &impl Template) -> PageResult {
    Ok(Html(page.render().map_err(AppError::internal)?).into_response())
}
