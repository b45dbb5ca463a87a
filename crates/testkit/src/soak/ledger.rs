//! What became of everything that was accepted.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::fleet::Fleet;
use super::orders::Order;
use crate::*;

/// Only so that a lab which never recovers ends the soak.
const PATIENCE: Duration = Duration::from_secs(240);
/// The two ways in which faults may end a job. Any other error would blame the commit.
const GIVEN_UP: [&str; 2] = ["its host was lost", "it was interrupted"];

#[derive(Default)]
pub struct Ledger {
    pub outcomes: BTreeMap<String, usize>,
    pub attempts: BTreeMap<String, usize>,
    pub artifacts: usize,
    pub check_runs: usize,
    pub runs_on_shifted_clocks: usize,
    pub neighbours_jobs: BTreeMap<String, usize>,
    /// The longest time in which the healthy project had an open job and none of its jobs ended.
    pub longest_standstill_seconds: f64,
    /// Each broken promise, with its cases.
    pub breaches: BTreeMap<&'static str, Vec<String>>,
}

impl Ledger {
    pub(super) fn after_recovery(fleet: &mut Fleet, orders: &[Order]) -> Self {
        let mut ledger = Self::default();
        eventually("the lab to be up", || fleet.tend().then_some(()));
        eventually("the database", || fleet.is_ready().then_some(()));
        fleet.neighbours.as_mut().unwrap().calm_down(&fleet.lab);
        let open = format!(
            "SELECT (SELECT count(*) FROM jobs WHERE outcome IS NULL), (SELECT count(*) FROM outbox),
                    {} - (SELECT count(*) FROM deliveries WHERE state <> 'pending')",
            fleet.github.world().deliveries.len()
        );
        let began = Instant::now();
        while fleet.lab.sql(&open) != "0|0|0" && began.elapsed() < PATIENCE {
            fleet.tend_until(Instant::now() + Duration::from_secs(1));
        }
        let left = fleet.lab.sql(&open);
        ledger
            .expect(left == "0|0|0", "the work ends", || format!("jobs, checks and deliveries left: {left}"));
        ledger.check_jobs(&fleet.lab, orders);
        ledger.check_neighbours(&fleet.lab);
        ledger.check_github(fleet, orders);
        ledger.check_records(fleet);
        if !ledger.breaches.is_empty() {
            eprintln!("The daemons' log:\n{}", read(fleet.lab.path("daemon.log")));
        }
        ledger
    }

    pub(super) fn is_given_up(job: &Value) -> bool {
        job["outcome"] == "error"
            && GIVEN_UP.iter().any(|why| job["message"].as_str().unwrap().starts_with(why))
    }

    pub(super) fn expect(&mut self, holds: bool, promise: &'static str, case: impl FnOnce() -> String) {
        if !holds {
            self.breaches.entry(promise).or_default().push(case());
        }
    }

    fn check_jobs(&mut self, lab: &Lab, orders: &[Order]) {
        let jobs = lab.api("jobs?project=game&limit=1000");
        for order in orders {
            let own: Vec<&Value> =
                jobs.as_array().unwrap().iter().filter(|job| job["sha"] == order.sha).collect();
            // A caller whose answer was lost asks again, and may then have two.
            let is_there = order.job_id.map_or(own.len() == 1, |id| own.iter().any(|job| job["id"] == id));
            self.expect(is_there, "an accepted request has its job", || {
                format!("{}: {} jobs", order.sha, own.len())
            });
            own.into_iter().for_each(|job| self.check_job(lab, job, order));
        }
    }

    fn check_job(&mut self, lab: &Lab, job: &Value, order: &Order) {
        let (id, outcome) = (&job["id"], job["outcome"].as_str().unwrap_or("none"));
        let events = lab.api(&format!("jobs/{id}/log"))["events"].to_string();
        let case = || format!("job {id}: {outcome}, {}; {events}", job["message"]);
        *self.outcomes.entry(outcome.to_owned()).or_default() += 1;
        for attempt in job["attempts"].as_array().unwrap() {
            *self.attempts.entry(attempt["ending"].as_str().unwrap_or("none").to_owned()).or_default() += 1;
        }
        self.expect(events.matches("Ended as").count() == 1, "a job has exactly one outcome", case);
        let is_true = outcome == if order.stutters { "fail" } else { "pass" };
        self.expect(
            is_true || Self::is_given_up(job),
            "an outcome is the commit's own, or names the lab's fault",
            case,
        );
        let artifacts = lab.api(&format!("jobs/{id}/artifacts"));
        let artifacts = artifacts.as_array().unwrap();
        for run in job["runs"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|run| run["outcome"] == "pass" || run["outcome"] == "fail")
        {
            let has = |name| {
                artifacts
                    .iter()
                    .any(|it| it["run_id"] == run["id"] && it["path"].as_str().unwrap().ends_with(name))
            };
            self.expect(has("/capture.jsonl") && has("/noise.bin"), "a verdict has its evidence", case);
        }
        for artifact in artifacts {
            let download =
                lab.request("GET", &format!("/api/v1/artifacts/{}", artifact["id"])).bearer_auth(lab.token());
            let hash = download
                .send()
                .and_then(|response| response.bytes())
                .map(|bytes| hex::encode(Sha256::digest(bytes)));
            self.artifacts += 1;
            self.expect(
                hash.is_ok_and(|hash| artifact["sha256"] == hash),
                "an artifact matches its hash",
                || artifact.to_string(),
            );
        }
    }

