//! The composite action's script, run as a runner would run it.

use std::process::Command;

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::github::{Dispatched, KEY, Key, merged};
use pacegate_testkit::studio::Studio;
use pacegate_testkit::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.github/actions/pacegate");

pub(super) struct Step {
    pub ran: Ran,
    outputs: String,
    summary: String,
}

pub(super) fn claims(studio: &Studio, run: &Dispatched) -> Value {
    json!({
        "repository_id": studio.github.world().repositories[0].id.to_string(), "repository": "studio/game", "sha": run.run["head_sha"],
        "ref": "refs/heads/main", "run_id": run.id.to_string(), "run_attempt": "1", "event_name": "workflow_dispatch", "actor": "writer",
        "workflow_ref": "studio/game/.github/workflows/frame-pacing.yml@refs/heads/main",
    })
}

/// The variables are those that `action.yml` sets, so that the two cannot drift apart.
pub(super) fn run_step(studio: &Studio, run: &Dispatched, inputs: &[(&str, &str)]) -> Step {
    let Studio { lab, github, .. } = studio;
    let claims = claims(studio, run);
    github.world().claims = claims;
    let defaults =
        [("timeout-minutes", "3"), ("poll-seconds", "1"), ("artifacts", "files"), ("allow", "software")];
    let mut bash = Command::new("bash");
    bash.arg(format!("{FOLDER}/pacegate.sh"))
        .current_dir(lab.path(""))
        .env_clear()
        .env("PATH", format!("{}:{}", binary().trim_end_matches("/pacegate"), std::env::var("PATH").unwrap()))
        .env("PACEGATE_LOCK", lab.path("runner.lock"));
    for (variable, expression) in read(format!("{FOLDER}/action.yml"))
        .lines()
        .filter_map(|line| line.trim().split_once(": ${{ inputs."))
    {
        let given =
            inputs.iter().chain(&defaults).find(|(name, _)| expression.starts_with(&format!("{name} ")));
        bash.env(variable, given.map_or("", |(_, value)| value));
    }
    let [outputs, summary] = ["outputs", "summary"].map(|name| lab.path(name));
    [&outputs, &summary].iter().for_each(|file| std::fs::write(file, "").unwrap());
    bash.env("GITHUB_EVENT_PATH", lab.path("event.json"));
    bash.env("GITHUB_OUTPUT", &outputs).env("GITHUB_STEP_SUMMARY", &summary).envs([
        ("GITHUB_API_URL", &*format!("{}/api/v3", github.url)),
        ("GITHUB_REPOSITORY", "studio/game"),
        ("GITHUB_EVENT_NAME", run.run["event"].as_str().unwrap()),
        ("GITHUB_REF", &format!("refs/heads/{}", run.run["head_branch"].as_str().unwrap())),
        ("GITHUB_SHA", run.run["head_sha"].as_str().unwrap()),
        ("GITHUB_RUN_ID", &run.id.to_string()),
        ("GITHUB_RUN_ATTEMPT", "1"),
        ("ACTIONS_ID_TOKEN_REQUEST_URL", &format!("{}/id-token?api-version=2.0", github.url)),
        ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "runner"),
    ]);
    let ran = Ran::of(&mut bash);
    assert_eq!(ran.stderr, "");
    Step { ran, outputs: read(outputs), summary: read(summary) }
}

impl Step {
    #[track_caller]
    pub(super) fn ended(&self, code: i32, outputs: &str) -> &Self {
        assert_eq!(
            (self.ran.code, self.outputs.trim().replace('\n', " ")),
            (code, outputs.to_owned()),
            "{}",
            self.ran.stdout
        );
        self
    }
}

