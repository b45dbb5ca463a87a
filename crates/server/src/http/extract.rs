//! The server's state as an extractor, and axum's own, made to refuse a request in the same form as everything else.

use axum::extract::multipart::{MultipartError, MultipartRejection};
use axum::extract::rejection::{BytesRejection, JsonRejection, PathRejection, QueryRejection};
use axum::extract::{FromRequest, FromRequestParts};
use axum::response::{IntoResponse, Response};

use super::responses::unreadable;
use crate::app::App;
use crate::error::AppError;

/// Makes a type an extractor, from the body of an async function. It refuses with an [`AppError`], or with what
/// follows `or`.
macro_rules! extractor {
    ($type:ident, $($function:tt)+) => {
        extractor!($type or $crate::error::AppError, $($function)+);
    };
    ($type:ident or $rejection:ty, |$parts:ident, $app:ident| $body:expr) => {
        impl axum::extract::FromRequestParts<App> for $type {
            type Rejection = $rejection;

            async fn from_request_parts($parts: &mut axum::http::request::Parts, $app: &App) -> Result<Self, $rejection> {
                $body
            }
        }
    };
}
pub(super) use extractor;

extractor!(App, |_parts, app| Ok(app.clone()));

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

macro_rules! from_rejection {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for AppError {
            fn from(rejection: $rejection) -> Self {
                unreadable(rejection.status(), rejection.body_text())
            }
        }
    )*};
}
from_rejection!(
    JsonRejection,
    PathRejection,
    QueryRejection,
    BytesRejection,
    MultipartRejection,
    MultipartError
);
