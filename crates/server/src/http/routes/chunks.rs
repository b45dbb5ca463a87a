//! The API of the store for builds. A hash means something only within the project that the path leads to.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::response::Response;
use futures_util::{TryStreamExt, stream};
use pacegate_api::{ChunkRead, ListingOffer, ListingState, ProjectId};
use pacegate_builds::chunk::{self, Hash, MAX_PACK_BYTES, MAX_PACK_CHUNKS};
use pacegate_store::chunks::access::{self, Access};
use pacegate_store::chunks::listings;
use pacegate_store::jobs::leases;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::chunks::{reading, receiving};
use crate::http::auth::Agent;
use crate::http::extract::extractor;
use crate::http::prelude::*;
use crate::http::responses::unreadable;
use crate::http::supplier::Supplier;
use crate::measurement_lock::BackgroundPermit;

/// A slow peer keeps a measurement waiting for about this long.
const TURN: Duration = Duration::from_secs(1);
const SLICE_BYTES: usize = 256 << 10;
/// For each slice of an answer.
const READER_PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn routes() -> OpenApiRouter<App> {
    api_routes! { add_chunks; offer_listing; add_built_chunks; offer_built_listing; read_chunks }
}

/// The project in the path, whose builds the caller may supply.
struct Supplied(ProjectId);
/// The open lease in the path, which the agent holds.
struct Leased(Access);
/// The project of such a lease, whose attempt builds.
struct Built(ProjectId);

extractor!(Supplied, |parts, app| {
    let by = Supplier::from_request_parts(parts, app).await?;
    let Path(name) = Path::<String>::from_request_parts(parts, app).await?;
    Ok(Self(by.own.project(&name).await?.id))
});

extractor!(Leased, |parts, app| {
    let Agent(agent) = Agent::from_request_parts(parts, app).await?;
    let Path(id) = Path::from_request_parts(parts, app).await?;
    Ok(Self(access::of_lease(&app.db, leases::held_by(&app.db, id, agent.token_id).await?).await?))
});

extractor!(Built, |parts, app| {
    match Leased::from_request_parts(parts, app).await?.0 {
        Access { may_send: true, project_id, .. } => Ok(Self(project_id)),
        _ => Err(AppError::new(ErrorKind::Forbidden, "only an attempt that builds may send a build")),
    }
});

/// Stores a pack of chunks, which is the body. Needs the submitter role.
#[utoipa::path(post, path = "/projects/{name}/chunks", params(("name" = String, Path)), request_body(content_type = "application/octet-stream"), responses((status = OK)))]
async fn add_chunks(app: App, Supplied(project_id): Supplied, body: Body) -> Result<()> {
    add_pack(&app, project_id, body).await
}

/// Stores a listing whose chunks have all been sent, or says which to send. Needs the submitter role.
#[utoipa::path(post, path = "/projects/{name}/listings", params(("name" = String, Path), ListingOffer), responses((status = OK, body = ListingState)))]
async fn offer_listing(
    app: App,
    Supplied(project_id): Supplied,
    Query(given): Query<ListingOffer>,
) -> Result<Json<ListingState>> {
    offer(&app, project_id, &given).await
}

/// Stores a pack of chunks, for an attempt that builds.
#[utoipa::path(post, path = "/agent/leases/{id}/chunks", params(("id" = i64, Path)), request_body(content_type = "application/octet-stream"), responses((status = OK)))]
async fn add_built_chunks(app: App, Built(project_id): Built, body: Body) -> Result<()> {
    add_pack(&app, project_id, body).await
}

/// Stores a listing whose chunks have all been sent, or says which to send, for an attempt that builds.
#[utoipa::path(post, path = "/agent/leases/{id}/listings", params(("id" = i64, Path), ListingOffer), responses((status = OK, body = ListingState)))]
async fn offer_built_listing(
    app: App,
    Built(project_id): Built,
    Query(given): Query<ListingOffer>,
) -> Result<Json<ListingState>> {
    offer(&app, project_id, &given).await
}

