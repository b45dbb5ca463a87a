//! Each mistake ends in a clear message, keeps its evidence, and leaves the queue moving.

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

#[test]
fn bad_webhooks_and_requests_make_no_jobs() {
    let lab = Lab::scripted();
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    lab.add_project();
    let stranger = repo.branch("side").commit("Not on main");

    assert_eq!(lab.send_webhook("real", &Lab::payload(Value::Null), "a guess"), 401);
    assert_has(&lab.page("/deliveries"), "signature is missing or wrong");
    let marker = lab.path("option-ran");
    let option = format!("--upload-pack=touch${{IFS}}{}", marker.display());
    let cases = [
        ("repository", json!({ "full_name": "else/where" })),
        ("repository", json!(7)),
        ("workflow", json!(".github/workflows/docs.yml")),
        ("ref", json!("refs/heads/gone")),
        ("ref", json!(option)),
        ("inputs", json!({ "preset": "ultra\0" })),
        ("inputs", json!({ "scenario": "swim" })),
        ("inputs", json!({ "repeats": "many" })),
        ("inputs", json!({ "repeats": 1000 })),
        ("inputs", json!({ "sha": "side" })),
        ("inputs", json!({ "sha": stranger })),
    ];
    let answers = cases.into_iter().enumerate().map(|(number, (field, value))| {
        let mut payload = Lab::payload(Value::Null);
        payload[field] = value;
        answer_of(&lab.dispatch(&number.to_string(), &payload))
    });
    assert_snapshot!(lines(answers), @r"
    rejected: unknown repository `else/where`; add a project with --github else/where
    rejected: the payload is not a workflow_dispatch event: invalid type: integer `7`, expected struct RepositoryRef at line 1 column 53
    ignored: workflow `docs.yml` makes no jobs for game; only `frame-pacing.yml`
    rejected: unknown ref `refs/heads/gone`: the repository has no such branch, tag or commit
    rejected: `--upload-pack=touch${IFS}[folder]/option-ran` is not a branch, tag or commit id
    rejected: unknown preset `ultra `; the project offers `quick`
    rejected: unknown scenario `swim`; the project offers `walk`
    rejected: input `repeats` is `many`, not a whole number
    rejected: scenario `walk` allows 1 to 20 repeats, not 1000
    rejected: input `sha` is `side`, not a commit id of 7 to 40 hex digits
    rejected: commit [commit] is neither the tip of refs/heads/main nor an ancestor of it; the tip was [commit]
    ");
    assert_has(&lab.page("/"), "webhook delivery</a> was rejected");

    assert_snapshot!(lab.cli("submit other --ref main").refusal(), @"error: unknown project `other`; the projects are `game`");
    assert_snapshot!(lab.cli("submit game --ref gone").refusal(), @"error: unknown ref `gone`: the repository has no such branch, tag or commit");
    assert_snapshot!(lab.cli("submit game --ref main --target console").refusal(), @"error: unknown target `console`; the project offers `default`");
    assert_snapshot!(lab.cli("backfill game main..main").refusal(), @"error: the range holds no commits; write it as OLDER..NEWER");
    assert_snapshot!(lab.cli("project add other --repo /no/such/repository").refusal(), @"error: cannot read the repository /no/such/repository: fatal: '/no/such/repository' does not appear to be a git repository");
    assert_snapshot!(lab.cli("project add game --repo game").refusal(), @"error: a project with that name or that GitHub repository exists already");
    assert_snapshot!(lab.cli("job show 99").refusal(), @"error: there is no job 99");
    let hostile = [
        ("projects", json!({ "name": "x", "repo": option })),
        ("projects/game/jobs", json!({ "ref": option })),
    ];
    for (path, body) in hostile {
        let response = lab
            .request("POST", &format!("/api/v1/{path}"))
            .bearer_auth(lab.token())
            .json(&body)
            .send()
            .unwrap();
        assert_eq!(response.status(), 422);
    }
    assert!(!marker.exists());
    assert_eq!(lab.json("job list"), json!([]));

    // The forged call did not use up this id.
    let delivery = lab.dispatch("real", &Lab::payload(Value::Null));
    assert_eq!(lab.wait_for(&delivery["job_ids"][0])["outcome"], "pass");
}

#[test]
fn a_broken_commit_is_an_error_and_cannot_loosen_its_gate() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    lab.add_project();

    let failing_build = format!("[build]\nsteps = [['sh', '-c', 'echo no such $((6*7)); exit 3']]\n{CONFIG}");
    let cases = [
        (format!("{CONFIG}secnods = 3"), "pacegate.toml", "secnods"),
        (CONFIG.replace("scenario.walk", "scenario.easy"), "pacegate.toml", "easy"),
        (failing_build, "job.log", "no such 42"),
        (format!("[build]\nsteps = [['sleep', '999']]\ntimeout = 1\n{CONFIG}"), "job.log", "sleep 999"),
        (format!("{CONFIG}inputs = {{ route = 'gone' }}"), "manifest.json", "fingerprint"),
    ];
    let messages = cases.into_iter().enumerate().map(|(number, (config, file, evidence))| {
        repo.branch(&format!("case{number}")).write("pacegate.toml", &config).commit("Break it");
        let (code, job) = lab.measure(&format!("--ref case{number}"));
        assert_eq!((code, &job["outcome"]), (2, &json!("error")), "{job}");
        assert_has(&read(lab.download(&job).join(file)), evidence);
        assert_has(&lab.page(&format!("/jobs/{}", job["id"])), file);
        job["message"].as_str().unwrap().to_owned()
    });
    assert_snapshot!(lines(messages), @r"
    pacegate.toml: TOML parse error at line 13, column 1
       |
    13 | secnods = 3
       | ^^^^^^^
    unknown field `secnods`, expected one of `command`, `capture`, `capture_file`, `read`, `trace_asset_work`, `inputs`, `env`, `cwd`, `artifacts`, `presets`, `required`, `seconds`, `warmup_seconds`, `timeout`, `repeats`, `max_repeats`, `cache`, `require`, `program`, `fps_limit`, `stacks`, `start`, `end`, `section`
    the gate requires scenario `walk`, which this commit's pacegate.toml does not define; for a commit older than the scenario, pass --config-ref
    the build failed: step 1 (`sh`) exited with code 3
    the build failed: step 1 (`sleep`) timed out after 1 s
    input `route` of scenario `walk` (gone) is unusable: No such file or directory (os error 2)
    ");

    repo.branch("loose")
        .write("pacegate.toml", &CONFIG.replace("fps = 60", "fps = 20"))
        .game(STUTTERING)
        .commit("Loosen");
    assert_eq!(lab.measure("--ref loose").0, 1);
    assert_eq!(lab.measure("--ref loose --config-ref loose").0, 1);
    assert_eq!(lab.measure("--ref main").0, 0);
}

#[test]
fn a_game_that_leaves_too_little_evidence_is_inconclusive() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    repo.write("pacegate.toml", &format!("{CONFIG}timeout = 5")).game(SMOOTH).commit("Walk");
    lab.add_project();

    let cases = [
        ("play 16 14; kill -SEGV $$", "crashed with signal 11"),
        ("play 16 14; trap '' TERM; sleep 999", "timed out after 5 s"),
        ("true", "wrote no capture"),
        (": > $PACEGATE_CAPTURE", "it is empty"),
        ("play 16 0", "no frames"),
        ("play 16 14; printf '{\"interval_ms\":1' >> $PACEGATE_CAPTURE", "cut in the middle of line 16"),
        ("play 16 5", "shorter than the scenario"),
        ("play 16 4000", "longer than the"),
        ("preset=low; play 16 14", "ran preset `low`"),
        ("play 16 14; mv $PACEGATE_CAPTURE real; ln -s $PWD/real $PACEGATE_CAPTURE", "wrote no capture"),
        ("mkfifo $PACEGATE_CAPTURE", "wrote no capture"),
    ];
    let messages = cases.into_iter().enumerate().map(|(number, (script, on_page))| {
        repo.branch(&format!("case{number}"))
            .game(&format!("printf 'booted\\0'; {script}"))
            .commit("Break it");
        let (code, job) = lab.measure(&format!("--ref case{number}"));
        assert_eq!((code, each(&job["runs"], "outcome")), (3, json!(["invalid"])), "{job}");
        assert_has(&read(lab.download(&job).join("runs/walk/quick-1/game.log")), "booted");
        assert_has(&lab.page(&format!("/runs/{}", job["runs"][0]["id"])), on_page);
        // How long the game lived is up to the machine.
        job["message"].as_str().unwrap().split(" longer than the ").next().unwrap().to_owned()
    });
    assert_snapshot!(lines(messages), @r"
    walk / quick / repeat 1: the game crashed with signal 11 (SIGSEGV)
    walk / quick / repeat 1: the game timed out after 5 s
    walk / quick / repeat 1: the game wrote no capture: it must write a regular file at {capture}
    walk / quick / repeat 1: the capture cannot be read: it is empty
    walk / quick / repeat 1: the capture has no frames to judge
    walk / quick / repeat 1: the capture is cut in the middle of line 16
    walk / quick / repeat 1: the capture covers 0.08 s, shorter than the scenario's 0.2 s
    walk / quick / repeat 1: the capture covers 64.00 s,
    walk / quick / repeat 1: the game ran preset `low`, not `quick`
    walk / quick / repeat 1: the game wrote no capture: it must write a regular file at {capture}
    walk / quick / repeat 1: the game wrote no capture: it must write a regular file at {capture}
    ");
    assert_eq!(lab.measure("--ref main").0, 0);
}
