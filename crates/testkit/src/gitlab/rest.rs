//! The part of GitLab's REST API that the lab calls, with its refusals.

use std::collections::HashMap;

use axum::Json;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub const PROJECT_ID: i64 = 42;
pub const PATH: &str = "studio/games/game";
pub const TOKEN: &str = "a-token-with-the-api-scope";
pub const READING_TOKEN: &str = "a-token-that-only-reads";
pub const DEVELOPER: i64 = 7;
pub const GUEST: i64 = 8;
const BOT: i64 = 9;

/// What becomes of the next write.
pub enum Fault {
    /// Another update holds the commit's lock.
    Busy,
    Limited,
    ActsThenFails,
}

#[derive(Default)]
pub struct World {
    pub pipelines: Vec<Value>,
    pub statuses: Vec<Value>,
    pub notes: Vec<Value>,
    pub faults: Vec<Fault>,
    /// The token's role may not change the pipelines of these.
    pub protected_branches: Vec<String>,
    /// The merge request's.
    pub(super) head: Option<String>,
    pub(super) webhook_secret: String,
    pub(super) log: Vec<String>,
    pub(super) broken_rules: Vec<String>,
    last_id: i64,
}

type Answer = Result<Value, (u16, String)>;

impl World {
    /// Returns the payload of its event.
    pub fn start_pipeline(&mut self, sha: &str, git_ref: &str, source: &str) -> Value {
        let pipeline = json!({ "id": self.next_id(), "project_id": PROJECT_ID, "sha": sha, "ref": git_ref, "source": source });
        self.pipelines.push(pipeline.clone());
        let request = (source == "merge_request_event").then(|| json!({ "iid": 5 }));
        json!({ "object_kind": "pipeline", "object_attributes": pipeline, "merge_request": request })
    }

