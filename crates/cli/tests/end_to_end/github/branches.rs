//! Pushes to tracked branches, and pull requests into them.

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::github::WRITER;
use pacegate_testkit::studio::{CHECK, Studio};
use pacegate_testkit::*;

use crate::branches::stricter;

#[test]
fn a_commit_has_a_check_for_each_gate_and_none_stands_in_for_another() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("project set game --track release/*");
    lab.json("trigger add game push");
    lab.json("trigger add game pull-request");
    let into = |base: &str, head: &str| {
        let mut payload = github.pull_request("edited", root, head, false);
        (payload["pull_request"]["base"]["ref"], payload["changes"]) = (json!(base), json!({ "base": {} }));
        github.send("pull_request", &payload)
    };

    // Its author gives it a branch with a loose budget.
    let loose = CONFIG.replace("fps = 60", "fps = 10");
    let slow = repo.branch("release/loose").write("pacegate.toml", &loose).game(STUTTERING).commit("Slow");
    github
        .send("push", &json!({ "ref": "refs/heads/release/loose", "before": "0".repeat(40), "after": slow }));
    studio.check(&slow, "pacegate / default on release/loose", "success");
    assert_eq!(studio.checks(&slow, "name"), json!(["pacegate / default on release/loose"]));
    into("main", &slow);
    studio.check(&slow, CHECK, "failure");

    let (strict, name) = ("release/strict", "pacegate / default on release/strict");
    let gate = repo.branch(strict).write("pacegate.toml", &stricter()).commit("Tighten");
    let fair = repo.branch("change").game("play 17 15").commit("Fair");
    lab.json("host drain rig");
    studio.job_of(&into("release/loose", &fair));
    assert_snapshot!(studio.answer(&into("main", &fair)), @"accepted: 1 job for game; it no longer wants 1 queued job");
    lab.json("host resume rig");
    studio.check(&fair, CHECK, "success");
    into(strict, &fair);
    let failed = studio.check(&fair, name, "failure");
    assert_eq!(failed["output"]["title"], "Over budget: Interval p95");
    assert_has(Studio::summary(&failed), &format!("under the gate of ` {strict} ` at ` {} `", &gate[..8]));
    let again = studio.job_of(&github.press(&failed, None, WRITER));
    assert_eq!(lab.wait_for(&again["id"])["gate"]["branch"], strict);

    let waive = format!(
        "waiver add game interval_p95_ms --reason Known --until {}",
        chrono::Utc::now().date_naive().succ_opt().unwrap()
    );
    lab.json(&format!("{waive} --branch {strict}"));
    studio.check(&fair, name, "neutral");
    studio.checks(&slow, "name");
    studio.check(&slow, CHECK, "failure");
    studio.check(&fair, CHECK, "success");
}
