//! Each mistake ends in a clear message, keeps its evidence, and leaves the queue moving.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn bad_webhooks_and_requests_make_no_jobs() {
    let lab = Lab::start("");
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    lab.add_project();
    let stranger = repo.branch("side").commit("Not on main");

    assert_eq!(lab.send_webhook("real", &Lab::payload(Value::Null), "a guess"), 401);
    assert_has(&lab.page("/deliveries"), "signature is missing or wrong");
    let marker = lab.path("option-ran");
    let option = format!("--upload-pack=touch${{IFS}}{}", marker.display());
    let cases = [
        ("repository", json!({ "full_name": "else/where" }), "rejected", "unknown repository `else/where`"),
        ("repository", json!(7), "rejected", "not a workflow_dispatch event"),
        ("workflow", json!(".github/workflows/docs.yml"), "ignored", "only `frame-pacing.yml`"),
        ("ref", json!("refs/heads/gone"), "rejected", "unknown ref `refs/heads/gone`"),
        ("ref", json!(option), "rejected", "is not a branch, tag or commit id"),
        ("inputs", json!({ "preset": "ultra\0" }), "rejected", "the project offers `quick`"),
        ("inputs", json!({ "scenario": "swim" }), "rejected", "unknown scenario `swim`"),
        ("inputs", json!({ "repeats": "many" }), "rejected", "not a whole number"),
        ("inputs", json!({ "repeats": 1000 }), "rejected", "allows 1 to 20 repeats"),
        ("inputs", json!({ "sha": "side" }), "rejected", "not a commit id"),
        (
            "inputs",
            json!({ "sha": stranger }),
            "rejected",
            "neither the tip of refs/heads/main nor an ancestor",
        ),
    ];
    for (number, (field, value, state, message)) in cases.into_iter().enumerate() {
        let mut payload = Lab::payload(Value::Null);
        payload[field] = value;
        let delivery = lab.dispatch(&number.to_string(), &payload);
        assert_eq!(delivery["state"], state, "{delivery}");
        assert_has(delivery["message"].as_str().unwrap(), message);
    }
    assert_has(&lab.page("/"), "webhook delivery</a> was rejected");

    lab.cli("submit other --ref main").refused_with("unknown project `other`; the projects are `game`");
    lab.cli("submit game --ref gone").refused_with("unknown ref `gone`");
    lab.cli("submit game --ref main --target console").refused_with("unknown target `console`");
    lab.cli("backfill game main..main").refused_with("holds no commits");
    lab.cli("project add other --repo /no/such/repository").refused_with("cannot read the repository");
    lab.cli("project add game --repo game").refused_with("exists already");
    lab.cli("job show 99").refused_with("there is no job 99");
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
    let lab = Lab::start("");
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    lab.add_project();

    let failing_build = format!("[build]\nsteps = [['sh', '-c', 'echo no such $((6*7)); exit 3']]\n{CONFIG}");
    let cases = [
        (format!("{CONFIG}secnods = 3"), "line 13", "pacegate.toml", "secnods"),
        (
            CONFIG.replace("scenario.walk", "scenario.easy"),
            "requires scenario `walk`",
            "pacegate.toml",
            "easy",
        ),
        (failing_build, "step 1 (`sh`) exited with code 3", "job.log", "no such 42"),
        (
            format!("[build]\nsteps = [['sleep', '999']]\ntimeout = 1\n{CONFIG}"),
            "timed out",
            "job.log",
            "sleep 999",
        ),
        (format!("{CONFIG}inputs = {{ route = 'gone' }}"), "input `route`", "manifest.json", "fingerprint"),
    ];
    for (number, (config, message, file, evidence)) in cases.into_iter().enumerate() {
        repo.branch(&format!("case{number}")).write("pacegate.toml", &config).commit("Break it");
        let (code, job) = lab.measure(&format!("--ref case{number}"));
        assert_eq!((code, &job["outcome"]), (2, &json!("error")), "{job}");
        assert_has(job["message"].as_str().unwrap(), message);
        assert_has(&read(lab.download(&job).join(file)), evidence);
        assert_has(&lab.page(&format!("/jobs/{}", job["id"])), file);
    }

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
    let lab = Lab::start("");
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
    for (number, (script, message)) in cases.into_iter().enumerate() {
        repo.branch(&format!("case{number}"))
            .game(&format!("printf 'booted\\0'; {script}"))
            .commit("Break it");
        let (code, job) = lab.measure(&format!("--ref case{number}"));
        assert_eq!((code, each(&job["runs"], "outcome")), (3, json!(["invalid"])), "{job}");
        assert_has(job["message"].as_str().unwrap(), message);
        assert_has(&read(lab.download(&job).join("runs/walk/quick-1/game.log")), "booted");
        assert_has(&lab.page(&format!("/runs/{}", job["runs"][0]["id"])), message);
    }
    assert_eq!(lab.measure("--ref main").0, 0);
}
