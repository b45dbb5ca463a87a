//! What people do on GitHub, and the deliveries that follow.

use std::sync::LazyLock;

use chrono::{SecondsFormat, TimeDelta, Utc};
use pacegate_github::WebhookSecret;
use serde_json::{Value, json};

use super::world::{Holder, INSTALLATION, Repository, SECRET, Token};
use super::{GitHub, merged};
use crate::Repo;

pub const WRITER: &str = "writer";
pub const READER: &str = "reader";

/// A dispatch of `frame-pacing.yml` on `main`, whose events have not been sent yet.
pub struct Dispatched {
    pub id: i64,
    pub dispatch: Value,
    pub run: Value,
}

impl GitHub {
    /// Creates `studio/NAME` with the App installed on it.
    pub fn create_repository(&self, name: &str) -> Repo {
        let mut world = self.world();
        let (id, name) = (world.next_id(), format!("studio/{name}"));
        let repo = Repo::create(&world.root.join(&name));
        world.repositories.push(Repository { id, name, people: [(WRITER.to_owned(), "write")].into() });
        repo
    }

    /// An App with every right that a lab can use, as if someone had made it by hand.
    pub fn register_app(&self, lab: &str) {
        self.world().app = json!({
            "hook_attributes": { "url": format!("{lab}/github/webhook") },
            "callback_urls": [format!("{lab}/login/github/callback")],
            "default_permissions": { "metadata": "read", "contents": "read", "actions": "read", "checks": "write", "pull_requests": "write", "merge_queues": "read" },
            "default_events": ["workflow_dispatch", "workflow_run", "push", "pull_request", "merge_group"],
        });
    }

    /// The title is that of the workflow which `pacegate init` writes.
    pub fn start_run(&self, head_sha: &str, inputs: Value) -> Dispatched {
        let workflow = include_str!("../../../../examples/workflows/wait-for-check.yml");
        let template = workflow.split("run-name: >-").nth(1).unwrap().split("\n\n").next().unwrap();
        let mut title = template.split_whitespace().collect::<Vec<_>>().join(" ");
        for name in ["sha", "target", "scenario", "preset", "repeats"] {
            let text = inputs.get(name).map_or(String::new(), |value| value.to_string().replace('"', ""));
            title = title.replace(&format!("${{{{ inputs.{name} }}}}"), &text);
        }
        let (id, path) = (self.world().next_id(), ".github/workflows/frame-pacing.yml");
        let run = json!({
            "id": id, "run_attempt": 1, "event": "workflow_dispatch", "head_sha": head_sha, "head_branch": "main", "path": path,
            "display_title": title, "actor": { "login": WRITER }, "created_at": Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true),
        });
        self.world().runs.push(run.clone());
        Dispatched {
            id,
            dispatch: json!({ "ref": "refs/heads/main", "workflow": path, "inputs": inputs }),
            run,
        }
    }

    /// Sends both of its events, and returns the dispatch's delivery id too.
    pub fn dispatch(&self, head_sha: &str, inputs: Value) -> (Dispatched, String) {
        let dispatched = self.start_run(head_sha, inputs);
        let guid = self.send("workflow_dispatch", &dispatched.dispatch);
        self.send_run("requested", &dispatched, json!({}));
        (dispatched, guid)
    }

    pub fn send_run(&self, action: &str, dispatched: &Dispatched, changes: Value) -> String {
        self.send(
            "workflow_run",
            &json!({ "action": action, "workflow_run": merged(dispatched.run.clone(), &changes) }),
        )
    }

    /// The payload about pull request 5 into `main`. Each is newer than the one before.
    pub fn pull_request(&self, action: &str, base: &str, head: &str, from_fork: bool) -> Value {
        let own = self.world().repositories[0].to_json();
        let tick = self.world().next_id();
        let source = if from_fork { json!({ "id": 1, "full_name": "stranger/game" }) } else { own.clone() };
        json!({ "action": action, "pull_request": {
            "number": 5, "state": if action == "closed" { "closed" } else { "open" }, "updated_at": Utc::now() + TimeDelta::seconds(tick),
            "head": { "ref": "change", "sha": head, "repo": source }, "base": { "ref": "main", "sha": base, "repo": own },
        }})
    }

    /// The payload about the queue's commit `head`, for pull request `number` into `main`.
    pub fn merge_group(&self, action: &str, number: u32, base: &str, head: &str) -> Value {
        json!({ "action": action, "merge_group": {
            "head_sha": head, "head_ref": format!("refs/heads/gh-readonly-queue/main/pr-{number}-{base}"),
            "base_sha": base, "base_ref": "refs/heads/main",
        }})
    }

    /// Without a `button`, it is GitHub's own "Re-run".
    pub fn press(&self, check: &Value, button: Option<&Value>, login: &str) -> String {
        let action = if button.is_some() { "requested_action" } else { "rerequested" };
        self.send("check_run", &json!({ "action": action, "check_run": check, "requested_action": button, "sender": { "login": login } }))
    }

    /// Lists a delivery about the first repository, and makes it if the lab can be reached. Returns its id.
    pub fn send(&self, event: &str, payload: &Value) -> String {
        let mut world = self.world();
        let usual = json!({ "repository": world.repositories[0].to_json(), "sender": { "login": WRITER }, "installation": { "id": INSTALLATION } });
        // Too large for a double, as GitHub's are.
        let id = (1 << 60) + world.next_id();
        let delivery = json!({
            "id": id, "guid": format!("guid-{id}"), "event": event, "action": payload["action"], "delivered_at": Utc::now(),
            "request": { "payload": merged(usual, payload) },
        });
        world.deliveries.push(delivery);
        let reaches_lab = world.reaches_lab;
        drop(world);
        let guid = format!("guid-{id}");
        if reaches_lab {
            assert_eq!(self.deliver(&guid), 202);
        }
        guid
    }

    /// Returns the lab's status.
    pub fn deliver(&self, guid: &str) -> u16 {
        let delivery =
            self.world().deliveries.iter().rfind(|delivery| delivery["guid"] == guid).unwrap().clone();
        self.post(
            guid,
            delivery["event"].as_str().unwrap(),
            delivery["request"]["payload"].to_string().into(),
            SECRET,
        )
    }

    pub fn post(&self, guid: &str, event: &str, body: Vec<u8>, secret: &str) -> u16 {
        static CLIENT: LazyLock<reqwest::blocking::Client> = LazyLock::new(|| {
            reqwest::blocking::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap()
        });
        let url = self.world().app["hook_attributes"]["url"].as_str().unwrap().to_owned();
        let signature = WebhookSecret::new(secret.to_owned()).unwrap().sign(&body);
        let request = CLIENT.post(url).header("X-GitHub-Event", event).header("X-GitHub-Delivery", guid);
        request.header("X-Hub-Signature-256", signature).body(body).send().unwrap().status().as_u16()
    }

    /// A workflow's own `GITHUB_TOKEN`.
    pub fn workflow_token(&self, permissions: Value) -> String {
        let repositories = vec!["studio/game".to_owned()];
        self.world().issue(Token { repositories, permissions, is_live: true, holder: Holder::Workflow })
    }
}
