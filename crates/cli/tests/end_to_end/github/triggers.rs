//! Pushes, schedules and pull requests.

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::github::{Fault, READER, WRITER};
use pacegate_testkit::studio::{CHECK, Studio};
use pacegate_testkit::*;

#[test]
fn pushes_and_schedules_measure_what_their_triggers_choose() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("host drain rig");
    let push = |branch: &str, before: &str, after: &str| {
        github
            .send("push", &json!({ "ref": format!("refs/heads/{branch}"), "before": before, "after": after }))
    };
    let code = repo.game("play 15 15").commit("Code");
    assert_snapshot!(studio.answer(&push("main", root, &code)), @"ignored: game has no trigger for pushes to this branch");
    lab.json("trigger add game push --branch main,release/* --path *.sh --repeats 2");
    let words = repo.write("README.md", "Walk.").commit("Words");

    let job = studio.job_of(&push("main", root, &code));
    assert_eq!(json!([job["sha"], job["planned_runs"], job["request"]["source"]]), json!([code, 2, "push"]));
    assert_snapshot!(studio.answer(&push("main", &code, &words)), @"ignored: it changes none of the trigger's paths");
    assert_snapshot!(studio.answer(&push("side", root, &code)), @"ignored: game has no trigger for pushes to this branch");
    assert_eq!(studio.job_of(&push("release/1", &"0".repeat(40), &words))["sha"], words);

    assert_snapshot!(lab.cli("trigger add game schedule").refusal(), @r#"error: a schedule needs a cron expression, such as "0 3 * * *""#);
    assert_snapshot!(lab.cli("trigger add game push --path a**b").refusal(), @"error: `a**b` is not a pattern: recursive wildcards must form a single path component");
    lab.json("trigger add game schedule --cron @yearly --path *.sh");
    let when_due = || {
        let newest = lab.api("deliveries")[0]["id"].clone();
        lab.sql("UPDATE triggers SET next_at = now() - interval '3 years' WHERE next_at IS NOT NULL; NOTIFY pacegate_wake, 'Schedules'");
        eventually("the schedule", || {
            Some(lab.api("deliveries")[0]["id"].as_str()?.to_owned()).filter(|id| *id != newest)
        })
    };
    assert_eq!(studio.job_of(&when_due())["request"]["source"], "schedule");
    assert_snapshot!(studio.answer(&when_due()), @"ignored: none of the trigger's paths has changed since its last job");
    assert_eq!(each(&lab.json("job list"), "sha"), json!([words, words, code]));
    assert_has(lab.json("trigger list game")[1]["next_at"].as_str().unwrap(), "-01-01T00:00:00");
    lab.json("trigger remove game 1");
    assert_snapshot!(studio.answer(&push("main", root, &code)), @"ignored: game has no trigger for pushes to this branch");
}

#[test]
fn a_pull_request_has_one_comment_and_a_new_push_replaces_its_queued_job() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("host drain rig");
    lab.json("trigger add game pull-request --path !*.md");
    let change =
        |action, head: &str| github.send("pull_request", &github.pull_request(action, root, head, false));
    let comments = || each(&json!(github.world().comments), "body");

    let words = repo.branch("change").write("README.md", "Walk.").commit("Words");
    assert_snapshot!(studio.answer(&change("opened", &words)), @"noted: it changes none of the trigger's paths");
    assert_eq!((studio.checks(&words, "conclusion"), comments()), (json!(["skipped"]), json!([])));

    github.world().faults.push(("POST /repos/studio/game/issues", Fault::ActsThenFails));
    let first = repo.game("play 15 15").commit("First");
    let late = github.pull_request("reopened", root, &words, false);
    studio.job_of(&change("synchronize", &first));
    studio.check(&first, CHECK, "queued");
    eventually("the comment", || comments().get(0).cloned());
    let second = repo.game(STUTTERING).commit("Second");
    assert_snapshot!(studio.answer(&change("synchronize", &second)), @"accepted: 1 job for game; it no longer wants 1 queued job");
    assert_snapshot!(studio.answer(&github.send("pull_request", &late)), @"ignored: pull request 5 has changed since");
    studio.check(&first, CHECK, "cancelled");

    lab.json("host resume rig");
    lab.wait_for(&json!(2));
    assert_eq!(studio.checks(&second, "conclusion"), json!(["failure"]));
    let [Value::String(comment)] = &comments().as_array().unwrap().clone()[..] else {
        panic!("{}", comments())
    };
    assert_has(comment, &second[..8]);
    assert_snapshot!(scrubbed(comment), @r"
    <!-- pacegate [id] -->
    ### Frame pacing of [commit]

    | | Check | Result |
    |---|---|---|
    | ❌ | ` pacegate / default ` | [Over budget: Interval p95](http://[address]/jobs/2) |
    ");
    assert_eq!(lab.sql("SELECT purpose FROM runs"), "pull_request");
    studio.settled(&change("reopened", &second));
    assert_eq!(each(&lab.json("job list"), "id"), json!([2, 1]));

    lab.json("host drain rig");
    github.world().comments.clear();
    let third = repo.commit("Third");
    studio.job_of(&change("synchronize", &third));
    assert_snapshot!(studio.answer(&change("closed", &third)), @"noted: pull request 5 is closed; it no longer wants 1 queued job");
    assert_eq!(studio.checks(&third, "conclusion"), json!(["cancelled"]));
    assert_has(comments()[0].as_str().unwrap(), "Cancelled");
}

#[test]
fn a_skip_never_stands_in_for_a_change_that_counts() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    for flags in ["--path *.sh", "--path assets", "--path assets --branch release"] {
        lab.json(&format!("trigger add game pull-request {flags}"));
    }
    let open = |head: &str, base: &str| {
        let mut payload = github.pull_request("edited", root, head, false);
        (payload["pull_request"]["base"]["ref"], payload["changes"]) = (json!(base), json!({ "base": {} }));
        studio.settled(&github.send("pull_request", &payload))
    };
    // One trigger skips it, and the other's job goes to a software host.
    let code = repo.branch("code").game("play 15 15").commit("Code");
    lab.wait_for(&open(&code, "main")["job_ids"][0]);
    assert_eq!(studio.checks(&code, "name"), json!(["pacegate / default (software)"]));

    let retargeted = repo.game("play 15 16").commit("More code");
    open(&retargeted, "release");
    studio.check(&retargeted, CHECK, "skipped");
    open(&retargeted, "unwatched");
    studio.check(&retargeted, CHECK, "action_required");

    lab.json("host drain rig");
    repo.branch("bump").git(&format!("update-index --add --cacheinfo 160000,{root},engine"));
    repo.git("commit --message Bump");
    assert_eq!(open(&repo.git("rev-parse HEAD"), "release")["state"], "accepted");
}

