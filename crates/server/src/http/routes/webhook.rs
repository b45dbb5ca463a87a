//! GitHub's and GitLab's webhooks: verify, store, answer. The work is done afterwards.

use std::io::{Read, Seek, Write};
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use futures_util::TryStreamExt;
use pacegate_github::{DELIVERY_HEADER, EVENT_HEADER, MAX_BODY_BYTES, SIGNATURE_HEADER};
use pacegate_gitlab::Credentials;
use pacegate_gitlab::events::Metadata;
use pacegate_store::github::deliveries;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::gitlab;
use crate::http::prelude::*;
use crate::http::responses::unreadable;
use crate::intake::deliveries::{GITLAB_EVENT, from_gitlab, store};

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
    Router::new()
        .route(WEBHOOK_PATH, post(receive_from_github))
        .route("/gitlab/webhook", post(receive_from_gitlab))
        .layer(Extension(Arc::new(bodies)))
}

type Receipt = (StatusCode, Json<serde_json::Value>);

async fn receive_from_github(
    app: App,
    Extension(bodies): Extension<Arc<Bodies>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Receipt> {
    let [guid, event, signature] =
        [DELIVERY_HEADER, EVENT_HEADER, SIGNATURE_HEADER].map(|name| text(&headers, name));
    let large = wait_if_large(&headers, &bodies).await;
    let (body, _in_memory) = read_whole(body, &bodies).await?;
    let is_signed = app.webhook_secret.verifies(signature, &body)
        || app.github.link().await?.is_some_and(|link| link.verifies(signature, &body));
    if !is_signed {
        let reason = "the signature is missing or wrong; GitHub's webhook secret must equal the server's";
        return refuse(&app, guid, event, reason).await;
    }
    if [guid, event].iter().any(|value| !(1..=MAX_HEADER_LENGTH).contains(&value.len())) {
        let message = "X-GitHub-Delivery and X-GitHub-Event are both needed";
        return Err(unreadable(StatusCode::BAD_REQUEST, message));
    }
    drop(large);
    Ok(receipt(guid, store(&app, guid, event, &body, None).await?))
}

async fn receive_from_gitlab(
    app: App,
    Extension(bodies): Extension<Arc<Bodies>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Receipt> {
    let given = Credentials::read(|name| text(&headers, name));
    let large = wait_if_large(&headers, &bodies).await;
    let (body, _in_memory) = read_whole(body, &bodies).await?;
    // Each project has its own secret, so the body must say which is meant.
    let metadata = Metadata::parse(&body).unwrap_or_default();
    let link = match metadata.project_id() {
        Some(id) => gitlab::sender_of(&app, id, &given, &body).await?,
        None => None,
    };
    let Some(link) = link else {
        let reason = "the token or signature is missing or wrong, or `pacegate gitlab connect` has not named this project";
        return refuse(&app, given.id, GITLAB_EVENT, reason).await;
    };
    if !(1..=MAX_HEADER_LENGTH).contains(&given.id.len()) {
        let message = "one of webhook-id, Idempotency-Key and X-Gitlab-Webhook-UUID is needed";
        return Err(unreadable(StatusCode::BAD_REQUEST, message));
    }
    drop(large);
    // No project can use up an id of another's.
    let guid = format!("gitlab-{}-{}", link.project_id, given.id);
    Ok(receipt(&guid, from_gitlab::store(&app, link.project_id, &guid, &metadata, &body).await?))
}

async fn refuse(app: &App, guid: &str, event: &str, reason: &str) -> Result<Receipt> {
    callers::admit(app, None).await?;
    deliveries::note_refusal(&app.db, guid, event, reason).await?;
    Err(AppError::new(ErrorKind::Unauthenticated, reason))
}

fn receipt(guid: &str, is_new: bool) -> Receipt {
    let status = if is_new { StatusCode::ACCEPTED } else { StatusCode::OK };
    (status, Json(serde_json::json!({ "delivery": guid, "duplicate": !is_new })))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn wait_if_large<'a>(headers: &HeaderMap, bodies: &'a Bodies) -> Option<SemaphorePermit<'a>> {
    let is_small = text(headers, "content-length").parse().is_ok_and(|bytes: u64| bytes <= SMALL_BYTES);
    if is_small { None } else { bodies.large.acquire().await.ok() }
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
