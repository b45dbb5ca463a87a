//! Pull requests compared with their merge base, and regressions on their commits.

use serde_json::json;

use crate::studio::{CHECK, Studio};
use crate::support::*;

#[test]
fn a_pull_request_is_compared_with_its_merge_base_and_can_be_gated_on_that() {
    let studio = Studio::with_reference_host("");
    let Studio { lab, github, repo, root } = &studio;
    lab.json("trigger add game pull-request");
    lab.json("project set game --compare-pull-requests");
    let slower = repo.branch("change").game("play 17 13").commit("Slower, and within budget");
    repo.git("checkout main");
    let tip = repo.game("play 17 13").commit("Landed meanwhile");
    let push = |base: &str, head: &str| {
        let delivery = studio.expect(
            &github.send("pull_request", &github.pull_request("synchronize", base, head, false)),
            "accepted",
            "2 jobs",
        );
        lab.wait_for(&delivery["job_ids"][0]);
        lab.wait_for(&delivery["job_ids"][1])
    };
    assert_eq!(push(&tip, &slower)["base_sha"], *root);
    assert_eq!(studio.checks(&slower, "conclusion"), json!(["success"]));
    let check = studio.check(&slower, CHECK, "success");
    assert_eq!(check["output"]["title"], "Within budget, but worse than the merge base");
    assert_has(Studio::summary(&check), "| Interval p95 | 16 ms | 17 ms | +1 ms to +1 ms | ❌ **worse** |");

    lab.json("project set game --gate both");
    assert_eq!(studio.check(&slower, CHECK, "failure")["output"]["title"], "Worse than the merge base");

    // A game that is over budget can still be held to getting no worse.
    lab.json("project set game --gate regressions");
    let base = repo.game(STUTTERING).commit("Over budget");
    let no_worse = repo.branch("tidy").commit("Tidy");
    push(&base, &no_worse);
    assert_eq!(studio.checks(&no_worse, "conclusion"), json!(["neutral"]));
    let dodge = repo
        .write("pacegate.toml", &CONFIG.replace("\"{preset}\"", "\"{preset}\", \"x\""))
        .commit("Another workload");
    push(&base, &dodge);
    assert_eq!(studio.checks(&dodge, "conclusion"), json!(["action_required"]));
    let check = studio.check(&dodge, CHECK, "action_required");
    studio.expect(
        &github.press(&check, Some(&check["actions"][0]), "writer"),
        "noted",
        "writer accepted the workload",
    );
    for (flags, conclusion) in [("--max-repeats 4", "failure"), ("", "neutral")] {
        lab.json(&format!("compare game --base {base} --ref {dodge} --config-ref {dodge} --wait {flags}"));
        assert_eq!(studio.checks(&dodge, "conclusion").as_array().unwrap().last().unwrap(), conclusion);
    }

    // Nothing else vouches for a commit that was not compared.
    let pushed = repo.commit("No pull request");
    lab.measure(&format!("--ref {pushed}"));
    assert_eq!(studio.checks(&pushed, "conclusion"), json!(["failure"]));
}

#[test]
fn a_regression_is_told_once_on_its_culprit() {
    let studio = Studio::start("");
    let Studio { lab, repo, .. } = &studio;
    let shas = [16, 16, 16, 16, 70, 70, 70].map(|ms| repo.game(&format!("stall {ms}")).commit("Walk"));
    lab.cli("backfill game main --last 7 --wait");
    let check = studio.check(&shas[4], "pacegate / regression 1", "neutral");
    assert_has(Studio::summary(&check), "in ` pathfinding `, confirmed on rig");
    lab.json("regression set 1 --state expected --note @all");
    assert_eq!(
        each(&studio.checks(&shas[4], "output"), "title"),
        json!(["Hitches per minute rose at this commit (expected)"])
    );
    assert_eq!(studio.github.world().checks.len(), 1);
}

#[test]
fn a_merge_queue_is_gated_on_regressions_as_its_pull_requests_are() {
    let studio = Studio::with_reference_host("");
    let Studio { lab, github, repo, .. } = &studio;
    lab.json("trigger add game push --branch gh-readonly-queue/**");
    lab.json("project set game --gate regressions");
    let base = repo.game(STUTTERING).commit("Over budget");
    for (number, game, conclusion) in [(5, STUTTERING, "neutral"), (6, "play 27 9", "failure")] {
        let branch = format!("gh-readonly-queue/main/pr-{number}-{base}");
        let sha = repo.branch(&branch).game(game).commit("Merge");
        let push = json!({ "ref": format!("refs/heads/{branch}"), "before": "0".repeat(40), "after": sha });
        studio.expect(&github.send("push", &push), "accepted", "2 jobs");
        studio.check(&sha, CHECK, conclusion);
    }
}
