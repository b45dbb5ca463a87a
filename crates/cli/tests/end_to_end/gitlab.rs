//! Stories of a lab and GitLab, which is a stateful fake reached over HTTP. All else is real.

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::gitlab::{DEVELOPER, Fault, GUEST, GitLab, READING_TOKEN, TOKEN};
use pacegate_testkit::*;

use crate::polling::poll;

/// Also returns the first commit, which is smooth.
fn connected(lab: &Lab, flags: &str) -> (GitLab, Repo, String) {
    let (gitlab, repo) = (GitLab::start(), lab.repo());
    let root = repo.game(SMOOTH).commit("Walk");
    lab.json("project add game --repo game --compare-pull-requests false");
    gitlab.connect(lab, flags);
    (gitlab, repo, root)
}

#[test]
fn a_push_is_measured_once_and_gets_its_status() {
    let lab = Lab::scripted();
    let (gitlab, repo, root) = connected(&lab, "");
    let refusal = |token| lab.cli(&gitlab.connect_command(&lab, token, "")).refusal();
    assert_snapshot!(refusal("revoked"), @"error: this token cannot be used for http://[address]/gitlab/studio/games/game: GitLab answered 401: 401 Unauthorized");
    assert_has(&refusal(READING_TOKEN), "it needs the scope `api`");
    let (stored, secret) = (lab.sql("SELECT * FROM gitlab_projects"), gitlab.webhook_secret());
    assert!(!stored.contains(TOKEN) && !stored.contains(&secret), "{stored}");
    lab.json("trigger add game push --path *.sh");

    // The webhook comes first, and then a poll sees two pushes as one.
    lab.sql("UPDATE polls SET due_at = 'tomorrow'");
    let code = repo.game("play 15 15").commit("Code");
    let words = repo.write("README.md", "Walk.").commit("Words");
    let push = GitLab::push("main", &root, &code);
    assert_eq!(["", "a guess"].map(|guess| GitLab::deliver(&lab, "one", guess, &push)), [401; 2]);
    assert_eq!([(); 2].map(|()| GitLab::deliver(&lab, "one", &secret, &push)), [202, 200]);
    gitlab.send(&lab, &GitLab::push("main", &code, &words));
    poll(&lab);
    assert_eq!(lab.wait_for(&json!(1))["request"]["requested_by"], "dev");
    assert_snapshot!(gitlab.statuses(&lab, &code), @"main: pacegate / default failed: Within budget, on a software host, which lets no merge through");

    // A poll comes first.
    gitlab.connect(&lab, "--allow-software");
    gitlab.world().protected_branches.push("main".to_owned());
    let more = repo.game("play 15 16").commit("More code");
    poll(&lab);
    assert_has(
        &answer_of(&gitlab.send(&lab, &GitLab::push("main", &words, &more))),
        "has had this commit measured",
    );
    assert_eq!(each(&lab.json("job list"), "sha"), json!([more, code]));
    eventually("the warning", || {
        lab.cli("gitlab status game").stdout.contains("GitLab answered 403").then_some(())
    });
    gitlab.world().protected_branches.clear();
    lab.wait_for(&json!(2));
    assert_snapshot!(gitlab.statuses(&lab, &more), @"main: pacegate / default success: Within budget, on a software host");

    lab.json("gitlab disconnect game");
    assert_eq!(GitLab::deliver(&lab, "two", &secret, &push), 401);
}

#[test]
fn every_pipeline_that_a_merge_request_can_go_by_has_the_verdict() {
    let lab = Lab::scripted();
    let (gitlab, repo, _) = connected(&lab, "--allow-software");
    lab.json("host drain rig");
    lab.json("trigger add game merge-request --path !*.md");
    let change =
        |action, head: &str| answer_of(&gitlab.send(&lab, &gitlab.merge_request(action, head, false)));
    // The lab's own comment is on a later page, and behind one that looks like it.
    gitlab.world().notes =
        vec![json!({ "id": 0, "body": "<!-- pacegate -->", "author": { "id": GUEST } }); 120];

    let words = repo.branch("change").write("README.md", "Walk.").commit("Words");
    change("open", &words);
    assert_snapshot!(gitlab.statuses(&lab, &words), @"change: pacegate / default success: Not measured: no watched file changed");

    gitlab.world().faults = vec![Fault::ActsThenFails, Fault::Limited, Fault::Busy];
    let first = repo.game("play 15 15").commit("First");
    change("update", &first);
    assert_snapshot!(gitlab.statuses(&lab, &first), @"change: pacegate / default pending: Queued");

    let slow = repo.game(STUTTERING).commit("Second");
    gitlab.world().start_pipeline(&slow, "refs/merge-requests/5/head", "merge_request_event");
    gitlab.world().start_pipeline(&slow, "change", "ondemand_dast_scan");
    assert_snapshot!(change("update", &slow), @"accepted: 1 job for game; it no longer wants 1 queued job");
    assert_snapshot!(gitlab.statuses(&lab, &first), @"change: pacegate / default canceled: Cancelled");
    lab.json("host resume rig");
    lab.wait_for(&json!(2));
    assert_snapshot!(gitlab.statuses(&lab, &slow), @"refs/merge-requests/5/head: pacegate / default failed: Over budget: Interval p95, on a software host");

    let rerun = gitlab.world().start_pipeline(&slow, "refs/merge-requests/5/head", "merge_request_event");
    gitlab.send(&lab, &rerun);
    assert_eq!(gitlab.statuses(&lab, &slow).matches("failed").count(), 2);
    lab.json("project set game --report-only");
    assert_has(gitlab.statuses(&lab, &slow).lines().last().unwrap(), "default success");

    let own = gitlab.world().notes[120..].to_vec();
    assert_eq!(own.len(), 1);
    assert_has(own[0]["body"].as_str().unwrap(), &format!("Frame pacing of {}", &slow[..8]));
}

