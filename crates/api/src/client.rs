//! A blocking client, for the command line and the agent.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::time::Duration;

use pacegate_frames::text::excerpt;
use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Problem, VERSION, VERSION_HEADER};

/// Long enough for the server to clone a repository or judge a large capture.
const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Client {
    http: reqwest::blocking::Client,
    url: String,
    token: Option<String>,
    patience: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot reach the server at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{message}")]
    Refused { status: u16, message: String },
}

impl ClientError {
    /// Whether the same call could succeed later, once the server or the token is back.
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Refused { status: 400 | 403 | 404 | 409 | 413 | 422, .. })
    }
}

impl Client {
    pub fn new(url: &str, token: Option<String>) -> Result<Self, ClientError> {
        let url = url.trim().trim_end_matches('/');
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let builder = reqwest::blocking::Client::builder().connect_timeout(Duration::from_secs(10));
        // A proxy from the environment would look for the server on its own loopback.
        let is_loopback = ["//127.", "//localhost", "//[::1]"].iter().any(|host| url.contains(host));
        let builder = if is_loopback { builder.no_proxy() } else { builder };
        // Reading the system's certificates is most of what a short command costs.
        let builder = if url.starts_with("http://") { builder.tls_certs_only([]) } else { builder };
        let http = builder.build().map_err(|error| unreachable(&url, &error))?;
        Ok(Self { http, url, token: token.map(|token| token.trim().to_owned()), patience: PATIENCE })
    }

    /// A client that gives up on each call after `patience`.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ClientError> {
        self.json(self.request(Method::GET, path))
    }

    pub fn query<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T, ClientError> {
        self.json(self.request(Method::GET, path).query(query))
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, ClientError> {
        self.json(self.request(Method::POST, path).json(body))
    }

    pub fn put<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, ClientError> {
        self.json(self.request(Method::PUT, path).json(body))
    }

    pub fn delete(&self, path: &str) -> Result<(), ClientError> {
        self.send(self.request(Method::DELETE, path)).map(drop)
    }

    pub fn delete_with<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
    ) -> Result<T, ClientError> {
        self.json(self.request(Method::DELETE, path).query(query))
    }

    pub fn upload(&self, path: &str, query: &impl Serialize, file: File) -> Result<(), ClientError> {
        self.send(self.request(Method::PUT, path).query(query).body(file)).map(drop)
    }

    /// `query` is in parts, each a struct of its own.
    pub fn post_file<T: DeserializeOwned>(
        &self,
        path: &str,
        query: (&impl Serialize, &impl Serialize, &impl Serialize),
        file: File,
    ) -> Result<T, ClientError> {
        self.json(self.request(Method::POST, path).query(query.0).query(query.1).query(query.2).body(file))
    }

    /// Reads no more than `max_bytes` of the answer.
    pub fn post_bytes(&self, path: &str, body: Vec<u8>, max_bytes: usize) -> Result<Vec<u8>, ClientError> {
        let response = self.send(self.request(Method::POST, path).body(body))?;
        let mut answer = Vec::with_capacity(max_bytes.min(response.content_length().unwrap_or(0) as usize));
        let read = response.take(max_bytes as u64).read_to_end(&mut answer);
        read.map(|_| answer).map_err(|error| unreachable(&self.url, &error))
    }

    pub fn download(&self, path: &str) -> Result<impl Read + use<>, ClientError> {
        self.send(self.request(Method::GET, path))
    }

    /// `query` is in parts, each a struct of its own.
    pub fn download_with(
        &self,
        path: &str,
        query: (&impl Serialize, &impl Serialize),
    ) -> Result<Box<dyn Read>, ClientError> {
        Ok(Box::new(self.send(self.request(Method::GET, path).query(query.0).query(query.1))?))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/api/v1/{path}", self.url)).timeout(self.patience);
        let request = request.header(VERSION_HEADER, VERSION);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ClientError> {
        self.send(request)?.json().map_err(|error| unreachable(&self.url, &error))
    }

    fn send(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        let response = request.send().map_err(|error| unreachable(&self.url, &error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let message = response
            .json::<Problem>()
            .map_or(format!("the server answered {status}"), |problem| problem.error);
        Err(ClientError::Refused { status: status.as_u16(), message })
    }
}

fn unreachable(url: &str, error: &dyn Error) -> ClientError {
    let root = std::iter::successors(Some(error), |&error| error.source()).last();
    ClientError::Unreachable { url: url.to_owned(), cause: excerpt(&root.unwrap_or(error).to_string(), 300) }
}
