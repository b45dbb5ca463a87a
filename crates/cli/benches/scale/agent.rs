//! An agent without a machine. It makes the calls of a real one, in their order, and plays no game.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use chrono::Utc;
use pacegate_api::agent::{Assignment, Orders};
use pacegate_hardware::profile::{Profile, Qualification, Rules};
use pacegate_plan::plan::Slot;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::Method;
use reqwest::blocking::{Body, Client, RequestBuilder, Response};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::game;
use crate::site::Site;
use pacegate_testkit::Lab;

/// A report is sent twice so often, as after an answer that was lost.
const REPEATED: f64 = 0.05;

/// This machine's, for a fingerprint of a real size.
static QUALIFICATION: LazyLock<Qualification> = LazyLock::new(|| {
    let checked = Lab::stopped().json("host check --profile software");
    let fingerprint = serde_json::from_value(checked["fingerprint"].clone()).unwrap();
    Qualification {
        qualified: true,
        failures: Vec::new(),
        ..Rules::from(Profile::Software).qualify(fingerprint)
    }
});
static HTTP: LazyLock<Client> = LazyLock::new(|| Client::builder().no_proxy().timeout(None).build().unwrap());

pub(crate) struct Agent {
    pub name: String,
    labels: Vec<&'static str>,
    token: String,
    /// Each call goes to the next, as behind a load balancer.
    servers: Vec<String>,
    calls: AtomicUsize,
}

impl Agent {
    pub(crate) fn enrol(site: &Site, number: usize, labels: &[&'static str]) -> Self {
        let name = format!("rig-{number}");
        let new = site.lab().request("POST", "/api/v1/tokens").bearer_auth(site.lab().token());
        let issued = answer(new.json(&json!({ "name": name, "role": "agent" })));
        let agent = Self {
            name,
            labels: labels.to_vec(),
            token: issued["token"].as_str().unwrap().to_owned(),
            servers: site.servers.iter().map(|lab| lab.url.clone()).collect(),
            calls: number.into(),
        };
        agent.report();
        let figures = json!({
            "cpu_ms": 17.6, "memory_ms": 15.4, "wake_lateness_ms": 0.2, "cpu_spread_percent": 0.4, "memory_spread_percent": 0.5,
            "presentation_spread_ms": 0.1, "smallest_regression_percent": 1.2,
        });
        agent.post(
            "calibrations",
            &json!({ "identity": agent.identity(), "figures": figures, "failures": [] }),
        );
        agent
    }

    /// Nothing, if the long poll ran out or its server has stopped.
    pub(crate) fn take(&self) -> Option<Assignment> {
        let response = self.request(Method::POST, "orders").json(&self.identity()).send().ok()?;
        match serde_json::from_value(content(response)).unwrap() {
            Orders::Measure { assignment } => Some(*assignment),
            Orders::Idle => None,
            other => panic!("{} was told {other:?}", self.name),
        }
    }

    /// Returns whether the servers agreed throughout that this host had this job.
    pub(crate) fn carry_out(&self, job: &Assignment, stutters: bool) -> bool {
        let mut random = StdRng::seed_from_u64(job.lease_id.0 as u64);
        let call = |action: &str, body: &Value| self.post(&format!("leases/{}/{action}", job.lease_id), body);
        let mut is_ours = self.report()["job_id"] == job.job_id.0;
        call("git-access", &Value::Null);
        for slot in job.plan.slots() {
            let beat = json!({ "phase": format!("Measuring {slot}"), "activity": "measuring" });
            is_ours &= call("heartbeat", &beat)["stop"] == false;
            let record = self.play(job, &slot, &mut random, stutters);
            for _ in 0..=u8::from(random.random_bool(REPEATED)) {
                call("runs", &record);
            }
        }
        let manifest = json!({
            "format": "pacegate-manifest/1", "started_at": Utc::now(), "commit": job.sha, "host": *QUALIFICATION, "plan": job.plan,
            "build_environment": environment(job, ""), "scenarios": { "binary": { "path": "build/game", "sha256": sha256(job.sha.as_str()) } },
        });
        self.upload_text(job, "manifest.json", format!("{manifest:#}"));
        for _ in 0..=u8::from(random.random_bool(REPEATED)) {
            call("finish", &json!({ "ending": "completed", "log_tail": "" }));
        }
        is_ours
    }

    /// Uploads the run's files, and returns its record.
    fn play(&self, job: &Assignment, slot: &Slot, random: &mut StdRng, stutters: bool) -> Value {
        let (seconds, folder) = (job.plan.find(slot).unwrap().0.seconds, slot.folder(0));
        let capture = format!("{folder}/capture.jsonl");
        let record = json!({
            "scenario": slot.scenario, "preset": slot.preset, "repeat": slot.repeat, "is_baseline": job.plan.is_baseline(slot),
            "command": ["build/game", "--preset", slot.preset], "env": environment(job, &folder), "workload": sha256("the same"),
            "started_at": Utc::now(), "lived_seconds": seconds + 1.0, "ending": { "kind": "exited", "code": 0 }, "capture": capture,
            "tools": { "cc": { "value": "12.2.0" } }, "timeline": game::timeline(random, seconds + 1.0),
        });
        self.upload_text(job, &capture, game::capture(random, &slot.preset, seconds, stutters));
        self.upload_text(job, &format!("{folder}/run.json"), format!("{record:#}"));
        record
    }

    fn upload_text(&self, job: &Assignment, path: &str, text: String) {
        self.upload(job, path, &sha256(&text), text.into());
    }

    pub(crate) fn upload(&self, job: &Assignment, path: &str, sha256: &str, content: Body) {
        let request = self.request(Method::PUT, &format!("leases/{}/artifacts", job.lease_id));
        answer(request.query(&[("path", path), ("sha256", sha256)]).body(content));
    }

    fn report(&self) -> Value {
        let report = json!({
            "identity": self.identity(), "labels": self.labels, "agent_version": env!("CARGO_PKG_VERSION"),
            "qualification": *QUALIFICATION, "missing_tools": [],
        });
        self.post("reports", &report)
    }

    fn identity(&self) -> Value {
        json!({ "name": self.name, "key": self.name })
    }

    fn post(&self, route: &str, body: &Value) -> Value {
        answer(self.request(Method::POST, route).json(body))
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let server = &self.servers[self.calls.fetch_add(1, Ordering::Relaxed) % self.servers.len()];
        HTTP.request(method, format!("{server}/api/v1/agent/{route}")).bearer_auth(&self.token)
    }
}

/// A real agent would try again after a refusal, which would hide it.
fn answer(request: RequestBuilder) -> Value {
    content(request.send().unwrap())
}

fn content(response: Response) -> Value {
    let (status, url, text) = (response.status(), response.url().clone(), response.text().unwrap());
    assert!(status.is_success(), "{url}: {status} {text}");
    serde_json::from_str(&text).unwrap_or_default()
}

fn environment(job: &Assignment, folder: &str) -> Value {
    let spool = format!("/var/lib/pacegate/agent/spool/{}", job.lease_id);
    json!({
        "HOME": format!("{spool}/scratch/{folder}"), "LANG": "C.UTF-8", "DISPLAY": ":0", "PACEGATE_GPU_TIMING": "every",
        "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "PACEGATE_SECONDS": "60",
        "PACEGATE_CAPTURE": format!("{spool}/evidence/{folder}/capture.jsonl"), "PACEGATE_SPIKES": format!("{spool}/evidence/{folder}/spikes"),
    })
}

fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}