    fn check_github(&mut self, fleet: &Fleet, orders: &[Order]) {
        let mut world = fleet.github.world();
        self.check_runs = world.checks.len();
        for check in &world.checks {
            self.expect(check["status"] == "completed", "a check run is final", || check.to_string());
        }
        for order in orders {
            let newest = world.checks.iter().rfind(|check| check["head_sha"] == order.sha);
            let is_sound = newest.is_some_and(|check| !order.stutters || check["conclusion"] != "success");
            self.expect(is_sound, "a commit has a check run, and no false pass", || {
                format!("{}: {newest:?}", order.sha)
            });
        }
        for rule in std::mem::take(&mut world.broken_rules) {
            self.expect(false, "GitHub's rules are kept", || rule);
        }
    }

    fn check_records(&mut self, fleet: &Fleet) {
        let lab = &fleet.lab;
        // Times are those of a transaction's start, which can come just before the one that it waits for.
        let overlaps = lab.sql(
            "SELECT a.id, b.id FROM leases a JOIN leases b ON a.id < b.id AND (a.host_id = b.host_id OR a.job_id = b.job_id)
             WHERE a.ended_at > b.started_at + interval '1 second' OR a.ended_at IS NULL",
        );
        self.expect(overlaps.is_empty(), "a host has one job, and a job one host", || overlaps.clone());
        let doubled = lab.sql(
            "SELECT job_id FROM runs r JOIN verdicts v ON v.run_id = r.id WHERE NOT superseded AND outcome <> 'spoiled'
             GROUP BY job_id, scenario, preset, repeat HAVING count(*) > 1",
        );
        self.expect(doubled.is_empty(), "a run counts once", || doubled.clone());
        let shifted = "SELECT count(*) FROM runs r JOIN verdicts v ON v.run_id = r.id
                       WHERE abs(extract(epoch FROM (r.record ->> 'started_at')::timestamptz - v.created_at)) > 3600";
        self.runs_on_shifted_clocks = lab.sql(shifted).parse().unwrap();
        let standstill = "SELECT max(extract(epoch FROM finished_at - greatest(since, last_end))) FROM (
                              SELECT finished_at, lag(finished_at) OVER (ORDER BY finished_at) AS last_end,
                                     min(created_at) OVER (ORDER BY finished_at DESC) AS since
                              FROM jobs WHERE project_id = 1 AND finished_at IS NOT NULL
                          ) ends";
        self.longest_standstill_seconds = lab.sql(standstill).parse().unwrap();
        let log = read(lab.path("daemon.log"));
        for line in log
            .lines()
            .filter(|line| line.contains("panicked"))
            .chain(fleet.collapses.iter().map(String::as_str))
        {
            self.expect(false, "no daemon collapses", || line.to_owned());
        }
        let secrets = ["pg_", "PRIVATE KEY", crate::github::SECRET]
            .map(|secret| log.lines().find(|line| line.replace("pg_wal", "").contains(secret)));
        for line in secrets.into_iter().flatten() {
            self.expect(false, "no secret is logged", || line.to_owned());
        }
    }

    fn check_neighbours(&mut self, lab: &Lab) {
        let expected = [("poison", "inconclusive", "the capture cannot be read"), ("hog", "error", "disk")];
        for (project, outcome, cause) in expected {
            for job in lab.api(&format!("jobs?project={project}&limit=1000")).as_array().unwrap() {
                let is_told =
                    job["outcome"] == outcome && job["message"].as_str().is_some_and(|it| it.contains(cause));
                let case =
                    || format!("job {} of {project}: {}, {}", job["id"], job["outcome"], job["message"]);
                self.expect(is_told || Self::is_given_up(job), "a neighbour's job ends with its cause", case);
            }
        }
        let counts = lab.sql(
            "SELECT name, count(*) FROM jobs j JOIN projects p ON p.id = j.project_id WHERE name <> 'game' AND outcome <> 'cancelled' GROUP BY name",
        );
        let counts = counts.lines().filter_map(|row| row.split_once('|'));
        self.neighbours_jobs =
            counts.map(|(name, count)| (name.to_owned(), count.parse().unwrap())).collect();
    }
}
