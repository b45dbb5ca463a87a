//! Measuring a commit again.

use std::fs;

use serde_json::json;

use pacegate_testkit::*;

#[test]
fn a_lucky_rerun_adds_to_the_evidence_and_turns_nothing_green() {
    let lab = Lab::scripted();
    let (repo, luck) = (lab.repo(), lab.path("luck"));
    let sha = repo.game(&format!(". {}", luck.display())).commit("Flaky");
    lab.add_project();
    let measure = |game: &str| {
        fs::write(&luck, game).unwrap();
        lab.measure(&format!("--ref {sha}"))
    };
    assert_eq!([STUTTERING, STUTTERING].map(|game| measure(game).0), [1, 1]);
    let (code, lucky) = measure(SMOOTH);
    assert_eq!(
        json!([code, each(&lucky["runs"], "outcome"), each(&lucky["earlier_runs"], "outcome")]),
        json!([1, ["pass"], ["fail", "fail"]])
    );
    assert_eq!(
        lucky["message"],
        "This commit is flaky: 2 of its 3 runs failed, first in job 1, walk / quick: Interval p95 is 24 ms, over its budget of 18 ms"
    );
    assert_eq!(lab.api("jobs/3/report")["title"], "Over budget: Interval p95 (flaky)");
    assert_has(&lab.page("/projects/game/badge.svg"), ">fail<");

    // Another gate asks another question.
    repo.write("pacegate.toml", &CONFIG.replace("fps = 60", "fps = 30")).commit("Thirty will do");
    assert_eq!(measure(SMOOTH).0, 0);
}

#[test]
fn a_failure_counts_against_a_later_job_that_ended_first() {
    let lab = Lab::scripted();
    let (repo, luck) = (lab.repo(), lab.path("luck").display().to_string());
    repo.game(&format!("if mkdir {luck}; then {SMOOTH}; else {STUTTERING}; fi")).commit("Flaky");
    lab.add_project();
    lab.wait_until("rig", "qualified");
    lab.json("host drain rig");
    lab.json("submit game --ref main --repeats 2");
    lab.json("submit game --ref main --priority 1");
    lab.json("host resume rig");
    assert_eq!(lab.wait_for(&json!(1))["outcome"], "fail");
    let later = lab.api("jobs/2");
    assert_eq!(json!([later["outcome"], each(&later["runs"], "outcome")]), json!(["fail", ["pass"]]));
}
