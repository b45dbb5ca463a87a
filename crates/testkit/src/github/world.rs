//! What the fake remembers, and how a request finds its part.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderName, Method, Uri};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey};
use serde_json::{Value, json};

use crate::Ran;

pub const APP_ID: i64 = 7;
pub const SECRET: &str = "the App's webhook secret";
pub const CLIENT_SECRET: &str = "the App's client secret";
pub(super) const INSTALLATION: i64 = 70;
/// Serves as the App's key and as the one that signs Actions tokens.
pub static KEY: LazyLock<Key> = LazyLock::new(Key::generate);

pub struct Key {
    pub pem: String,
    pub private: EncodingKey,
    pub public: Jwk,
}

#[derive(Default)]
pub struct World {
    pub url: String,
    pub root: PathBuf,
    /// The App's manifest, once it exists.
    pub app: Value,
    pub suspended: bool,
    /// Whether deliveries get through. They are listed either way.
    pub reaches_lab: bool,
    pub repositories: Vec<Repository>,
    pub tokens: HashMap<String, Token>,
    pub checks: Vec<Value>,
    pub comments: Vec<Value>,
    pub runs: Vec<Value>,
    pub deliveries: Vec<Value>,
    /// Who is signed in to GitHub in the browser.
    pub visitor: String,
    /// The claims of the next Actions token, but for its audience.
    pub claims: Value,
    /// Each strikes the next request whose line holds its text.
    pub faults: Vec<(&'static str, Fault)>,
    pub log: Vec<String>,
    pub broken_rules: Vec<String>,
    pub(super) codes: HashMap<String, Value>,
    pub(super) writes: Vec<(Instant, bool)>,
    pub(super) limited_until: Option<Instant>,
    pub(super) last_id: i64,
}

#[derive(Clone)]
pub struct Repository {
    pub id: i64,
    pub name: String,
    /// By login: `read` or `write`.
    pub people: HashMap<String, &'static str>,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub repositories: Vec<String>,
    pub permissions: Value,
    pub is_live: bool,
    pub holder: Holder,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    App,
    Workflow,
    Person(String),
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Status(u16),
    /// Advises a pause by `retry-after` if 429, and by the limit's reset if 403.
    Limit(u16),
    ActsThenFails,
    ActsThenHangs,
}

pub(super) struct Request {
    pub method: Method,
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Default)]
pub(super) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub hangs: bool,
}

impl Key {
    pub fn generate() -> Self {
        let pem = Ran::of(Command::new("openssl").args(["genrsa", "-traditional", "2048"])).stdout;
        let private = EncodingKey::from_rsa_pem(pem.as_bytes()).unwrap();
        let mut public = Jwk::from_encoding_key(&private, Algorithm::RS256).unwrap();
        public.common.key_id = Some("only".to_owned());
        Self { pem, private, public }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let header = jsonwebtoken::Header {
            kid: self.public.common.key_id.clone(),
            ..jsonwebtoken::Header::new(Algorithm::RS256)
        };
        jsonwebtoken::encode(&header, claims, &self.private).unwrap()
    }
}

impl World {
    pub(super) fn new(url: &str, root: &Path) -> Self {
        Self {
            url: url.to_owned(),
            root: root.to_owned(),
            reaches_lab: true,
            last_id: 1000,
            ..Self::default()
        }
    }

    pub(super) fn answer(&mut self, request: &Request) -> Answer {
        let answer = match request.path.strip_prefix("/api/v3") {
            Some(route) => self.answer_api(request, route),
            None if request.path.contains("/info/") || request.path.ends_with("/git-upload-pack") => {
                self.answer_git(request)
            }
            None => self.answer_web(request),
        };
        self.log.push(format!("{} {} {}", request.method, request.path, answer.status));
        answer
    }

    pub(super) fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn issue(&mut self, token: Token) -> String {
        let secret = format!("ghs_{APP_ID}_{}.{}", self.next_id(), "x".repeat(200));
        self.tokens.insert(secret.clone(), token);
        secret
    }

    pub(super) fn repository(&self, name: &str) -> Option<&Repository> {
        self.repositories.iter().find(|repository| repository.name.eq_ignore_ascii_case(name))
    }
}

impl Repository {
    pub(super) fn to_json(&self) -> Value {
        json!({ "id": self.id, "full_name": self.name, "private": true })
    }
}

impl Request {
    pub(super) fn new(method: Method, uri: &Uri, headers: HeaderMap, body: Bytes) -> Self {
        let query = serde_urlencoded::from_str(uri.query().unwrap_or_default()).unwrap();
        Self { method, path: uri.path().to_owned(), query, headers, body }
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub(super) fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl Answer {
    pub(super) fn json(status: u16, body: Value) -> Self {
        Self { status, body: body.to_string().into(), ..Self::default() }
            .with("content-type", "application/json")
    }

    pub(super) fn refusal(status: u16, message: &str) -> Self {
        Self::json(status, json!({ "message": message }))
    }

    pub(super) fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }
}
