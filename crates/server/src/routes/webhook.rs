//! `POST /github/webhook`: verify, store, answer. The work is done afterwards.

use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use pacegate_github::{DELIVERY_HEADER, EVENT_HEADER, SIGNATURE_HEADER};
use pacegate_store::deliveries;

use crate::error::{AppError, Json, Result};
use crate::{App, callers, github};

const MAX_HEADER_LENGTH: usize = 200;

/// Exists only for a body whose signature is right.
pub(super) struct SignedDelivery {
    guid: String,
    event: String,
    body: Bytes,
}

impl FromRequest<App> for SignedDelivery {
    type Rejection = AppError;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let header = |name| {
            request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned()
        };
        let [guid, event, signature] = [DELIVERY_HEADER, EVENT_HEADER, SIGNATURE_HEADER].map(header);
        let body = Bytes::from_request(request, app)
            .await
            .map_err(|error| AppError::new(error.status(), error.body_text()))?;
        let is_signed = app.webhook_secret.verifies(&signature, &body)
            || github::link(app).await?.is_some_and(|link| link.verifies(&signature, &body));
        if !is_signed {
            callers::admit(app, None).await?;
            let reason = "the signature is missing or wrong; GitHub's webhook secret must equal the server's";
            deliveries::note_refusal(&app.db, &guid, &event, reason).await?;
            return Err(AppError::new(StatusCode::UNAUTHORIZED, reason));
        }
        if [&guid, &event].iter().any(|value| !(1..=MAX_HEADER_LENGTH).contains(&value.len())) {
            return Err(AppError::new(
                StatusCode::BAD_REQUEST,
                "X-GitHub-Delivery and X-GitHub-Event are both needed",
            ));
        }
        Ok(Self { guid, event, body })
    }
}

pub(super) async fn receive(
    State(app): State<App>,
    delivery: SignedDelivery,
) -> Result<(StatusCode, Json<serde_json::Value>)> {
    let is_new =
        crate::deliveries::store(&app, &delivery.guid, &delivery.event, &delivery.body, None).await?;
    let status = if is_new { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(serde_json::json!({ "delivery": delivery.guid, "duplicate": !is_new }))))
}
