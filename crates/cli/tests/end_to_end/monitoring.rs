//! What operators and their tools are told.

use std::fs;

use serde_json::{Value, json};

use pacegate_testkit::*;

#[test]
fn metrics_and_the_badge_follow_the_lab() {
    let lab = Lab::start("--public-badges");
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    lab.add_project();
    let badge = |query: &str| {
        lab.request("GET", &format!("/projects/game/badge.svg{query}")).send().unwrap().text().unwrap()
    };
    assert_has(&badge(""), ">not measured<");
    lab.measure("--ref main");
    assert_has(&badge(""), ">pass (software)<");
    repo.game(STUTTERING).commit("Stumble");
    lab.measure("--ref main");
    assert_has(&badge("?target=default"), ">fail<");
    assert_has(&badge("?target=console"), ">not measured<");
    assert!(!lab.request("GET", "/projects/gam/badge.svg").send().unwrap().text().unwrap().contains("game"));

    lab.json("host drain rig");
    lab.json("submit game --ref main");
    let metrics = lab.page("/metrics");
    for line in [
        "pacegate_jobs_queued 1.0",
        "pacegate_jobs_last_hour{outcome=\"fail\"} 1",
        "pacegate_runs_last_hour{outcome=\"spoiled\"} 0",
        "pacegate_host_health{host=\"rig\",health=\"maintenance\"} 1",
        "pacegate_host_health{host=\"rig\",health=\"qualified\"} 0",
        "_count{method=\"POST\",route=\"/api/v1/projects/{name}/jobs\",status=\"201\"} 3",
    ] {
        assert_has(&metrics, line);
    }
    let rules = include_str!("../../../../deploy/alerts.yml");
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words
        .filter(|word| word.starts_with("pacegate_"))
        .for_each(|name| assert_has(&metrics, &format!("\n{name}")));
}

#[test]
fn the_operator_hears_once_of_a_lost_host_and_a_stalled_queue_and_of_their_end() {
    let (mut lab, slack) = (Lab::stopped(), Slack::start());
    fs::write(lab.path("hook"), format!("{}\n", slack.url)).unwrap();
    lab.up("--notify-url-file hook --notify-after 0s --stall-after 1s --host-timeout 10s");
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.wait_until("rig", "qualified");

    fs::write(lab.path("data/projects.toml"), "<!channel>").unwrap();
    lab.cli("host qualify rig --wait");
    let lost = slack.next();
    assert!(lost.starts_with("Host rig is unqualified: ") && !lost.contains('<'), "{lost}");
    lab.json("submit game --ref main");
    assert_has(&slack.next(), "The queue is stalled: job 1 of game has waited over");
    assert_has(&lab.page("/metrics"), "pacegate_queue_stalled 1.0");
    assert_eq!(each(&lab.api("alerts"), "subject"), json!(["Host rig", "The queue"]));

    fs::remove_file(lab.path("data/projects.toml")).unwrap();
    lab.cli("host qualify rig --wait");
    let mut lines = Vec::new();
    while lines.len() < 2 {
        lines.extend(slack.next().lines().map(String::from));
    }
    lines.sort();
    assert_eq!(lines, ["Host rig no longer needs attention", "The queue no longer needs attention"]);
    eventually("the alerts to be forgotten", || {
        (lab.sql("SELECT count(*) FROM alerts") == "0").then_some(())
    });
    assert!(slack.is_silent());
    assert!(!read(lab.path("daemon.log")).contains("hook-secret"));
}

#[test]
fn an_agent_two_releases_away_is_refused_and_its_host_says_why() {
    let lab = Lab::without_hosts();
    let agent = lab.agent_command("far", "");
    let token = agent
        .get_envs()
        .find(|(name, _)| *name == "PACEGATE_TOKEN")
        .unwrap()
        .1
        .unwrap()
        .to_str()
        .unwrap()
        .trim()
        .to_owned();
    let running = lab.spawn(agent);
    lab.wait_until("far", "qualified");
    drop(running);
    let beat = |version: &str| {
        let request = lab.request("POST", "/api/v1/agent/leases/1/heartbeat").bearer_auth(&token);
        request.header("pacegate-version", version).json(&json!({})).send().unwrap().status().as_u16()
    };
    let (major, minor): (&str, u32) =
        (env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR").parse().unwrap());
    assert_eq!([1, 2].map(|ahead| beat(&format!("{major}.{}.0", minor + ahead))), [404, 426]);
    let host: Value = lab.wait_until("far", "unqualified");
    assert_has(host["failures"][0].as_str().unwrap(), "more than one release apart; upgrade the server");
}

#[test]
fn every_line_of_a_json_log_is_an_object_and_both_halves_name_the_run() {
    let mut lab = Lab::start("--log-format json");
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.measure("--ref main");
    lab.stop();
    let lines: Vec<Value> =
        read(lab.path("daemon.log")).lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let ids = |message: &str| {
        let line = lines.iter().find(|line| line["message"] == message).expect(message);
        json!([line.get("job_id").unwrap_or(&line["spans"][0]["job_id"]), line["run_id"]])
    };
    assert_eq!([ids("run judged"), ids("run sent")], [json!([1, 1]), json!([1, 1])]);
}
