//! A merge queue's commits.

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::studio::{CHECK, Studio};
use pacegate_testkit::*;

#[test]
fn a_merge_group_gets_the_checks_of_its_pull_requests() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    let queue = |number: u32| repo.branch(&format!("gh-readonly-queue/main/pr-{number}-{root}"));
    let tell = |action, number, head: &str| {
        studio.answer(&github.send("merge_group", &github.merge_group(action, number, root, head)))
    };
    let slow = queue(5).game(STUTTERING).commit("Merge");
    assert_snapshot!(tell("checks_requested", 5, &slow), @"ignored: game has no trigger for pull requests into `main`");
    lab.json("trigger add game pull-request --path *.sh");
    lab.json("project set game --gate regressions");
    assert_snapshot!(tell("checks_requested", 5, &slow), @"accepted: 2 jobs for game");
    assert_has(studio.check(&slow, CHECK, "failure")["output"]["title"].as_str().unwrap(), "orse");
    // GitHub also tells of the push to the queue's branch.
    let push = json!({ "ref": format!("refs/heads/gh-readonly-queue/main/pr-5-{root}"), "before": "0".repeat(40), "after": slow });
    assert_eq!(studio.settled(&github.send("push", &push))["state"], "accepted");
    assert_eq!(each(&lab.json("job list"), "id"), json!([2, 1]));

    let words = queue(6).write("README.md", "Walk.").commit("Merge");
    tell("checks_requested", 6, &words);
    studio.check(&words, CHECK, "skipped");

    lab.json("host drain rig");
    let dropped = queue(7).game("play 15 15").commit("Merge");
    tell("checks_requested", 7, &dropped);
    studio.check(&dropped, CHECK, "queued");
    assert_snapshot!(tell("destroyed", 7, &dropped), @"noted: the merge group has ended, and no longer wants 2 queued jobs");
    studio.check(&dropped, CHECK, "cancelled");
    let asked = lab.api("deliveries")[1]["id"].as_str().unwrap().to_owned();
    lab.json(&format!("delivery replay {asked}"));
    assert_snapshot!(studio.answer(&asked), @"ignored: the merge group has ended since");
}

#[test]
fn a_queue_is_answered_even_if_nothing_can_pass() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("trigger add game pull-request");
    let enqueue = |number: u32, into: &str| {
        let head = repo
            .branch(&format!("gh-readonly-queue/main/pr-{number}-{root}"))
            .commit(&format!("Merge {number}"));
        let mut payload = github.merge_group("checks_requested", number, root, &head);
        payload["merge_group"]["base_ref"] = format!("refs/heads/{into}").into();
        studio.settled(&github.send("merge_group", &payload));
        head
    };
    studio.check(&enqueue(5, "main"), CHECK, "success");

    lab.sql("DROP TRIGGER pose ON leases");
    let on_software = enqueue(6, "main");
    studio.check(&on_software, "pacegate / default (software)", "success");
    studio.check(&on_software, CHECK, "action_required");

    lab.json("trigger add game pull-request --branch gone");
    assert_has(Studio::summary(&studio.check(&enqueue(7, "gone"), CHECK, "action_required")), "unknown ref");
}

#[test]
fn a_merge_group_is_judged_by_the_gate_of_its_branch() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, .. } = &studio;
    let base = repo
        .branch("release")
        .write("pacegate.toml", &CONFIG.replace("fps = 60", "fps = 120"))
        .commit("Be stricter");
    lab.json("project set game --track release");
    lab.json("trigger add game pull-request");
    let branch = format!("gh-readonly-queue/release/pr-5-{base}");
    repo.git(&format!("checkout -b {branch}"));
    let head = repo.write("pacegate.toml", CONFIG).commit("Loosen it again");
    let group = json!({ "head_sha": head, "head_ref": format!("refs/heads/{branch}"), "base_ref": "refs/heads/release" });
    github.send("merge_group", &json!({ "action": "checks_requested", "merge_group": group }));
    studio.check(&head, "pacegate / default on release", "failure");
}

#[test]
fn a_branch_that_is_only_named_like_a_queues_earns_no_skip() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, .. } = &studio;
    lab.json("trigger add game push --branch gh-readonly-queue/** --path *.sh");
    lab.json("project set game --gate regressions");
    repo.branch("feature").game(STUTTERING).commit("Add trees");
    repo.git("checkout -b gh-readonly-queue/feature/pr-1-x");
    let words = repo.write("README.md", "Walk.").commit("Words");
    let push = json!({ "ref": "refs/heads/gh-readonly-queue/feature/pr-1-x", "before": "0".repeat(40), "after": words });
    studio.job_of(&github.send("push", &push));
    studio.check(&words, CHECK, "failure");
}
