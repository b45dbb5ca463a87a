//! Builds that a workflow or another pipeline makes, and their check runs.

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::github::{KEY, merged};
use pacegate_testkit::studio::{CHECK, Studio};
use pacegate_testkit::*;

use super::action::{claims, run_step};
use crate::supplied::build;

#[test]
fn the_action_supplies_a_build_and_its_check_run_measures_the_same_again() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, root, .. } = &studio;
    build(lab, "out", STUTTERING);
    let (run, inputs) = (github.start_run(root, json!({})), [("url", &*lab.url), ("build", "out")]);
    for _retried in [false, true] {
        run_step(&studio, &run, &inputs).ended(1, "outcome=fail conclusion=failure jobs=[1]");
    }
    let job = lab.api("jobs/1");
    assert_eq!([&job["build"]["supplied_by"], &job["request"]["source"]], ["writer", "actions"]);

    let check = studio.check(root, CHECK, "failure");
    assert_eq!(studio.job_of(&github.press(&check, None, "writer"))["build"], job["build"]);
    lab.wait_for(&json!(2));
    lab.sql("UPDATE builds SET listing = NULL");
    assert_snapshot!(studio.answer(&github.press(&check, None, "writer")), @"rejected: the build that was supplied for commit [commit] is no longer stored; supply it again");

    build(lab, "out", SMOOTH);
    let token = lab.cli("token create ci --role submitter").stdout;
    let inputs = [&inputs[..], &[("token", token.as_str()), ("project", "game")]].concat();
    run_step(&studio, &run, &inputs).ended(0, "outcome=pass conclusion=success jobs=[3]");
    let step = run_step(&studio, &run, &[&inputs[..], &[("preset", "##[error]")]].concat());
    let log = &step.ended(2, "outcome=error conclusion=action_required jobs=[]").ran.stdout;
    assert_has(log, "::error title=Frame pacing::unknown preset `## [error]`");
}

#[test]
fn a_workflow_can_supply_a_build_of_its_own_commit_and_no_other() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    let [(side, of_side), (forks, of_fork)] = [("side", 4), ("fork", 5)].map(|(branch, number)| {
        let head = repo.branch(branch).commit(branch);
        let merge = repo.git(&format!("commit-tree -p {root} -p {head} -m Merge {head}^{{tree}}"));
        let git_ref = format!("refs/pull/{number}/merge");
        repo.git(&format!("update-ref {git_ref} {merge}"));
        (head, json!({ "event_name": "pull_request", "ref": git_ref, "sha": merge }))
    });
    for line in ["checkout main", "branch -D fork"] {
        repo.git(line);
    }
    let expiry = chrono::Utc::now().timestamp() + 300;
    let issued = json!({ "iss": format!("{}/_services/token", github.url), "aud": lab.url, "exp": expiry });
    let good = merged(claims(&studio, &github.start_run(root, json!({}))), &issued);
    let ask = |changes: &Value, sha: Option<&String>| -> Value {
        let request = lab.request("POST", "/api/v1/actions/supplier-tokens");
        let request = request.bearer_auth(KEY.sign(&merged(good.clone(), changes)));
        request.json(&json!({ "sha": sha })).send().unwrap().json().unwrap()
    };
    let merge = repo.git(&format!("commit-tree -p {side} -p {root} -m Merge {side}^{{tree}}"));
    repo.git(&format!("update-ref refs/pull/6/merge {merge}"));
    let from_main = json!({ "event_name": "pull_request", "ref": "refs/pull/6/merge", "sha": merge });
    for (changes, sha, refusal) in [
        (&from_main, Some(root), "on the default branch or a tracked one"),
        (&of_fork, Some(root), "own branches"),
        (&of_fork, Some(&forks), "own branches"),
        (&of_side, Some(root), "only of its own commit"),
        (&json!({ "event_name": "push", "sha": side }), Some(root), "only of its own commit"),
        (&json!({ "event_name": "pull_request_target" }), Some(root), "only on the events"),
        (&json!({ "event_name": "workflow_run" }), None, "only on the events"),
        (&json!({ "event_name": "issue_comment" }), None, "only on the events"),
    ] {
        assert_has(&ask(changes, sha)["error"].to_string(), refusal);
    }
    assert_has(&lab.cli(&format!("submit game --ref {forks}")).stderr, "unknown ref");

    std::fs::write(lab.path("token"), ask(&of_side, Some(&side))["token"].as_str().unwrap()).unwrap();
    let (flag, lent) = (build(lab, "out", SMOOTH), "--token-file token");
    assert_has(&lab.cli(&format!("submit game --ref main {flag} {lent}")).stderr, "only of commit");
    assert_has(&lab.cli(&format!("submit game --ref side {lent}")).stderr, "needs the submitter role");
    let (code, job) = lab.measure(&format!("--ref side {flag} {lent}"));
    assert_eq!(json!([code, job["sha"], job["request"]["pull_request"]]), json!([0, side, 4]));
}

