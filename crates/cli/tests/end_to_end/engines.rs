//! Games that record themselves: in C, in Godot, and in a job.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use pacegate_testkit::*;

fn source(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder)
}

/// The verdict, which must find nothing wrong with the evidence but its length, and the trace's lines.
#[track_caller]
fn judged(lab: &Lab, file: &Path) -> (Value, Vec<Value>) {
    let verdict = lab.json(&format!("judge {} --fps 1 --min-seconds 0", file.display()));
    let mut failures =
        verdict["failures"].as_array().unwrap().iter().map(|failure| failure.as_str().unwrap());
    assert!(
        failures.all(|failure| failure.starts_with("requires at least 120 frames")
            || failure.ends_with("exceeded budget")),
        "{verdict:#}"
    );
    (verdict, read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn a_c_program_built_with_cmake_records_itself_and_in_a_job_its_captures_are_artifacts() {
    let build = Path::new(env!("CARGO_TARGET_TMPDIR")).join("recorded-game");
    // The cache remembers its source folder, which another checkout does not share.
    std::fs::remove_file(build.join("CMakeCache.txt")).ok();
    Ran::succeeded(
        Command::new("cmake")
            .arg("-S")
            .arg(source("crates/recorder-c/example"))
            .arg("-B")
            .arg(&build)
            .arg("-DPACEGATE_CARGO_PROFILE=dev"),
    );
    Ran::succeeded(Command::new("cmake").arg("--build").arg(&build));
    let game = build.join("recorded_game");

    let lab = Lab::in_process();
    let run = |gpu_timing: &str| {
        let variables = [
            ("PACEGATE_CAPTURE", "run.jsonl"),
            ("PACEGATE_SECONDS", "0.5"),
            ("PACEGATE_GPU_TIMING", gpu_timing),
        ];
        let overlay = Ran::succeeded(Command::new(&game).current_dir(lab.path("")).envs(variables));
        (overlay, judged(&lab, &lab.path("run.jsonl")))
    };
    let (overlay, (verdict, lines)) = run("");
    assert_eq!(overlay.lines().count(), 2);
    assert!(verdict["summary"]["elapsed_seconds"].as_f64().unwrap() >= 0.4999);
    assert_eq!(
        json!([
            verdict["details"]["scene"],
            verdict["metrics"]["post_playable_asset_work"],
            verdict["metrics"]["upload_max_bytes"]
        ]),
        json!(["meadow", 0.0, 256.0])
    );
    assert_eq!(
        json!([lines[0]["gpu_every"], lines[1]["gpu_ms"], lines[1]["counts"]]),
        json!([4, 2.5, {"contacts": 6.0, "draws": 12.0}])
    );
    assert_eq!(
        each(&lines[1]["spans"], "name"),
        json!(["think", "think", "think", "creatures", "colour pass", "present"])
    );
    assert_eq!(
        json!([lines[1]["spans"][2]["entity"], lines[1]["spans"][5]["args"]]),
        json!([2, [60.0, null]])
    );
    assert_eq!(run("OFF").1.0["metrics"].get("gpu_p95_ms"), None);

    lab.repo()
        .write("pacegate.toml", &CONFIG.replace(r#""sh", "game.sh""#, &json!(game).to_string()))
        .commit("Record");
    lab.add_project();
    let files = lab.download(&lab.measure("--ref main").1).join("runs/walk/quick-1");
    assert_eq!(judged(&lab, &files.join("capture.jsonl")).0["metrics"]["missing_gpu_sample_fraction"], 0.0);
    let saved: Vec<_> = files.join("spikes").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(judged(&lab, &saved[0]).0["details"]["renderer"], "none");
}

#[test]
fn a_godot_project_records_a_whole_run_and_on_f8() {
    let lab = Lab::stopped();
    Ran::succeeded(Command::new("cp").arg("-r").arg(source("godot")).arg(lab.path("project")));
    let godot = |variables: &[(&str, &str)]| {
        let mut godot = pacegate("timeout", &lab.path("project"));
        Ran::succeeded(
            godot
                .args(["120", "godot3-server", "--path", "."])
                .env("HOME", lab.path(""))
                .envs(variables.iter().copied()),
        )
    };
    godot(&[("PACEGATE_CAPTURE", lab.path("run.jsonl").to_str().unwrap()), ("PACEGATE_SECONDS", "3")]);
    let (verdict, lines) = judged(&lab, &lab.path("run.jsonl"));
    assert!(verdict["summary"]["elapsed_seconds"].as_f64().unwrap() >= 2.999);
    assert_has(verdict["details"]["engine"].as_str().unwrap(), "3.");
    assert_eq!(
        json!([lines[9]["events"], lines[10]["events"], each(&lines[10]["spans"], "name")]),
        json!([{}, {"replanned": 1}, ["path \"search\"", "creatures"]])
    );
    let ms = |value: &Value| value.as_f64().unwrap();
    let self_times: f64 = lines[10]["phases"].as_object().unwrap().values().map(ms).sum();
    assert!((self_times - ms(&lines[10]["spans"][1]["duration_ms"])).abs() < 1e-3);

    let said = godot(&[("PRESS_F8", "1")]);
    let file = said.lines().find_map(|line| line.strip_prefix("pacegate saved ")).unwrap();
    std::fs::copy(file, lab.path("f8.jsonl")).unwrap();
    assert!(ms(&judged(&lab, &lab.path("f8.jsonl")).0["summary"]["elapsed_seconds"]) >= 0.5);
    godot(&[("PACEGATE_CAPTURE", "/dev/null/run.jsonl"), ("PACEGATE_SECONDS", "0.5")]);
}