    pub(super) fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn answer(
        &mut self,
        method: &Method,
        uri: &Uri,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Response {
        self.log.push(format!("{method} {uri} {}", String::from_utf8_lossy(body)));
        let query: HashMap<String, String> =
            serde_urlencoded::from_str(uri.query().unwrap_or_default()).unwrap();
        let token = headers.get("authorization").and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        let path: Vec<&str> = uri.path().trim_start_matches("/gitlab/api/v4/").split('/').collect();
        let body = serde_json::from_slice(body).unwrap_or_default();
        let fault = if method == Method::GET { None } else { self.faults.pop() };
        let answer = match (token.filter(|token| [TOKEN, READING_TOKEN].contains(token)), fault) {
            (None, _) => Err((401, "401 Unauthorized".to_owned())),
            (_, Some(Fault::Limited)) => {
                return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")], "Retry later")
                    .into_response();
            }
            (_, Some(Fault::Busy)) => {
                Err((409, "Another update to this commit status is in progress".to_owned()))
            }
            (Some(token), fault) => {
                let answer = self.route(token, method.as_str(), &path, &query, &body);
                answer.and_then(
                    |done| if fault.is_some() { Err((502, "Bad Gateway".to_owned())) } else { Ok(done) },
                )
            }
        };
        match answer {
            Ok(Value::Array(all)) => page(all, &query),
            Ok(one) => (if method == Method::POST { StatusCode::CREATED } else { StatusCode::OK }, Json(one))
                .into_response(),
            Err((status, message)) => {
                self.broken_rules.extend((status == 400).then(|| format!("{method} {uri}: {message}")));
                (StatusCode::from_u16(status).unwrap(), Json(json!({ "message": message }))).into_response()
            }
        }
    }

    fn route(
        &mut self,
        token: &str,
        method: &str,
        path: &[&str],
        query: &HashMap<String, String>,
        body: &Value,
    ) -> Answer {
        let rest = match path {
            ["user"] => return Ok(json!({ "id": BOT })),
            ["personal_access_tokens", "self"] => {
                return Ok(json!({ "scopes": [if token == TOKEN { "api" } else { "read_api" }] }));
            }
            ["projects", id, rest @ ..]
                if *id == PROJECT_ID.to_string() || *id == PATH.replace('/', "%2F") =>
            {
                rest
            }
            _ => return Err((404, "404 Project Not Found".to_owned())),
        };
        match (method, rest) {
            ("GET", []) => Ok(json!({ "id": PROJECT_ID, "path_with_namespace": PATH })),
            ("GET", ["members", "all", id]) => match id.parse() {
                Ok(BOT | DEVELOPER) => Ok(json!({ "access_level": 30 })),
                Ok(GUEST) => Ok(json!({ "access_level": 10 })),
                _ => Err((404, "404 Not found".to_owned())),
            },
            ("GET", ["pipelines"]) => {
                Ok(self.pipelines.iter().rev().filter(|it| it["sha"] == query["sha"]).cloned().collect())
            }
            ("GET", ["repository", "commits", sha, "statuses"]) => {
                let pipeline: i64 = query["pipeline_id"].parse().unwrap();
                let is_listed =
                    |it: &&Value| it["sha"] == *sha && it["pipeline_id"] == pipeline && it["retried"] != true;
                Ok(self.statuses.iter().filter(is_listed).cloned().collect())
            }
            ("POST", ["statuses", sha]) => self.post_status(sha, body),
            ("GET", ["merge_requests", "5"]) => {
                let newest = self.pipelines.iter().rfind(|it| it["source"] == "merge_request_event");
                Ok(json!({ "sha": self.head, "head_pipeline": newest }))
            }
            ("GET", ["merge_requests", "5", "notes"]) => Ok(json!(self.notes)),
            ("POST", ["merge_requests", "5", "notes"]) => {
                let note = json!({ "id": self.next_id(), "body": body["body"], "author": { "id": BOT } });
                self.notes.push(note.clone());
                Ok(note)
            }
            ("PUT", ["merge_requests", "5", "notes", id]) => {
                let note = self
                    .notes
                    .iter_mut()
                    .find(|note| note["id"].as_i64() == id.parse().ok() && note["author"]["id"] == BOT);
                let note = note.ok_or((400, "that is not the token's own note".to_owned()))?;
                note["body"] = body["body"].clone();
                Ok(note.clone())
            }
            _ => Err((400, "the fake has no such route".to_owned())),
        }
    }

    fn post_status(&mut self, sha: &str, body: &Value) -> Answer {
        let state = body["state"].as_str().unwrap_or_default();
        if !["pending", "running", "success", "failed", "canceled", "skipped"].contains(&state) {
            return Err((400, "state does not have a valid value".to_owned()));
        }
        let is_long = |key: &&str| body[*key].as_str().is_some_and(|text| text.chars().count() > 255);
        if let Some(key) = ["ref", "target_url", "description"].into_iter().find(is_long) {
            return Err((400, format!("{key} is too long (maximum is 255 characters)")));
        }
        let pipeline = self.pipeline_for(sha, body)?;
        if self.protected_branches.iter().any(|branch| pipeline["ref"] == *branch) {
            return Err((403, "403 Forbidden".to_owned()));
        }
        let mut status = json!({
            "sha": sha, "ref": pipeline["ref"], "pipeline_id": pipeline["id"], "name": body["name"], "status": state,
            "description": body["description"], "target_url": body["target_url"], "author": { "id": BOT },
        });
        status["id"] = self.next_id().into();
        let is_same = |old: &&mut Value| {
            old["pipeline_id"] == pipeline["id"] && old["name"] == body["name"] && old["retried"] != true
        };
        if let Some(old) = self.statuses.iter_mut().find(is_same) {
            match (old["status"].as_str().unwrap(), state) {
                (from @ ("pending" | "running"), "pending") | (from @ "running", "running" | "skipped") => {
                    return Err((400, format!("Cannot transition status to {state} from :{from}")));
                }
                ("pending" | "running", _) => {
                    status["id"] = old["id"].clone();
                    *old = status.clone();
                    return Ok(status);
                }
                _ => old["retried"] = true.into(),
            }
        }
        self.statuses.push(status.clone());
        Ok(status)
    }

    /// The newest that fits, or else a new one.
    fn pipeline_for(&mut self, sha: &str, body: &Value) -> Answer {
        let fits = |it: &&Value| {
            let is_as_asked = |asked: &str, own: &str| body[asked].is_null() || body[asked] == it[own];
            it["sha"] == sha
                && it["source"] != "ondemand_dast_scan"
                && is_as_asked("ref", "ref")
                && is_as_asked("pipeline_id", "id")
        };
        if let Some(pipeline) = self.pipelines.iter().rfind(fits) {
            return Ok(pipeline.clone());
        }
        if !body["pipeline_id"].is_null() {
            return Err((404, "404 Pipeline for pipeline_id, sha and ref Not Found".to_owned()));
        }
        Ok(self.start_pipeline(sha, body["ref"].as_str().unwrap_or("main"), "external")["object_attributes"]
            .clone())
    }
}

fn page(all: Vec<Value>, query: &HashMap<String, String>) -> Response {
    let number = |name: &str, default: usize| query.get(name).map_or(default, |text| text.parse().unwrap());
    let (page, length) = (number("page", 1), number("per_page", 20).min(100));
    let next = if all.len() > page * length { (page + 1).to_string() } else { String::new() };
    ([("x-next-page", next)], Json(Vec::from_iter(all.into_iter().skip((page - 1) * length).take(length))))
        .into_response()
}