#[test]
fn a_forks_commit_waits_for_a_developers_comment() {
    let lab = Lab::without_hosts();
    let (gitlab, repo, _) = connected(&lab, "");
    lab.json("trigger add game merge-request");
    repo.branch("fork");
    let [first, second] = ["play 15 15", "play 15 16"].map(|game| repo.game(game).commit("From a stranger"));
    for line in ["update-ref refs/merge-requests/5/head fork", "checkout main", "branch -D fork"] {
        repo.git(line);
    }
    let change =
        |action, head: &str| answer_of(&gitlab.send(&lab, &gitlab.merge_request(action, head, true)));
    let approve = |user, sha: &str| {
        answer_of(&gitlab.send(&lab, &GitLab::comment(user, &format!("pacegate approve {sha}"))))
    };

    assert_snapshot!(change("open", &first), @"noted: it comes from a fork, and waits for a writer's approval");
    assert_snapshot!(gitlab.statuses(&lab, &first), @"refs/merge-requests/5/head: pacegate / default failed: Waiting for approval");
    assert_has(&gitlab.world().notes[0]["body"].to_string(), &format!("`pacegate approve {first}`"));
    assert_has(&gitlab.world().notes[0]["body"].to_string(), "This does not block the merge");
    assert_snapshot!(lines([approve(GUEST, &first), approve(99, &first), approve(DEVELOPER, &first[..8]), approve(DEVELOPER, &second)]), @r"
    rejected: user-8 may not write to the repository
    rejected: user-99 may not write to the repository
    rejected: `pacegate approve` takes all 40 digits of a commit's id
    ignored: commit [commit] is not waiting for approval
    ");
    assert_eq!(lab.json("job list"), json!([]));

    assert_snapshot!(approve(DEVELOPER, &first), @"accepted: 1 job for game");
    let job = lab.api("jobs/1");
    assert_eq!(json!([job["sha"], job["from_fork"]]), json!([first, true]));
    assert_has(&lab.cli(&format!("submit game --ref {first}")).refusal(), "unknown ref");
    assert_has(&change("update", &second), "waits for a writer's approval");
    assert_eq!(each(&lab.json("job list"), "sha"), json!([first]));
}

#[test]
fn only_the_whole_check_of_its_targets_gate_counts_for_a_merge_request() {
    let lab = Lab::scripted();
    let (gitlab, repo, _) = connected(&lab, "--allow-software");
    let two_runs = CONFIG.replace("repeats = 1", "repeats = 2");
    repo.write("pacegate.toml", &two_runs).commit("Run twice");
    repo.branch("release")
        .write("pacegate.toml", &two_runs.replace("fps = 60", "fps = 120"))
        .commit("Be stricter");
    let head = repo.branch("change").game("play 15 15").commit("Change");
    lab.json("project set game --track release");
    lab.json("trigger add game merge-request");
    assert_eq!(lab.measure("--ref change --repeats 1").0, 0);
    assert_eq!(gitlab.statuses(&lab, &head), "");

    let target = |branch: &str| {
        let mut payload = gitlab.merge_request("update", &head, false);
        payload["object_attributes"]["target_branch"] = branch.into();
        lab.wait_for(&gitlab.send(&lab, &payload)["job_ids"][0]);
    };
    target("release");
    assert_eq!(lab.measure("--ref change --into main").0, 0);
    assert_snapshot!(gitlab.statuses(&lab, &head), @"change: pacegate / default on release failed: Over budget: Interval p95, on a software host");
    target("main");
    let shown = gitlab.statuses(&lab, &head);
    assert!(shown.contains("default on release skipped") && shown.contains("default success"), "{shown}");

    // With merged results, the merge request goes by a pipeline of another commit.
    let (merged, next) = ("1".repeat(40), repo.game(STUTTERING).commit("Add trees"));
    lab.json("project set game --builds outside");
    gitlab.send(&lab, &gitlab.merge_request("update", &next, false));
    let begun = gitlab.world().start_pipeline(&merged, "refs/merge-requests/5/merge", "merge_request_event");
    gitlab.send(&lab, &begun);
    assert_snapshot!(gitlab.statuses(&lab, &merged), @"refs/merge-requests/5/merge: pacegate / default pending: Waiting for its build");
    std::fs::create_dir(lab.path("dist")).unwrap();
    std::fs::copy(repo.path.join("game.sh"), lab.path("dist/game.sh")).unwrap();
    assert_eq!(lab.measure("--ref change --build dist").0, 1);
    eventually("the failure", || gitlab.statuses(&lab, &merged).contains("default failed").then_some(()));
}
