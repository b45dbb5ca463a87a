//! A GitHub Enterprise Server on loopback. A request that breaks one of GitHub's rules is refused as
//! GitHub would refuse it, and also fails the test when the fake is dropped.

mod git;
mod people;
mod rest;
mod rules;
mod schema;
mod web;
mod world;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::IntoResponse;
pub use people::{Dispatched, READER, WRITER};
pub use rest::merged;
pub use world::{APP_ID, CLIENT_SECRET, Fault, Holder, KEY, Key, Repository, SECRET, Token, World};
use world::{Answer, Request};

pub struct GitHub {
    pub url: String,
    world: Arc<Mutex<World>>,
    _runtime: tokio::runtime::Runtime,
}

impl GitHub {
    /// Repositories lie in `root`, as `OWNER/NAME`.
    pub fn start(root: &Path) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let world = Arc::new(Mutex::new(World::new(&url, root)));
        let shared = world.clone();
        let handler = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let request = Request::new(method, &uri, headers, body);
            let answer = move || shared.lock().unwrap_or_else(PoisonError::into_inner).answer(&request);
            let Answer { status, headers, body, hangs } = tokio::task::spawn_blocking(answer).await.unwrap();
            if hangs {
                tokio::time::sleep(Duration::from_secs(3600)).await;
            }
            (axum::http::StatusCode::from_u16(status).unwrap(), headers, body).into_response()
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, world, _runtime: runtime }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        let world = self.world();
        if std::thread::panicking() {
            eprintln!(
                "GitHub was asked:\n{}\nIts checks: {:#?}\nBroken rules: {:#?}",
                world.log.join("\n"),
                world.checks,
                world.broken_rules
            );
        } else {
            assert_eq!(world.broken_rules, [""; 0]);
        }
    }
}
