//! A self-hosted GitLab on loopback, with one project. A request that breaks one of GitLab's rules is refused as
//! GitLab would refuse it, and also fails the test when the fake is dropped.

mod rest;

use std::fs;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use chrono::{TimeDelta, Utc};
pub use rest::{DEVELOPER, Fault, GUEST, PATH, PROJECT_ID, READING_TOKEN, TOKEN, World};
use serde_json::{Value, json};

use crate::github::merged;
use crate::{Lab, eventually};

pub struct GitLab {
    pub url: String,
    world: Arc<Mutex<World>>,
    _runtime: tokio::runtime::Runtime,
}

impl GitLab {
    /// It lies below a folder of its host, as some do.
    pub fn start() -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/gitlab", listener.local_addr().unwrap());
        let world = Arc::new(Mutex::new(World::default()));
        let shared = world.clone();
        let handler = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            shared.lock().unwrap_or_else(PoisonError::into_inner).answer(&method, &uri, &headers, &body)
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, world, _runtime: runtime }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Connects the lab's project `game`, and gives the webhook the secret that the lab makes.
    pub fn connect(&self, lab: &Lab, flags: &str) {
        let link = lab.json(&self.connect_command(lab, TOKEN, flags));
        if let Some(secret) = link["webhook_secret"].as_str() {
            self.world().webhook_secret = secret.to_owned();
        }
    }

    pub fn connect_command(&self, lab: &Lab, token: &str, flags: &str) -> String {
        fs::write(lab.path("gitlab.token"), format!("{token}\n")).unwrap();
        format!(
            "gitlab connect game --access-token-file gitlab.token --site {} --path {PATH} {flags}",
            self.url
        )
    }

    pub fn push(branch: &str, before: &str, after: &str) -> Value {
        json!({ "object_kind": "push", "ref": format!("refs/heads/{branch}"), "before": before, "after": after, "user_username": "dev" })
    }

    /// The payload about merge request 5 from `change` into `main`. Each is newer than the one before.
    pub fn merge_request(&self, action: &str, head: &str, from_fork: bool) -> Value {
        self.world().head = Some(head.to_owned());
        let time = Utc::now() + TimeDelta::seconds(self.world().next_id());
        let request = json!({
            "iid": 5, "action": action, "state": if action == "close" { "closed" } else { "opened" }, "draft": false,
            "source_branch": "change", "target_branch": "main", "last_commit": { "id": head },
            "source_project_id": if from_fork { 1 } else { PROJECT_ID }, "target_project_id": PROJECT_ID,
            "updated_at": time.format("%F %T UTC").to_string(), "oldrev": (action == "update").then(|| "1".repeat(40)),
        });
        json!({ "object_kind": "merge_request", "user": { "id": DEVELOPER, "username": "dev" }, "object_attributes": request, "changes": {} })
    }

    pub fn comment(user_id: i64, text: &str) -> Value {
        let note = json!({ "note": text, "noteable_type": "MergeRequest", "action": "create" });
        json!({ "object_kind": "note", "user": { "id": user_id, "username": format!("user-{user_id}") }, "object_attributes": note })
    }

    /// Returns the delivery once the lab has acted on it.
    #[track_caller]
    pub fn send(&self, lab: &Lab, payload: &Value) -> Value {
        let (key, secret) = (format!("key-{}", self.world().next_id()), self.webhook_secret());
        assert_eq!(Self::deliver(lab, &key, &secret, payload), 202);
        let is_it = |it: &&Value| it["id"].as_str().unwrap().ends_with(&key) && it["state"] != "pending";
        eventually(&key, || lab.api("deliveries").as_array()?.iter().find(is_it).cloned())
    }

    pub fn webhook_secret(&self) -> String {
        self.world().webhook_secret.clone()
    }

    /// Returns the lab's status.
    pub fn deliver(lab: &Lab, key: &str, secret: &str, payload: &Value) -> u16 {
        let body = merged(json!({ "project": { "id": PROJECT_ID, "path_with_namespace": PATH } }), payload);
        let request = lab.request("POST", "/gitlab/webhook").header("Idempotency-Key", key);
        request.header("X-Gitlab-Token", secret).json(&body).send().unwrap().status().as_u16()
    }

    /// A line for each status that the commit shows, once nothing is left to send.
    pub fn statuses(&self, lab: &Lab, sha: &str) -> String {
        eventually("the outbox to empty", || (lab.sql("SELECT count(*) FROM outbox") == "0").then_some(()));
        let world = self.world();
        let shown = world.statuses.iter().filter(|status| status["sha"] == sha && status["retried"] != true);
        let line = |status: &Value| {
            let [git_ref, name, state, text] =
                ["ref", "name", "status", "description"].map(|key| status[key].as_str().unwrap());
            format!("{git_ref}: {name} {state}: {text}")
        };
        shown.map(line).collect::<Vec<_>>().join("\n")
    }
}

impl Drop for GitLab {
    fn drop(&mut self) {
        let world = self.world();
        if std::thread::panicking() {
            eprintln!("GitLab was asked:\n{}\nBroken rules: {:#?}", world.log.join("\n"), world.broken_rules);
        } else {
            assert_eq!(world.broken_rules, [""; 0]);
        }
    }
}
