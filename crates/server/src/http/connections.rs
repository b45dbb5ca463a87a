//! Accepts connections, up to a limit, and drops those that stay silent.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use pacegate_frames::mutex::lock;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::error::{AppError, ErrorKind};

/// For a request's head, and so for an idle connection. Longer than clients and proxies keep one.
const HEAD_PATIENCE: Duration = Duration::from_secs(120);
const MAX_HEAD_BYTES: usize = 64 << 10;
const REFUSAL_PATIENCE: Duration = Duration::from_secs(1);
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct ConnectionLimit {
    most: usize,
    /// One address may otherwise take half, so that it cannot shut the agents out.
    behind_proxy: bool,
    taken: Mutex<Vec<IpAddr>>,
}

struct Connection(Arc<ConnectionLimit>, IpAddr);

pub(crate) async fn serve(
    mut listener: TcpListener,
    router: Router,
    limit: Arc<ConnectionLimit>,
    shutdown: CancellationToken,
) {
    raise_file_limit_for(limit.most);
    let open = GracefulShutdown::new();
    let busy = Router::new().fallback(async || {
        AppError::new(ErrorKind::Unavailable, "too many connections; try again, or raise --max-connections")
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(MAX_HEAD_BYTES);
    while let Some((stream, peer)) =
        shutdown.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await
    {
        stream.set_nodelay(true).ok();
        let stream = TokioIo::new(stream);
        let Some(counted) = limit.take(peer.ip()) else {
            let refusal = http
                .clone()
                .keep_alive(false)
                .serve_connection(stream, TowerToHyperService::new(busy.clone()));
            tokio::spawn(timeout(REFUSAL_PATIENCE, refusal));
            continue;
        };
        let service = tower_layer::Layer::layer(&Extension(peer), router.clone());
        let connection = open.watch(http.serve_connection(stream, TowerToHyperService::new(service)));
        tokio::spawn(async move { drop((connection.await, counted)) });
    }
    drop(listener);
    timeout(SHUTDOWN_PATIENCE, open.shutdown()).await.ok();
}

impl ConnectionLimit {
    pub(crate) fn new(most: usize, behind_proxy: bool) -> Arc<Self> {
        Arc::new(Self { most, behind_proxy, taken: Mutex::default() })
    }

    fn take(self: &Arc<Self>, address: IpAddr) -> Option<Connection> {
        let mut taken = lock(&self.taken);
        let is_trusted = self.behind_proxy || address.to_canonical().is_loopback();
        let has_its_share =
            !is_trusted && taken.iter().filter(|other| **other == address).count() >= self.most / 2;
        (taken.len() < self.most && !has_its_share).then(|| {
            taken.push(address);
            Connection(self.clone(), address)
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut taken = lock(&self.0.taken);
        if let Some(index) = taken.iter().position(|address| *address == self.1) {
            taken.swap_remove(index);
        }
    }
}

/// Linux starts a process with room for 1,024 open files, and the database and git need some too.
fn raise_file_limit_for(connections: usize) {
    let mut files = getrlimit(Resource::Nofile);
    let wanted = (2 * connections as u64 + 256).min(files.maximum.unwrap_or(u64::MAX));
    files.current = files.current.map(|current| current.max(wanted));
    setrlimit(Resource::Nofile, files).ok();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_address_gets_half_of_the_connections_unless_it_is_the_proxy() {
        let take_all = |limit: &Arc<ConnectionLimit>, last| {
            Vec::from_iter(std::iter::from_fn(|| limit.take([192, 0, 2, last].into())))
        };
        let limit = ConnectionLimit::new(8, false);
        let held = [1, 2, 3].map(|last| take_all(&limit, last));
        assert_eq!(held.each_ref().map(Vec::len), [4, 4, 0]);
        drop(held);
        assert_eq!([take_all(&limit, 3).len(), take_all(&ConnectionLimit::new(8, true), 1).len()], [4, 8]);
    }
}
