//! What a caller is told when a request fails, and the extractors that fail in the same way.

use std::time::Duration;

use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{FromRequest, FromRequestParts};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use pacegate_api::Problem;
use pacegate_github::GitHubError;
use pacegate_store::StoreError;

pub(crate) type Result<T, E = AppError> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub(crate) struct AppError {
    pub status: StatusCode,
    pub message: String,
    /// Set when GitHub or our own limit says how long to wait.
    pub retry_after: Option<Duration>,
}

impl AppError {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), retry_after: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    /// The details go to the log, never to the caller.
    pub(crate) fn internal(error: impl std::fmt::Display) -> Self {
        tracing::error!(%error, "internal error");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal error; the server's log has the details")
    }
}

impl IntoResponse for AppError {
    fn into_response(self) -> Response {
        let wait = self.retry_after.map(|pause| [(header::RETRY_AFTER, pause.as_secs() + 1)]);
        (self.status, wait, axum::Json(Problem { error: self.message })).into_response()
    }
}

impl From<StoreError> for AppError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NotFound(message) => Self::new(StatusCode::NOT_FOUND, message),
            StoreError::Conflict(message) => Self::new(StatusCode::CONFLICT, message),
            StoreError::Invalid(message) => Self::invalid(message),
            error if error.is_outage() => {
                tracing::warn!(%error, "the database is unavailable");
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "the database is unavailable; try again shortly")
            }
            other => Self::internal(other),
        }
    }
}

impl From<GitHubError> for AppError {
    fn from(error: GitHubError) -> Self {
        let message = error.to_string();
        match error {
            GitHubError::Limited(pause) => {
                Self { retry_after: Some(pause), ..Self::new(StatusCode::SERVICE_UNAVAILABLE, message) }
            }
            GitHubError::Refused { .. } | GitHubError::Unavailable(_) => {
                Self::new(StatusCode::BAD_GATEWAY, message)
            }
            GitHubError::Credential(_) => Self::invalid(message),
        }
    }
}

impl From<std::io::Error> for AppError {
    fn from(error: std::io::Error) -> Self {
        Self::internal(error)
    }
}

macro_rules! from_rejection {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for AppError {
            fn from(rejection: $rejection) -> Self {
                Self::new(rejection.status(), rejection.body_text())
            }
        }
    )*};
}
from_rejection!(JsonRejection, PathRejection, QueryRejection);

#[derive(FromRequest)]
#[from_request(via(axum::Json), rejection(AppError))]
pub(crate) struct Json<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(AppError))]
pub(crate) struct Path<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(AppError))]
pub(crate) struct Query<T>(pub T);

impl<T: serde::Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}