#[test]
fn a_workflow_submits_waits_downloads_and_exits_with_the_verdict() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    let url = ("url", &*format!("{}/", lab.url));
    let (run, guid) = github.dispatch(root, json!({ "scenario": "walk" }));
    let step = run_step(&studio, &run, &[url, ("scenario", " walk")]);
    step.ended(0, "outcome=pass conclusion=success jobs=[1]");
    assert_has(&step.summary, "| Interval p95 | 16 ms | 18 ms | ✅ within |");
    assert_eq!(read(lab.path("files/default/runs/walk/quick-1/capture.jsonl")).lines().count(), 15);
    // The dispatch and the step asked for the same thing.
    assert_snapshot!(studio.answer(&guid), @"accepted: 1 job for game");
    assert_eq!(each(&lab.json("job list"), "id"), json!([1]));

    let unasked = run_step(&studio, &run, &[url, ("scenario", "walk"), ("allow", "")]);
    assert_has(
        &unasked.ended(3, "outcome=pass conclusion=action_required jobs=[1]").ran.stdout,
        "`allow: software`",
    );

    let slow = repo.game(STUTTERING).commit("Add trees");
    let token = lab.cli("token create ci --role submitter").stdout;
    let with_token = [url, ("token", &token), ("project", "game"), ("artifacts", "")];
    let step = run_step(&studio, &github.start_run(&slow, json!({})), &with_token);
    assert_has(
        &step.ended(1, "outcome=fail conclusion=failure jobs=[2]").ran.stdout,
        "::error title=Frame pacing::default: Over budget",
    );
    lab.json("project set game --report-only");
    run_step(&studio, &github.start_run(&slow, json!({})), &with_token)
        .ended(0, "outcome=fail conclusion=neutral jobs=[3]");

    let hostile = repo
        .game(r"echo ::add-mask::x; preset='\n::stop-commands::x ##[error]y'; play 16 14")
        .commit("::set-output");
    let step = run_step(&studio, &github.start_run(&hostile, json!({})), &[url]);
    let log = &step.ended(3, "outcome=inconclusive conclusion=action_required jobs=[4]").ran.stdout;
    assert_eq!(log.matches("::").count(), 2, "{log}");
    let step = run_step(&studio, &run, &[url, ("preset", "##[error]%0A::x")]);
    assert_eq!(
        step.ended(2, "outcome=error conclusion=action_required jobs=[]").ran.stdout.lines().count(),
        1
    );
    assert_snapshot!(scrubbed(&step.ran.stdout), @"::error title=Frame pacing::unknown preset `## [error]%250A::x`; the project offers `quick`");
}

#[test]
fn a_runner_with_no_route_to_the_lab_waits_on_its_own_check_runs() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, repo, .. } = &studio;
    let verdict = lab.path("verdict");
    let sha = repo
        .write("pacegate.toml", &format!("{CONFIG}[target.a]\n[target.b]"))
        .game(&format!(". {}", verdict.display()))
        .commit("Two");
    let token = github.workflow_token(json!({ "checks": "read" }));
    let wait = |tip: &str, inputs: Value| {
        let pinned = inputs["sha"].as_str().unwrap_or_default().to_owned();
        run_step(&studio, &github.dispatch(tip, inputs).0, &[("github-token", &token), ("sha", &pinned)])
    };
    std::fs::write(&verdict, SMOOTH).unwrap();
    assert_has(
        &wait(&sha, json!({})).ended(0, "outcome=pass conclusion=success jobs=[1,2]").summary,
        "`pacegate / b (software)`",
    );
    // The commit's earlier pass must not answer for this run.
    std::fs::write(&verdict, STUTTERING).unwrap();
    wait(&repo.commit("Newer"), json!({ "sha": sha[..8] }))
        .ended(1, "outcome=fail conclusion=failure jobs=[3,4]");
    assert_has(
        &wait(&sha, json!({ "target": "c" }))
            .ended(2, "outcome=error conclusion=action_required jobs=[]")
            .summary,
        "unknown target",
    );

    let unheard = github.start_run(&sha, json!({}));
    let step = run_step(&studio, &unheard, &[("github-token", &token), ("timeout-minutes", "0")]);
    step.ended(3, "outcome=inconclusive conclusion=action_required jobs=[]");
    assert_snapshot!(scrubbed(&run_step(&studio, &unheard, &[("github-token", &github.workflow_token(json!({})))]).ran.stdout), @r"
    Waiting for the lab's check runs
    ::error title=Frame pacing::cannot read the check runs; give the job the permission 'checks: read'
    ");
}

