//! Triggers on a plain git remote, which tells the lab nothing by itself.

use std::fs;
use std::net::TcpListener;

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

/// Has `game` polled now. Returns once a listing that was begun after this call has been stored and acted on.
pub(crate) fn poll(lab: &Lab) {
    // A new version also drops any listing that is under way.
    lab.sql(
        "UPDATE polls SET due_at = now(), polled_at = NULL, version = version + 1 WHERE project_id = 1;
         NOTIFY pacegate_wake, 'Schedules'",
    );
    let is_done =
        "SELECT polled_at IS NOT NULL AND NOT EXISTS (SELECT FROM deliveries WHERE state = 'pending')
                   FROM polls WHERE project_id = 1";
    eventually("the poll", || (lab.sql(is_done) == "t").then_some(()));
}

/// Oldest first.
fn measured(lab: &Lab) -> Value {
    each(&lab.json("job list"), "sha").as_array().unwrap().iter().rev().cloned().collect()
}

#[test]
fn a_push_to_a_plain_remote_is_measured_once() {
    let mut lab = Lab::scripted();
    let repo = lab.repo();
    let root = repo.game(SMOOTH).commit("Walk");
    repo.git("branch release/old");
    lab.json("project add game --repo game");
    assert_snapshot!(lab.cli("trigger add game pull-request").refusal(), @"error: only a forge tells of pull requests: run `pacegate project set game --github OWNER/REPO` or `pacegate gitlab connect game` first");
    assert_eq!(lab.sql("SELECT count(*) FROM polls"), "0");
    lab.json("trigger add game push --branch main,release/* --path *.sh");

    let slow = repo.game(STUTTERING).commit("Add trees");
    poll(&lab);
    let job = lab.wait_for(&json!(1));
    assert_eq!(json!([job["sha"], job["outcome"], job["request"]["source"]]), json!([slow, "fail", "push"]));

    lab.json("host drain rig");
    let words = repo.write("README.md", "Walk.").commit("Words");
    repo.git("branch unwatched");
    repo.git("branch -D release/old");
    poll(&lab);
    assert_snapshot!(answer_of(&lab.api("deliveries")[0]), @"ignored: it changes none of the trigger's paths");

    assert!(lab.stop());
    repo.git("branch release/new");
    repo.git(&format!("reset --hard {root}"));
    let forced = repo.game("play 15 15").commit("Fewer trees");
    lab.serve();
    poll(&lab);
    poll(&lab);
    assert_eq!(measured(&lab), json!([slow, forced, words]));

    lab.json("trigger add game schedule --cron @daily --branch unwatched --repeats 2");
    lab.sql(
        "UPDATE triggers SET next_at = now() WHERE next_at IS NOT NULL; NOTIFY pacegate_wake, 'Schedules'",
    );
    eventually("the nightly job", || (measured(&lab)[3] == words).then_some(()));
    lab.json("trigger remove game 1");
    lab.sql("NOTIFY pacegate_wake, 'Schedules'");
    eventually("the polls to end", || (lab.sql("SELECT count(*) FROM polls") == "0").then_some(()));
}

#[test]
fn a_remote_in_trouble_is_shown_and_holds_up_no_other() {
    let lab = Lab::without_hosts();
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    for name in ["game", "hung"] {
        lab.json(&format!("project add {name} --repo game"));
        lab.json(&format!("trigger add {name} push"));
    }
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    lab.sql(&format!(
        "UPDATE projects SET repo = 'git://{}/game.git' WHERE name = 'hung';
         UPDATE polls SET due_at = now(); NOTIFY pacegate_wake, 'Schedules'",
        silent.local_addr().unwrap()
    ));
    let _unanswered = silent.accept().unwrap();

    let pushed = repo.commit("Pushed");
    fs::rename(lab.path("game"), lab.path("away")).unwrap();
    lab.sql("UPDATE polls SET due_at = now(); NOTIFY pacegate_wake, 'Schedules'");
    eventually("the problem", || lab.json("trigger list game")[0]["poll_problem"].as_str().map(drop));
    assert_has(
        &lab.cli("trigger list game").stdout,
        "warning: no pushes are heard of: cannot read the repository",
    );
    assert_has(&lab.page("/projects/game"), "hears of no pushes: cannot read the repository");
    assert_has(&lab.api("alerts").to_string(), "Project game");

    fs::rename(lab.path("away"), lab.path("game")).unwrap();
    poll(&lab);
    assert_eq!(measured(&lab), json!([pushed]));
    assert_eq!(lab.json("trigger list game")[0]["poll_problem"], Value::Null);
}

#[test]
fn two_servers_make_one_job_of_each_push() {
    let lab = Lab::without_hosts();
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    lab.json("project add game --repo game");
    lab.json("trigger add game push");
    let mut other = Lab::stopped();
    fs::write(other.path("url"), lab.database_url()).unwrap();
    other.launch(other.command("server --database-url-file url --git-poll 1s"));

    let commits = ["One", "Two", "Three"].map(|subject| {
        let sha = repo.commit(subject);
        poll(&lab);
        sha
    });
    assert_eq!(measured(&lab), json!(commits));
    assert_eq!(each(&lab.api("deliveries"), "state"), json!(["accepted", "accepted", "accepted"]));
}
