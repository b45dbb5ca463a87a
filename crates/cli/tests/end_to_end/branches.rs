//! Branches with a gate, trends and regressions of their own.

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

/// Allows 16 ms where the usual one allows 18.
pub(crate) fn stricter() -> String {
    CONFIG.replace("fps = 60", "fps = 60\ninterval_p95_ms = 16")
}

/// Commits a game for each frame time.
fn land(repo: &Repo, intervals: &[u8]) -> Vec<String> {
    intervals.iter().map(|ms| repo.game(&format!("play {ms} 15")).commit("Walk")).collect()
}

/// The branch, state and culprit of each, oldest first, once the lab has nothing left to do.
fn regressions(lab: &Lab) -> Value {
    let work =
        "SELECT (SELECT count(*) FROM stale_series) + (SELECT count(*) FROM jobs WHERE outcome IS NULL)
                     + (SELECT count(*) FROM bisections WHERE outcome IS NULL)";
    eventually("the search", || (lab.sql(work) == "0").then_some(()));
    let brief = |it: &Value| json!([it["branch"], it["state"], it["bisection"]["culprit"]["sha"]]);
    lab.api("regressions").as_array().unwrap().iter().rev().map(brief).collect()
}

#[test]
fn a_stricter_release_fails_where_the_default_branch_passes() {
    let lab = Lab::scripted();
    let repo = lab.repo();
    let shared = land(&repo, &[17]).remove(0);
    let strict = repo.branch("release/1").write("pacegate.toml", &stricter()).commit("Tighten");
    repo.git("tag v1");
    repo.git("branch feature");
    repo.branch("release/broken").write("pacegate.toml", "[").commit("Break");
    repo.git("checkout main");
    lab.add_project();
    assert_eq!(lab.measure("--ref release/1").0, 0, "it is not tracked yet");
    assert_snapshot!(lab.cli("project set game --track a**b").refusal(), @"error: `a**b` is not a pattern: recursive wildcards must form a single path component");
    lab.json("project set game --track release/*");
    assert_eq!(each(&lab.json("project branches game"), "jobs"), json!([[], [], []]));

    for (flags, code, branch, gate) in [
        ("--ref main", 0, "main", &shared),
        ("--ref main --into release/1", 1, "release/1", &strict),
        ("--ref release/1~1", 1, "release/1", &strict),
        (&format!("--ref {shared}"), 0, "main", &shared),
        ("--ref release/1", 1, "release/1", &strict),
        (&format!("--ref {strict}"), 1, "release/1", &strict),
        ("--ref v1", 1, "release/1", &strict),
        ("--ref feature", 0, "main", &shared),
        ("--ref v1 --into untracked", 0, "main", &shared),
    ] {
        let (exit, job) = lab.measure(flags);
        assert_eq!(
            json!([exit, job["gate"]["branch"], job["gate"]["sha"]]),
            json!([code, branch, gate]),
            "{flags}"
        );
        assert!(!job["message"].as_str().unwrap().contains("flaky"), "{job}");
    }
    assert_has(
        lab.measure("--ref main --into release/broken").1["message"].as_str().unwrap(),
        "`release/broken`, which sets the gate, is broken",
    );
    assert_snapshot!(scrubbed(&lab.cli("project branches game").stdout), @r"
    BRANCH          TARGET   STATUS  COMMIT    JOB
    main            default  pass    [commit]  5
    release/1       default  fail    [commit]  8
    release/broken  all      error   [commit]  11
    ");
    assert_has(
        &lab.cli("job show 8").stdout,
        &format!("Under the gate of `release/1` at `{}`", &strict[..8]),
    );
    assert_has(&lab.page("/jobs/8"), &format!("release/1</a> at <code>{}</code>", &strict[..8]));
    assert_has(&lab.page("/"), "?branch=release%2F1\">release/1</a>");
    assert_has(&lab.page("/projects/game/badge.svg"), "pass");
    assert_has(&lab.page("/projects/game/badge.svg?branch=release/1"), "fail");
    assert_eq!(each(&lab.api("projects/game/trends")[0]["points"], "outcome"), json!(["pass", "pass"]));
    let compared = lab.json("compare game --ref release/1")[0].clone();
    assert_eq!(json!([compared["gate"]["branch"], compared["base_sha"]]), json!(["release/1", shared]));

    repo.git("branch -D release/broken");
    for number in 10..32 {
        repo.git(&format!("branch release/{number}"));
    }
    assert_has(
        &lab.cli("project set game").stdout,
        "its limit of 20 branches, which leaves out 3 that match",
    );
    assert_eq!(lab.measure("--ref release/1").0, 1);
    assert_has(&lab.page("/projects/game?branch=release/broken"), "no longer tracked");

    lab.json("project set game --track");
    assert_eq!(each(&lab.json("project branches game"), "name"), json!(["main"]));
    assert_eq!(lab.measure("--ref release/1").0, 0);
    assert_has(&lab.page("/projects/game/badge.svg?branch=release/1"), "fail");
}

#[test]
fn a_regression_is_found_bisected_and_announced_on_the_one_branch_that_made_it() {
    let (lab, slack) = (Lab::scripted(), Slack::start());
    let repo = lab.repo();
    let main = land(&repo, &[15, 15, 15, 15, 17, 17, 17, 17]);
    lab.json(&format!("project add game --repo game --track release/* --notify-url {}", slack.url));
    lab.cli("backfill game main --wait");
    let old = json!([null, "new", main[4]]);
    assert_eq!(regressions(&lab), json!([old]));
    assert_has(&slack.next(), "game: ");

    // Its first own commit is the culprit, and is not measured at first.
    repo.branch("release/1").write("pacegate.toml", &stricter());
    let own = land(&repo, &[24; 4]);
    lab.cli("backfill game release/1 --last 3 --wait");
    let new = json!(["release/1", "new", own[0]]);
    assert_eq!(regressions(&lab), json!([old, new]));
    assert_has(&slack.next(), "game on release/1: Interval p95 rose from 17 ms to 24 ms");
    let proof = &lab.json("regression show 2")["bisection"]["culprit"]["job_id"];
    assert_eq!(lab.api(&format!("jobs/{proof}"))["gate"]["branch"], "release/1");
    for (branch, id) in [("main", 1), ("release/1", 2)] {
        assert_eq!(each(&lab.json(&format!("regression list --branch {branch}")), "id"), json!([id]));
    }
    let culprits =
        |query: &str| each(&lab.api(&format!("projects/game/trends{query}"))[0]["culprits"], "sha");
    assert_eq!([culprits(""), culprits("?branch=release/1")], [json!([main[4]]), json!([main[4], own[0]])]);
    assert_has(&lab.page("/regressions/2"), &format!("to 24 ms at <code>{}</code>", &own[0][..8]));

    // A branch that is cut from it inherits both, and merging it back leaves its line as it is.
    repo.git("checkout -b release/2");
    land(&repo, &[24]);
    lab.measure("--ref release/2");
    repo.git("checkout main");
    repo.git("merge --no-ff --strategy=ours --message=Merge release/1");
    repo.git("checkout release/1");
    land(&repo, &[24]);
    lab.measure("--ref release/1");
    assert_eq!(regressions(&lab), json!([old, new]));

    repo.git("branch -D release/2");
    repo.git(&format!("reset --hard {}", main[7]));
    lab.measure("--ref release/1");
    assert_eq!(regressions(&lab), json!([old, ["release/1", "fixed", own[0]]]));
    assert!(slack.is_silent());
}
