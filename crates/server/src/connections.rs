//! Accepts connections, up to a limit, and drops those that stay silent.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::error::AppError;

/// For a request's head, and so for an idle connection. Longer than clients and proxies keep one.
const HEAD_PATIENCE: Duration = Duration::from_secs(120);
const MAX_HEAD_BYTES: usize = 64 << 10;
const REFUSAL_PATIENCE: Duration = Duration::from_secs(1);
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) async fn serve(
    mut listener: TcpListener,
    router: Router,
    most: usize,
    shutdown: CancellationToken,
) {
    make_room_for(most);
    let (places, open) = (Arc::new(Semaphore::new(most)), GracefulShutdown::new());
    let busy = Router::new().fallback(async move || {
        let message = format!("the server has its {most} connections; try again, or raise --max-connections");
        AppError::new(StatusCode::SERVICE_UNAVAILABLE, message)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(MAX_HEAD_BYTES);
    while let Some((stream, peer)) =
        shutdown.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await
    {
        stream.set_nodelay(true).ok();
        let stream = TokioIo::new(stream);
        let Ok(place) = places.clone().try_acquire_owned() else {
            let refusal = http
                .clone()
                .keep_alive(false)
                .serve_connection(stream, TowerToHyperService::new(busy.clone()));
            tokio::spawn(timeout(REFUSAL_PATIENCE, refusal));
            continue;
        };
        let service = tower_layer::Layer::layer(&Extension(peer), router.clone());
        let connection = open.watch(http.serve_connection(stream, TowerToHyperService::new(service)));
        tokio::spawn(async move { drop((connection.await, place)) });
    }
    drop(listener);
    timeout(SHUTDOWN_PATIENCE, open.shutdown()).await.ok();
}

/// Linux starts a process with room for 1,024 open files, and the database and git need some too.
fn make_room_for(connections: usize) {
    let mut files = getrlimit(Resource::Nofile);
    let wanted = (2 * connections as u64 + 256).min(files.maximum.unwrap_or(u64::MAX));
    files.current = files.current.map(|current| current.max(wanted));
    setrlimit(Resource::Nofile, files).ok();
}
