//! `POST /github/webhook`: verify, store, answer. The work is done afterwards.

use std::io::{Read, Seek, Write};
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use futures_util::TryStreamExt;
use pacegate_github::{DELIVERY_HEADER, EVENT_HEADER, MAX_BODY_BYTES, SIGNATURE_HEADER};
use pacegate_store::github::deliveries;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::http::prelude::*;
use crate::http::responses::unreadable;
use crate::intake::deliveries::store;

pub(super) const WEBHOOK_PATH: &str = "/github/webhook";
const MAX_HEADER_LENGTH: usize = 200;
const SMALL_BYTES: u64 = 256 << 10;
/// A longer body waits on disk until all of it has come, since anyone can send one on every connection.
const SPOOL_BYTES: usize = 32 << 10;

/// A body is kept whole before its signature can be checked, so all of them together are bounded.
struct Bodies {
    large: Semaphore,
    bytes_in_memory: Semaphore,
}

pub(super) fn routes() -> Router<App> {
    let bodies = Bodies { large: Semaphore::new(4), bytes_in_memory: Semaphore::new(MAX_BODY_BYTES) };
    Router::new().route(WEBHOOK_PATH, post(receive).layer(Extension(Arc::new(bodies))))
}

async fn receive(
    app: App,
    Extension(bodies): Extension<Arc<Bodies>>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<serde_json::Value>)> {
    let [guid, event, signature, length] =
        [DELIVERY_HEADER, EVENT_HEADER, SIGNATURE_HEADER, "content-length"]
            .map(|name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default());
    let is_small = length.parse().is_ok_and(|bytes: u64| bytes <= SMALL_BYTES);
    let large = if is_small { None } else { Some(bodies.large.acquire().await) };
    let (body, _in_memory) = read_whole(body, &bodies).await?;
    let is_signed = app.webhook_secret.verifies(signature, &body)
        || app.github.link().await?.is_some_and(|link| link.verifies(signature, &body));
    if !is_signed {
        callers::admit(&app, None).await?;
        let reason = "the signature is missing or wrong; GitHub's webhook secret must equal the server's";
        deliveries::note_refusal(&app.db, guid, event, reason).await?;
        return Err(AppError::new(ErrorKind::Unauthenticated, reason));
    }
    if [guid, event].iter().any(|value| !(1..=MAX_HEADER_LENGTH).contains(&value.len())) {
        let message = "X-GitHub-Delivery and X-GitHub-Event are both needed";
        return Err(unreadable(StatusCode::BAD_REQUEST, message));
    }
    drop(large);
    let is_new = store(&app, guid, event, &body, None).await?;
    let status = if is_new { StatusCode::ACCEPTED } else { StatusCode::OK };
    Ok((status, Json(serde_json::json!({ "delivery": guid, "duplicate": !is_new }))))
}

async fn read_whole(body: Body, bodies: &Bodies) -> Result<(Vec<u8>, SemaphorePermit<'_>)> {
    let broken = |error| unreadable(StatusCode::BAD_REQUEST, format!("the body broke off: {error}"));
    let (mut chunks, mut spool, mut length) =
        (body.into_data_stream(), tempfile::spooled_tempfile(SPOOL_BYTES), 0);
    while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
        length += chunk.len();
        if length > MAX_BODY_BYTES {
            let message = format!("a delivery can be at most {} MiB", MAX_BODY_BYTES >> 20);
            return Err(AppError::new(ErrorKind::TooLarge, message));
        }
        spool.write_all(&chunk)?;
    }
    let permit = bodies.bytes_in_memory.acquire_many(length as u32).await.map_err(AppError::internal)?;
    let mut whole = Vec::with_capacity(length);
    spool.rewind()?;
    spool.read_to_end(&mut whole)?;
    Ok((whole, permit))
}
