//! One project cannot take the lab.

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::*;

#[test]
fn a_flood_meets_its_own_limit_takes_only_its_turns_and_can_be_cancelled_at_once() {
    let lab = Lab::scripted();
    let repo = lab.repo();
    for number in 0..12 {
        repo.game(SMOOTH).commit(&format!("Commit {number}"));
    }
    lab.add_project();
    lab.json("project add flood --repo game --max-jobs 10");
    lab.wait_until("rig", "qualified");
    lab.json("host drain rig");
    std::fs::write(lab.path("ci"), lab.cli("token create bot --role submitter --project flood").stdout)
        .unwrap();
    lab.json("backfill flood main --last 10 --priority 100 --token-file ci");
    assert_snapshot!(lab.cli("submit flood --ref main~10 --token-file ci").refusal(), @r"
    error: the queue is full: `flood` may have 10 open jobs. `pacegate job cancel --project flood` makes room, and `pacegate project set flood --max-jobs N` raises the limit
    ");
    assert_eq!(lab.json("submit flood --ref main~10")[0]["id"], 12, "there is room for another requester");
    assert_snapshot!(lab.cli("submit flood --ref main~11").refusal(), @"error: the queue is full: `flood` may have 10 open jobs. `pacegate job cancel --project flood` makes room, and `pacegate project set flood --max-jobs N` raises the limit");
    assert_eq!(lab.dispatch("one", &Lab::payload(json!({})))["state"], "accepted");

    let healthy = lab.api("jobs?project=game")[0]["id"].clone();
    lab.json("host resume rig");
    let started = lab.wait_for(&healthy)["attempts"][0]["started_at"].clone();
    lab.json("host drain rig --wait");
    let before = format!("SELECT count(*) FROM leases WHERE started_at < '{}'", started.as_str().unwrap());
    assert_eq!(lab.sql(&before), "1");

    assert_snapshot!(lab.cli("job cancel --project game --token-file ci").refusal(), @"error: unknown project `game`; the projects are `flood`");
    let queued = || each(&lab.api("jobs?state=queued"), "id").as_array().unwrap().clone();
    let (open, cancelled) =
        (queued().len(), lab.json("job cancel --project flood --requested-by bot --backfill"));
    assert_eq!((cancelled["job_ids"].as_array().unwrap().len(), queued()), (open - 1, vec![json!(12)]));
    assert_eq!(lab.cli("job cancel --project flood").stdout, "Cancelled 1 job.\n");
}

#[test]
fn a_projects_reader_is_not_told_how_many_jobs_others_have() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    for subject in ["One", "Two"] {
        repo.game("sleep 600").commit(subject);
    }
    lab.add_project();
    lab.json("project add other --repo game");
    lab.json("backfill other main --last 2 --priority 0");
    eventually("the first job", || (lab.api("jobs/1")["state"] == "running").then_some(()));
    lab.json("backfill game main --last 2");
    std::fs::write(lab.path("ci"), lab.cli("token create ci --role viewer --project game").stdout).unwrap();
    let ahead = |flags: &str| lab.json(&format!("job show 4 {flags}"))["outlook"]["jobs_ahead"].clone();
    assert_eq!([ahead(""), ahead("--token-file ci")], [3, 1]);
}
