//! `POST /github/webhook`: verify, store, answer. The work is done afterwards.

use std::io::{Read, Seek, Write};

use axum::body::Body;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use futures_util::TryStreamExt;
use pacegate_github::{DELIVERY_HEADER, EVENT_HEADER, MAX_BODY_BYTES, SIGNATURE_HEADER};
use pacegate_store::deliveries;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::{AppError, Json, Result};
use crate::{App, callers, github};

const MAX_HEADER_LENGTH: usize = 200;
const SMALL_BYTES: u64 = 256 << 10;
/// A longer body waits on disk until all of it has come, since anyone can send one on every connection.
const SPOOL_BYTES: usize = 32 << 10;

/// A body is kept whole before its signature can be checked.
static LARGE_BODIES: Semaphore = Semaphore::const_new(4);
static BYTES_IN_MEMORY: Semaphore = Semaphore::const_new(MAX_BODY_BYTES);

/// Exists only for a body whose signature is right.
pub(super) struct SignedDelivery {
    guid: String,
    event: String,
    body: Vec<u8>,
    _room: SemaphorePermit<'static>,
}

impl FromRequest<App> for SignedDelivery {
    type Rejection = AppError;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let header = |name| {
            request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned()
        };
        let [guid, event, signature, length] =
            [DELIVERY_HEADER, EVENT_HEADER, SIGNATURE_HEADER, "content-length"].map(header);
        let is_small = length.parse().is_ok_and(|bytes: u64| bytes <= SMALL_BYTES);
        let _turn = if is_small { None } else { Some(LARGE_BODIES.acquire().await) };
        let (body, _room) = read_whole(request.into_body()).await?;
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
        Ok(Self { guid, event, body, _room })
    }
}

async fn read_whole(body: Body) -> Result<(Vec<u8>, SemaphorePermit<'static>)> {
    let broken = |error| AppError::new(StatusCode::BAD_REQUEST, format!("the body broke off: {error}"));
    let (mut chunks, mut spool, mut length) =
        (body.into_data_stream(), tempfile::spooled_tempfile(SPOOL_BYTES), 0);
    while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
        length += chunk.len();
        if length > MAX_BODY_BYTES {
            let message = format!("a delivery can be at most {} MiB", MAX_BODY_BYTES >> 20);
            return Err(AppError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        spool.write_all(&chunk)?;
    }
    let room = BYTES_IN_MEMORY.acquire_many(length as u32).await.map_err(AppError::internal)?;
    let mut whole = Vec::with_capacity(length);
    spool.rewind()?;
    spool.read_to_end(&mut whole)?;
    Ok((whole, room))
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
