//! A lab whose App is connected, with a private repository as its project.

use std::fs;

use serde_json::{Value, json};

use crate::github::{APP_ID, CLIENT_SECRET, GitHub, KEY, SECRET};
use crate::*;

pub const CHECK: &str = "pacegate / default";

pub struct Studio {
    pub lab: Lab,
    pub github: GitHub,
    pub repo: Repo,
    /// The first commit, which is smooth.
    pub root: String,
}

impl Studio {
    pub fn new(lab: Lab) -> Self {
        let github = GitHub::start(&lab.path("github"));
        github.register_app(&lab.url);
        let repo = github.create_repository("game");
        let root = repo.game(SMOOTH).commit("Walk");
        for (file, content) in [("key", &*KEY.pem), ("hook", SECRET), ("client", CLIENT_SECRET)] {
            fs::write(lab.path(file), format!("{content}\n")).unwrap();
        }
        let secrets = "--private-key-file key --webhook-secret-file hook --client-secret-file client";
        lab.json(&format!("github connect --app-id {APP_ID} {secrets} --site {}", github.url));
        let studio = Self { lab, github, repo, root };
        studio.add_project("game");
        studio.lab.wait_until("rig", "qualified");
        studio
    }

    /// As `new`, with a host that passes for real hardware, which a test machine need not have.
    pub fn with_reference_host(lab: Lab) -> Self {
        let studio = Self::new(lab);
        studio.lab.sql(
            "INSERT INTO epochs (host_id, number, profile, fingerprint, changes) VALUES (1, 0, 'reference', '{}', '{}');
             CREATE FUNCTION pose() RETURNS trigger LANGUAGE plpgsql AS $$
                 BEGIN NEW.epoch_id = (SELECT id FROM epochs WHERE number = 0); RETURN NEW; END $$;
             CREATE TRIGGER pose BEFORE INSERT ON leases FOR EACH ROW EXECUTE FUNCTION pose()",
        );
        studio
    }

    pub fn add_project(&self, name: &str) {
        self.lab.json(&format!(
            "project add {name} --repo {}/studio/{name}.git --github studio/{name} --compare-pull-requests false",
            self.github.url
        ));
    }

    /// Returns the delivery once it has been acted on.
    #[track_caller]
    pub fn settled(&self, guid: &str) -> Value {
        let is_it = |delivery: &&Value| delivery["id"] == guid && delivery["state"] != "pending";
        eventually(guid, || self.lab.api("deliveries").as_array()?.iter().find(is_it).cloned())
    }

    #[track_caller]
    pub fn answer(&self, guid: &str) -> String {
        answer_of(&self.settled(guid))
    }

    #[track_caller]
    pub fn expect(&self, guid: &str, state: &str, message: &str) -> Value {
        let delivery = self.settled(guid);
        assert_eq!(delivery["state"], state, "{delivery}");
        assert_has(delivery["message"].as_str().unwrap(), message);
        delivery
    }

    /// Returns the delivery's only job, as it is now.
    #[track_caller]
    pub fn job_of(&self, guid: &str) -> Value {
        self.lab.api(&format!("jobs/{}", self.expect(guid, "accepted", "1 job")["job_ids"][0]))
    }

    /// Waits until the commit's newest check run of this name has this status or conclusion.
    #[track_caller]
    pub fn check(&self, sha: &str, name: &str, state: &str) -> Value {
        eventually(&format!("{name} to be {state}"), || {
            let world = self.github.world();
            let newest = world.checks.iter().rfind(|check| check["head_sha"] == sha && check["name"] == name);
            newest.filter(|check| check["status"] == state || check["conclusion"] == state).cloned()
        })
    }

    /// One field of all the commit's check runs, once nothing is left to send.
    pub fn checks(&self, sha: &str, field: &str) -> Value {
        eventually("the outbox to empty", || {
            (self.lab.sql("SELECT count(*) FROM outbox") == "0").then_some(())
        });
        let world = self.github.world();
        each(&json!(world.checks.iter().filter(|check| check["head_sha"] == sha).collect::<Vec<_>>()), field)
    }

    pub fn summary(check: &Value) -> &str {
        check["output"]["summary"].as_str().unwrap()
    }
}
