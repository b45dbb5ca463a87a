//! One measurement at a time, on the right host.

use std::collections::BTreeSet;

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

#[test]
fn twenty_jobs_never_overlap_with_two_agents_on_one_machine() {
    let lab = Lab::start("--affinity-wait 0s");
    let _second = lab.start_agent("twin", "");
    for host in ["rig", "twin"] {
        lab.wait_until(host, "qualified");
    }
    let stamps = lab.path("stamps");
    let stamped =
        |work: &str| format!("from=$(date +%s%N); {work}; echo $from $(date +%s%N) >> {}", stamps.display());
    let repo = lab.repo();
    repo.write(
        "pacegate.toml",
        &format!("[build]\nsteps = [['sh', '-c', '{}']]\n{CONFIG}", stamped("sleep 0.05")),
    );
    repo.game(&stamped(SMOOTH));
    let commits: Vec<String> = (0..20).map(|_| repo.commit("Walk")).collect();
    lab.add_project();

    let submitted: Vec<Value> = std::thread::scope(|scope| {
        let clients: Vec<_> = commits
            .iter()
            .map(|sha| scope.spawn(|| lab.json(&["submit game --ref ", sha].concat())))
            .collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    let jobs: Vec<Value> = submitted.iter().map(|jobs| lab.wait_for(&jobs[0]["id"])).collect();
    assert!(jobs.iter().all(|job| job["outcome"] == "pass"), "{jobs:?}");
    let hosts: BTreeSet<_> = jobs.iter().map(|job| job["attempts"][0]["host"].as_str().unwrap()).collect();
    assert_eq!(hosts, ["rig", "twin"].into());

    let parse = |line: &str| line.split(' ').map(|stamp| stamp.parse().unwrap()).collect();
    let mut spans: Vec<Vec<u128>> = read(&stamps).lines().map(parse).collect();
    spans.sort();
    assert_eq!(spans.len(), 40);
    assert!(spans.windows(2).all(|pair| pair[0][1] <= pair[1][0]), "{spans:?}");
}

#[test]
fn each_target_goes_to_a_host_with_its_labels_or_says_why_not() {
    let lab = Lab::start("--label desk --unknown-label-wait 1s");
    let _deck = lab.start_agent("deck", "--label handheld,small");
    eventually("both hosts", || lab.api("hosts").get(1).map(drop));
    let targets = "[target.console]\nlabels = ['devkit']\n[target.pc]\nlabels = ['desk']\n[target.min]\nlabels = ['small', 'handheld']";
    lab.repo().write("pacegate.toml", &format!("{CONFIG}{targets}")).game(SMOOTH).commit("Walk");
    lab.add_project();

    let ran = lab.cli("submit game --ref main --wait --json");
    let jobs = ran.json();
    assert_eq!((ran.code, each(&jobs, "outcome")), (2, json!(["error", "pass", "pass"])));
    assert_has(&ran.stderr, "Job 1 (1 of 3) is queued: no host has the labels `devkit`");
    assert_snapshot!(scrubbed(jobs[0]["message"].as_str().unwrap()), @"gave up after 1 s: no host has the labels `devkit`; start an agent with --label for each");
    assert_eq!([&jobs[1]["attempts"][0]["host"], &jobs[2]["attempts"][0]["host"]], ["rig", "deck"]);

    let mut impostor = lab.command("agent --profile software --data elsewhere --name deck");
    assert_snapshot!(Ran::of(&mut impostor).refusal(), @"error: the server refused this agent: another agent is host `deck`; pass another --name, or stop that agent and enrol this one under the name");
}

#[test]
fn an_unqualified_host_gets_no_jobs() {
    let mut lab = Lab::stopped();
    lab.prepare_first_start();
    lab.launch(lab.command("up --name rig"));
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    eventually("the host", || lab.api("hosts").get(0).map(drop));

    let job = &lab.json("submit game --ref main")[0];
    assert_snapshot!(scrubbed(job["outlook"]["blocked"].as_str().unwrap()), @"no host is ready: rig is unqualified (no graphical session: neither DISPLAY nor WAYLAND_DISPLAY is set; start the agent inside one)");
    assert_has(&lab.page("/hosts/rig"), "no graphical session");
    assert!(lab.stop());

    // A change of profile is a change of fingerprint.
    lab.up("");
    assert_eq!(each(&lab.wait_for(&job["id"])["attempts"], "profile"), json!(["software"]));
    assert_eq!(lab.json("host list")[0]["epoch"]["changes"], json!(["profile: reference → software"]));
}

#[test]
fn cancelling_stops_the_game_and_keeps_its_evidence() {
    let lab = Lab::in_process();
    let pid_file = lab.path("game.pid");
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    lab.add_project();
    repo.branch("hang")
        .game(&format!("echo loading; echo $$ > {}; exec sleep 999", pid_file.display()))
        .commit("Hang");

    let running = lab.json("submit game --ref hang")[0]["id"].clone();
    let pid = lab.host_pid(&eventually("the game", || read(&pid_file).strip_suffix('\n').map(String::from)));
    eventually("the live log", || lab.page("/jobs/1").contains("] Measuring walk / quick").then_some(()));
    let backfill = lab.json("backfill game main")[0]["id"].clone();
    let queued = lab.json("submit game --ref main --repeats 2")[0].clone();
    assert_eq!((&queued["outcome"], &queued["outlook"]["jobs_ahead"]), (&Value::Null, &json!(1)));
    assert_eq!(lab.json(&format!("job show {backfill}"))["outlook"]["jobs_ahead"], 2);

    assert_eq!(lab.json(&format!("job cancel {}", queued["id"]))["outcome"], "cancelled");
    lab.json(&format!("job cancel {running}"));
    let waited = lab.cli(&format!("job wait {running} --json"));
    assert_eq!((waited.code, each(&waited.json(), "outcome")), (3, json!(["cancelled"])));
    assert!(!is_alive(&pid));
    assert_eq!(read(lab.download(&waited.json()[0]).join("runs/walk/quick-1/game.log")), "loading\n");

    assert_eq!(lab.wait_for(&backfill)["outcome"], "pass");
    assert_snapshot!(lab.cli(&format!("job cancel {backfill}")).refusal(), @"error: job 2 has already ended: pass");
}
