//! `run`, `judge` and the checks.

use std::path::Path;

use insta::assert_snapshot;
use serde_json::json;
use tempfile::TempDir;

use pacegate_testkit::*;

fn desk() -> (TempDir, Repo) {
    let folder = TempDir::new().unwrap();
    let repo = Repo::create(folder.path());
    (folder, repo)
}

fn cli(folder: &Path, line: &str) -> Ran {
    Ran::of(pacegate(binary(), folder).args(line.split(' ')))
}

#[test]
fn run_plays_the_matrix_in_order_with_one_priming_launch_for_each_preset() {
    let (_folder, repo) = desk();
    let config = CONFIG
        .replace("[\"quick\"]", "['quick', 'deck']")
        .replace("repeats = 1", "repeats = 2")
        .replace("cold", "warm");
    repo.write(
        "pacegate.toml",
        &format!("{config}[budget.deck]\nfps = 30\nmin_seconds = 0.1\nmin_frames = 5\ngame_preset = 'low'"),
    );
    repo.game(&format!(
        "echo >> ~/cache; echo $1-$(wc -l < ~/cache)-$PACEGATE_SECONDS >> launches; {STUTTERING}"
    ));

    let ran = cli(&repo.path, "run --output out --json");
    assert_eq!(
        (ran.code, each(&ran.json()["runs"], "outcome")),
        (1, json!(["fail", "pass", "fail", "pass"]))
    );
    let launches = read(repo.path.join("launches")).replace('\n', " ");
    assert_eq!(launches, "quick-1-0.2 quick-2-0.2 low-3-0.2 low-4-0.2 quick-5-0.2 low-6-0.2 ");
    assert_has(&read(repo.path.join("out/runs/walk/deck-2/verdict.json")), "\"outcome\": \"pass\"");
    assert_snapshot!(cli(&repo.path, "run --output out").refusal(), @"error: out is not empty; an old capture there could be taken for a new one");
}

#[test]
fn a_cold_run_gets_an_empty_home_and_leaves_no_process() {
    let (_folder, repo) = desk();
    repo.game(&format!(
        "[ ! -e ~/cache ] || exit 9; touch ~/cache; setsid sleep 999 & echo $! >> strays; {SMOOTH}"
    ));
    assert_eq!(cli(&repo.path, "run --repeats 2").code, 0);
    assert_eq!(read(repo.path.join("strays")).lines().map(is_alive).collect::<Vec<_>>(), [false, false]);
}

#[test]
fn a_crash_while_filling_the_caches_is_not_given_a_second_chance() {
    let (_folder, repo) = desk();
    repo.write("pacegate.toml", &CONFIG.replace("cold", "warm"));
    repo.game(&format!("[ -e ~/cache ] || {{ touch ~/cache; exit 9; }}; {SMOOTH}"));
    let ran = cli(&repo.path, "run --repeats 2 --json");
    assert_eq!((ran.code, each(&ran.json()["runs"], "outcome")), (3, json!(["invalid", "pass"])));
}

#[test]
fn judge_and_soi_gate_exit_with_the_verdict() {
    let (_folder, repo) = desk();
    let trace = |preset: &str, frame: &str| {
        let header = json!({ "format": "pacegate-trace/1", "preset": preset, "measures": ["upload_bytes", "asset_work"] });
        format!(
            "{header}\n{}",
            format!("{{\"interval_ms\":{frame},\"cpu_ms\":11,\"gpu_ms\":5}}\n").repeat(2000)
        )
    };
    repo.write("good", &trace("high", "16"))
        .write("odd", &trace("High", "16"))
        .write("slow", &trace("high", "24"));
    repo.write("cut", trace("high", "16").trim_end_matches("}\n")).write("empty", "");

    let judged = [
        "good",
        "good --preset low",
        "slow",
        "slow --fps 40",
        "odd",
        "cut",
        "good --warmup 5",
        "empty",
        "good --preset x",
    ];
    assert_eq!(
        judged.map(|line| cli(&repo.path, &format!("judge {line}")).code),
        [0, 1, 1, 0, 3, 3, 3, 2, 2]
    );
    let gated = ["good", "slow", "odd", "cut"];
    assert_eq!(gated.map(|line| cli(&repo.path, &format!("soi gate {line}")).code), [0, 1, 1, 2]);

    let verdict = cli(&repo.path, "judge slow --preset quick --config pacegate.toml --json").json();
    assert_eq!(
        verdict["checks"]["interval_p95_ms"],
        json!({ "measured": 24.0, "budget": 18.0, "passed": false })
    );
    assert_eq!(
        (&verdict["summary"]["frames"], &verdict["summary"]["elapsed_seconds"]),
        (&json!(2000), &json!(48.0))
    );
}

#[test]
fn config_check_and_host_check_say_what_is_wrong() {
    let (_folder, repo) = desk();
    assert_snapshot!(scrubbed(&cli(&repo.path, "config check").stdout), @r"
    SCENARIO  PRESETS  REPEATS  SECONDS
    walk      quick    1        0.2

    [folder]/pacegate.toml is valid: 1 run, about 0 s of play, on 1 target
    ");
    repo.write(
        "pacegate.toml",
        &format!("{CONFIG}inputs = {{ a = 'gone' }}\n[budget.spare]\n[build]\nsteps = [['make -j4']]"),
    );
    let warnings = cli(&repo.path, "config check").stderr;
    for doubt in ["uses budget `spare`", "`make -j4` is taken as one", "input gone does not exist"] {
        assert_has(&warnings, doubt);
    }
    repo.write(
        "pacegate.toml",
        &format!("{CONFIG}required = false\ncapture = 'mangohud'").replace("[\"quick\"]", "['high']"),
    );
    assert_snapshot!(cli(&repo.path, "config check").refusal(), @"error: scenario `walk`: MangoHud measures frame intervals only, but budget `high` limits `cpu_p95_ms`, `gpu_p95_ms`, `upload_max_bytes`, `post_playable_asset_work`, `missing_gpu_sample_fraction`; use a budget with `fps`, or set those checks to `false`");

    let reference = cli(&repo.path, "host check --json");
    assert_eq!((reference.code, &reference.json()["qualified"]), (1, &json!(false)));
    let mut with_stale_display = pacegate(binary(), &repo.path);
    with_stale_display.env("DISPLAY", repo.path.join("gone"));
    let software = Ran::of(with_stale_display.args(["host", "check", "--profile", "software", "--json"]));
    assert_eq!(
        (software.code, &software.json()["fingerprint"]["rendering"]),
        (0, &json!({ "value": "software" }))
    );
}