#[test]
fn an_actions_token_is_good_only_for_its_own_repository_workflow_and_commit() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("host drain rig");
    let side = repo.branch("side").commit("Side");
    let forks = repo.branch("fork").commit("From a stranger");
    for line in ["update-ref refs/pull/5/merge fork", "checkout main", "branch -D fork"] {
        repo.git(line);
    }
    let now = chrono::Utc::now().timestamp();
    let issued =
        json!({ "iss": format!("{}/_services/token", github.url), "aud": lab.url, "exp": now + 300 });
    let good = merged(claims(&studio, &github.start_run(root, json!({}))), &issued);
    let submit = |key: &Key, changes: &Value, sha: Option<&String>| {
        let request = lab
            .request("POST", "/api/v1/actions/submissions")
            .bearer_auth(key.sign(&merged(good.clone(), changes)));
        let response = request.json(&json!({ "sha": sha })).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    };
    let pull = json!({ "event_name": "pull_request", "ref": "refs/pull/5/merge", "sha": forks });
    for (changes, sha, status, message) in [
        (&json!({ "exp": now - 300 }), None, 401, "has expired"),
        (&json!({ "aud": "https://other.test" }), None, 401, "another audience"),
        (&json!({ "iss": "https://other.test" }), None, 401, "was not issued by"),
        (&json!({ "iss": format!("{}/_services/token.test", github.url) }), None, 401, "was not issued by"),
        (&json!({ "iss": format!("{}/_services/token/studio-inc", github.url) }), None, 201, root),
        (&json!({ "repository_id": "1" }), None, 403, "no project is linked"),
        (
            &json!({ "workflow_ref": "studio/game/.github/workflows/docs.yml@refs/heads/frame-pacing.yml" }),
            None,
            403,
            "only `frame-pacing.yml`",
        ),
        (&json!({}), Some(&side), 422, "nor an ancestor"),
        (&pull, None, 422, "own branches"),
        (&pull, Some(&forks), 422, "own branches"),
        (&pull, Some(&side), 201, r#""pull_request":5"#),
    ] {
        let answer = submit(&KEY, changes, sha);
        assert_eq!(answer.0, status, "{changes}: {}", answer.1);
        assert_has(&answer.1, message);
    }
    assert_has(&submit(&Key::generate(), &json!({}), None).1, "InvalidSignature");

    let receipt: Value = serde_json::from_str(&submit(&KEY, &json!({}), None).1).unwrap();
    let lent = |method, path| {
        lab.request(method, path).bearer_auth(receipt["token"].as_str().unwrap()).send().unwrap().status()
    };
    let routes = [
        ("GET", "/api/v1/jobs/1"),
        ("GET", "/api/v1/hosts"),
        ("POST", "/api/v1/jobs/1/cancel"),
        ("POST", "/api/v1/login-links"),
    ];
    assert_eq!(routes.map(|(method, path)| lent(method, path)), [200, 403, 403, 403]);
}

#[test]
fn a_merge_queues_workflow_waits_for_its_commit_or_submits_it() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("trigger add game pull-request --path *.sh");
    let enqueue = |number: u32, file: &str, text: &str| {
        let branch = format!("gh-readonly-queue/main/pr-{number}-{root}");
        repo.branch(&branch);
        let head = repo.write(file, &format!("{}{text}", read(repo.path.join(file)))).commit("Merge");
        github.send("merge_group", &github.merge_group("checks_requested", number, root, &head));
        let mut started = github.start_run(&head, json!({}));
        started.run = merged(started.run, &json!({ "event": "merge_group", "head_branch": branch }));
        started
    };
    let reader = github.workflow_token(json!({ "checks": "read" }));
    run_step(&studio, &enqueue(5, "README.md", "Walk."), &[("github-token", &reader)])
        .ended(0, "outcome=inconclusive conclusion=skipped jobs=[]");
    let slow = enqueue(6, "game.sh", STUTTERING);
    run_step(&studio, &slow, &[("github-token", &reader)])
        .ended(1, "outcome=fail conclusion=failure jobs=[1]");

    let token = lab.cli("token create ci --role submitter").stdout;
    run_step(&studio, &slow, &[("url", &lab.url), ("token", &token), ("project", "game"), ("artifacts", "")])
        .ended(1, "outcome=fail conclusion=failure jobs=[2]");
    assert_has(lab.api("jobs/2")["request"]["ref"].as_str().unwrap(), "gh-readonly-queue/main/pr-6");
}
