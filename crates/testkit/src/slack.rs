//! A stand-in for one of Slack's incoming webhooks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use axum::http::StatusCode;
use axum::{Json, Router};
use serde_json::Value;

use crate::eventually;

/// It redirects the first message, which must count as a failure.
pub struct Slack {
    pub url: String,
    texts: mpsc::Receiver<String>,
    _runtime: tokio::runtime::Runtime,
}

impl Slack {
    pub fn start() -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/hook-secret", listener.local_addr().unwrap());
        let ((sender, texts), is_first) = (mpsc::channel(), Arc::new(AtomicBool::new(true)));
        let take = async move |Json(body): Json<Value>| {
            if is_first.swap(false, Ordering::Relaxed) {
                return StatusCode::MOVED_PERMANENTLY;
            }
            sender.send(body["text"].as_str().unwrap().to_owned()).ok();
            StatusCode::OK
        };
        runtime.spawn(axum::serve(listener, Router::new().fallback(take)).into_future());
        Self { url, texts, _runtime: runtime }
    }

    #[track_caller]
    pub fn next(&self) -> String {
        eventually("a message", || self.texts.try_recv().ok())
    }

    pub fn is_silent(&self) -> bool {
        self.texts.try_recv().is_err()
    }
}