/// Gives a pack of the chunks whose hashes are the body. They must be of one of the job's builds. A build that the store
/// has lost gets 410.
#[utoipa::path(post, path = "/agent/leases/{id}/chunk-reads", params(("id" = i64, Path), ChunkRead), request_body(content_type = "application/octet-stream"), responses((status = OK, content_type = "application/octet-stream")))]
async fn read_chunks(
    app: App,
    Leased(access): Leased,
    Query(read): Query<ChunkRead>,
    body: Body,
) -> Result<Response> {
    let hashes = axum::body::to_bytes(body, MAX_PACK_CHUNKS * size_of::<Hash>()).await.unwrap_or_default();
    let hashes = match hashes.as_chunks::<32>() {
        (hashes @ [_, ..], []) => hashes.to_vec(),
        _ => {
            return Err(AppError::invalid(format!(
                "the body must be 1 to {MAX_PACK_CHUNKS} hashes of 32 bytes"
            )));
        }
    };
    let listing = (access.project_id, own_listing(&app, &access, &read.listing).await?);
    let ((answer, answered), (slices, mut sliced)) = (oneshot::channel(), mpsc::channel(1));
    // Apart from the request, so that it can hold the permit while the answer leaves, and can finish a search for losses.
    tokio::spawn(async move {
        let _transfer = app.builds.transfers.acquire().await;
        let mut permit = app.measurement_lock.background_permit().await;
        match reading::for_fetcher(&app.builds, listing, &hashes, read.verify, &mut permit).await {
            Ok(pack) => {
                answer.send(Ok(pack.len())).ok();
                send(&app, pack.into(), slices, &mut permit).await;
            }
            Err(error) => _ = answer.send(Err(error)),
        }
    });
    let length = answered.await.map_err(AppError::internal)??;
    let body = Body::from_stream(stream::poll_fn(move |context| sliced.poll_recv(context)));
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], [(header::CONTENT_LENGTH, length)], body)
        .into_response())
}

async fn own_listing(app: &App, access: &Access, listing: &str) -> Result<i64> {
    if access.listings.iter().flatten().any(|own| own == listing) {
        return listings::id_of(&app.db, access.project_id, listing).await?.ok_or_else(reading::lost);
    }
    Err(match access.listings.contains(&None) {
        true => reading::lost(),
        false => AppError::new(ErrorKind::Forbidden, "that is not a build of this lease's job"),
    })
}

async fn offer(app: &App, project_id: ProjectId, given: &ListingOffer) -> Result<Json<ListingState>> {
    let root = chunk::from_hex(&given.listing).map_err(|error| AppError::invalid(error.to_string()))?;
    let _transfer = app.builds.transfers.acquire().await;
    receiving::offer(&app.builds, project_id, root).await.map(Json)
}

async fn add_pack(app: &App, project_id: ProjectId, body: Body) -> Result<()> {
    let (lock, _transfer) = (&app.measurement_lock, app.builds.transfers.acquire().await);
    let mut permit = lock.background_permit().await;
    let (mut parts, mut pack, mut turn) =
        (body.into_data_stream(), Vec::with_capacity(MAX_PACK_BYTES), Instant::now());
    let broke_off = |error: axum::Error| {
        unreadable(StatusCode::REQUEST_TIMEOUT, format!("the upload broke off: {error}"))
    };
    while let Some(part) = lock.wait_for(parts.try_next(), &mut permit).await.map_err(broke_off)? {
        if pack.len() + part.len() > MAX_PACK_BYTES {
            return Err(AppError::new(ErrorKind::TooLarge, "a pack can be at most 5 MiB"));
        }
        pack.extend_from_slice(&part);
        take_turns(app, &mut turn, &mut permit).await;
    }
    receiving::add_pack(&app.builds, project_id, pack.into(), &mut permit).await
}

async fn send(
    app: &App,
    mut pack: Bytes,
    slices: mpsc::Sender<Result<Bytes, Infallible>>,
    permit: &mut BackgroundPermit,
) {
    let mut turn = Instant::now();
    while !pack.is_empty() {
        let room = app.measurement_lock.wait_for(timeout(READER_PATIENCE, slices.reserve()), permit).await;
        let Ok(Ok(room)) = room else { return };
        room.send(Ok(pack.split_to(SLICE_BYTES.min(pack.len()))));
        take_turns(app, &mut turn, permit).await;
    }
}

async fn take_turns(app: &App, turn: &mut Instant, permit: &mut BackgroundPermit) {
    if turn.elapsed() > TURN {
        app.measurement_lock.give_way(permit).await;
        *turn = Instant::now();
    }
}