#[test]
fn a_pull_request_waits_for_its_builds_and_is_then_compared_with_them() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("project set game --builds outside --gate both");
    lab.json("trigger add game pull-request");
    let head = repo.branch("change").commit("Change");
    let guid = github.send("pull_request", &github.pull_request("opened", root, &head, false));
    assert_snapshot!(studio.answer(&guid), @"noted: it waits for a build of commit [commit] to be supplied");
    assert_eq!(json!([lab.json("job list"), studio.checks(&head, "status")]), json!([[], ["queued"]]));

    // Within its budget, it still cannot merge until it has been compared.
    let fickle = lab.path("fickle");
    std::fs::write(&fickle, "play 17 14").unwrap();
    lab.measure(&format!("--ref change {}", build(lab, "slower", &format!(". {}", fickle.display()))));
    studio.check(&head, CHECK, "action_required");
    lab.measure(&format!("--ref main {}", build(lab, "usual", SMOOTH)));
    assert_eq!(studio.check(&head, CHECK, "failure")["output"]["title"], "Worse than the merge base");

    // The same files get no new comparison in place of that one, whoever supplies them.
    std::fs::write(&fickle, SMOOTH).unwrap();
    let worse = lab.sql("SELECT id FROM jobs WHERE purpose = 'compare' AND outcome = 'fail'");
    std::fs::write(lab.path("token"), lab.cli("token create other --role submitter").stdout).unwrap();
    let again = lab.measure("--ref change --build slower --token-file token").1;
    studio.expect(&guid, "accepted", "2 jobs");
    let report = lab.api(&format!("jobs/{}/report", again["id"]));
    assert_has(report["summary"].as_str().unwrap(), &format!("/jobs/{worse}/comparison"));

    lab.measure("--ref change --build usual");
    studio.check(&head, CHECK, "success");
    assert_eq!(lab.sql("SELECT count(*) FROM jobs WHERE purpose = 'check'"), "4");
}

#[test]
fn the_action_supplies_no_build_that_may_be_of_another_commit() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    build(lab, "out", SMOOTH);
    let (head, token) =
        (repo.branch("change").commit("Change"), lab.cli("token create ci --role submitter").stdout);
    let inputs =
        [("url", &*lab.url), ("build", "out"), ("token", &token), ("project", "game"), ("sha", &head)];
    std::fs::write(lab.path(".git"), format!("gitdir: {}/.git", repo.path.display())).unwrap();
    for (event, source, checkout, said) in [
        ("workflow_run", 1, &head, "cannot supply a build on workflow_run"),
        ("pull_request_target", 1, &head, "cannot supply a build on pull_request_target"),
        ("pull_request", 2, &head, "a fork's pull request cannot"),
        ("pull_request", 1, root, "the checkout is not of the pull request's head"),
        ("pull_request", 1, &head, "/jobs/1 is finished"),
    ] {
        let payload =
            json!({ "repository": { "id": 1 }, "pull_request": { "head": { "repo": { "id": source } } } });
        std::fs::write(lab.path("event.json"), payload.to_string()).unwrap();
        repo.git(&format!("checkout {checkout}"));
        let mut run = github.start_run(root, json!({}));
        run.run["event"] = json!(event);
        assert_has(&run_step(&studio, &run, &inputs).ran.stdout, said);
    }
    assert_eq!(each(&lab.json("job list"), "sha"), json!([head]));
}

#[test]
fn where_the_lab_builds_a_supplied_build_neither_clears_our_failure_nor_leans_on_our_comparison() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("project set game --gate regressions");
    lab.json("trigger add game pull-request");
    let head = repo.branch("change").commit("Change");
    github.send("pull_request", &github.pull_request("opened", root, &head, false));
    studio.check(&head, CHECK, "success");
    lab.measure(&format!("--ref change {}", build(lab, "slow", STUTTERING)));
    studio.check(&head, CHECK, "failure");

    repo.git("checkout main");
    let slow = repo.game(STUTTERING).commit("Add trees");
    let ours = lab.measure("--ref main").1;
    assert_eq!(lab.measure(&format!("--ref main {}", build(lab, "smooth", SMOOTH))).0, 0);
    assert_eq!(studio.checks(&slow, "conclusion"), json!(["failure"]));
    assert_eq!(lab.json("project branches game")[0]["jobs"][0]["id"], ours["id"]);
}
