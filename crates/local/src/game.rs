//! The recorder's endpoint in a running game.

use std::io::Read;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use pacegate_api::Problem;
use reqwest::Method;
use reqwest::blocking::{Client, Response};
use reqwest::redirect::Policy;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// Longer than the endpoint waits for its recorder.
const PATIENCE: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: u64 = 1 << 16;

#[derive(Debug, Clone, Copy)]
pub struct RunningGame {
    pub(crate) address: SocketAddr,
}

#[derive(Deserialize)]
pub(crate) struct Status {
    pub spikes: usize,
    /// Where it saves captures.
    pub folder: PathBuf,
}

#[derive(Deserialize)]
struct Saved {
    file: PathBuf,
}

impl RunningGame {
    /// The last frames, as a native trace.
    pub(crate) fn ring(self) -> Result<Response> {
        self.call(Method::GET, "trace")
    }

    pub(crate) fn status(self) -> Result<Status> {
        parse(self.call(Method::GET, "status")?)
    }

    pub(crate) fn save_capture(self) -> Result<PathBuf> {
        Ok(parse::<Saved>(self.call(Method::POST, "capture")?)?.file)
    }

    fn call(self, method: Method, path: &str) -> Result<Response> {
        let client =
            Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none()).timeout(PATIENCE);
        let port = self.address.port();
        let response = client.build()?.request(method, format!("http://{}/{path}", self.address)).send();
        let response = response
            .map_err(|_| anyhow!("no game answers on port {port}; start it with PACEGATE_LISTEN={port}"))?;
        if !response.status().is_success() {
            bail!("port {port} answers: {}", parse::<Problem>(response)?.error);
        }
        Ok(response)
    }
}

fn parse<T: DeserializeOwned>(response: Response) -> Result<T> {
    serde_json::from_reader(response.take(MAX_ANSWER_BYTES))
        .ok()
        .context("what answers on that port is no recorder")
}