#[test]
fn a_forks_code_runs_only_after_a_writer_approves_that_commit() {
    let studio = Studio::with_reference_host(Lab::in_process());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("trigger add game pull-request --path *.sh");
    std::fs::write(lab.path("data/projects.toml"), "[project.game.secrets]\nLICENCE = 'hunter2'").unwrap();
    let ran = lab.path("ran");
    let build = format!(
        "[build]\nsteps = [['sh', '-c', 'echo \"$PWD licence=$LICENCE.\" >> {}']]\n{CONFIG}",
        ran.display()
    );
    repo.branch("fork").write("pacegate.toml", &build);
    let [first, second] = ["play 15 15", "play 15 16"].map(|game| repo.game(game).commit("From a stranger"));
    for line in ["update-ref refs/pull/5/head fork", "checkout main", "branch -D fork"] {
        repo.git(line);
    }
    github.world().repositories[0].people.insert(READER.to_owned(), "read");
    let change =
        |head: &str| github.send("pull_request", &github.pull_request("synchronize", root, head, true));

    assert_snapshot!(studio.answer(&change(&first)), @"noted: it comes from a fork, and waits for a writer's approval");
    let waiting = studio.check(&first, CHECK, "action_required");
    let approve = waiting["actions"].get(0);
    assert_snapshot!(studio.answer(&github.press(&waiting, approve, READER)), @"rejected: reader may not write to the repository");
    assert_snapshot!(studio.answer(&github.press(&waiting, None, WRITER)), @"ignored: no job that has ended stands behind this check");
    assert_snapshot!(lab.cli(&format!("submit game --ref {first}")).refusal(), @"error: unknown ref `[commit]`: the repository has no such branch, tag or commit");
    assert_eq!((lab.json("job list"), ran.exists()), (json!([]), false));

    assert_eq!(studio.job_of(&github.press(&waiting, approve, WRITER))["from_fork"], true);
    let passed = studio.check(&first, CHECK, "success");
    assert_has(&read(&ran), "/scratch/fork/tree licence=.\n");
    assert!(!lab.path("data/agent/work/game").exists());
    assert_snapshot!(lab.cli(&format!("submit game --ref {first}")).refusal(), @"error: unknown ref `[commit]`: the repository has no such branch, tag or commit");

    assert_snapshot!(studio.answer(&change(&second)), @"noted: it comes from a fork, and waits for a writer's approval");
    studio.check(&second, CHECK, "action_required");
    assert_snapshot!(studio.answer(&github.press(&waiting, approve, WRITER)), @"ignored: commit [commit] is not waiting for approval");
    let again = studio.job_of(&github.press(&passed, passed["actions"].get(0), WRITER));
    assert_eq!(json!([again["sha"], again["from_fork"]]), json!([first, true]));
    assert_eq!(each(&lab.json("job list"), "sha"), json!([first, first]));
}
