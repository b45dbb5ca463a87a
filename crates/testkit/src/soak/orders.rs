//! The work that arrives meanwhile, by webhook and by API.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use pacegate_github::WebhookSecret;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::github::{GitHub, SECRET};
use crate::*;

/// Several runs, so that a fault can fall between two, and a file of several chunks.
const MATRIX: &str = "repeats = 2\nartifacts = ['noise.bin']";
const LEAVES_A_FILE: &str = "head -c 20000 /dev/urandom > noise.bin; truncate -s 2500000 noise.bin";

pub(super) struct Desk {
    pub url: String,
    pub token: String,
    pub github: Arc<GitHub>,
    pub repo: Repo,
}

pub(super) struct Order {
    pub sha: String,
    pub stutters: bool,
    /// What the API answered. A dispatch has none, and counts as accepted once GitHub lists it.
    pub job_id: Option<i64>,
}

impl Desk {
    /// Each order says whether its commit stutters, and whether it comes by webhook.
    pub(super) fn place(self, orders: Receiver<(bool, bool)>) -> Vec<Order> {
        let http = Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(0)
            .timeout(Duration::from_secs(30))
            .build()
            .unwrap();
        self.repo.write("pacegate.toml", &CONFIG.replace("repeats = 1", MATRIX));
        let place = |(stutters, by_webhook)| {
            let frames = if stutters { STUTTERING } else { SMOOTH };
            let sha = self.repo.game(&format!("{frames}; {LEAVES_A_FILE}")).commit("Walk");
            if by_webhook {
                self.dispatch(&http, &sha);
                return Order { sha, stutters, job_id: None };
            }
            let job_id = eventually("a job to be accepted", || {
                let request =
                    http.post(format!("{}/api/v1/projects/game/jobs", self.url)).bearer_auth(&self.token);
                request.json(&json!({ "ref": sha })).send().ok()?.json::<Value>().ok()?[0]["id"].as_i64()
            });
            Order { sha, stutters, job_id: Some(job_id) }
        };
        orders.into_iter().map(place).collect()
    }

    /// GitHub tries each delivery once.
    fn dispatch(&self, http: &Client, sha: &str) {
        let known = self.github.world().deliveries.len();
        self.github.dispatch(sha, json!({ "sha": sha }));
        let deliveries = self.github.world().deliveries[known..].to_vec();
        for delivery in deliveries {
            let body = delivery["request"]["payload"].to_string();
            let signature = WebhookSecret::new(SECRET.to_owned()).unwrap().sign(body.as_bytes());
            let request =
                http.post(format!("{}/github/webhook", self.url)).header("X-Hub-Signature-256", signature);
            let request = request.header("X-GitHub-Event", delivery["event"].as_str().unwrap());
            request.header("X-GitHub-Delivery", delivery["guid"].as_str().unwrap()).body(body).send().ok();
        }
    }
}
