//! `pacegate record`.

use std::process::Stdio;

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use super::*;
use pacegate_testkit::games::game;

#[test]
fn a_program_is_recorded_in_its_own_surroundings_and_the_trace_is_judged_alike() {
    let desk = TempDir::new().unwrap();
    let script = format!("echo \"{{kept}} $MINE $HOME\"; exec {} --frames 200", game("sdl"));
    let mut record = pacegate(binary(), desk.path());
    record.env("MINE", "mine").args([
        "record",
        "--json",
        "--output",
        "my run.jsonl",
        "--",
        "sh",
        "-c",
        &script,
    ]);
    let recorded = Ran::of(&mut record).json();
    assert_has(
        &read(desk.path().join("my run.jsonl.log")),
        &format!("{{kept}} mine {}", desk.path().display()),
    );
    assert_eq!(json_lines(desk.path().join("my run.jsonl")).len(), 1 + 200);

    let view = shlex::split(recorded["view"].as_str().unwrap()).unwrap();
    assert_eq!(view[..3], ["pacegate", "view", "my run.jsonl"]);
    let judged = Ran::of(pacegate(binary(), desk.path()).args(["judge", "--json"]).args(&view[2..])).json();
    assert_eq!(
        json!([judged["outcome"], judged["summary"]]),
        json!([recorded["outcome"], recorded["summary"]])
    );
}

#[test]
fn ctrl_c_ends_a_recording_with_its_verdict() {
    let desk = TempDir::new().unwrap();
    let mut record = pacegate(binary(), desk.path());
    record.args(["record", "--fps-limit", "200", &game("egl"), "--frames", "0", "--counts", "counts"]);
    let child = record.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("frames", || (read(desk.path().join("counts")).lines().count() > 300).then_some(()));
    kill(&child.id().to_string(), Signal::INT);
    let output = child.wait_with_output().unwrap();
    let (shown, progress) =
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(matches!(output.status.code(), Some(0 | 1)), "{shown}{progress}");
    assert_has(&progress, "Recording egl: ");
    assert_has(&shown, "To open the profiler:\n  pacegate view egl-");
}

#[test]
fn a_failed_recording_says_why_and_leaves_an_earlier_trace_alone() {
    let desk = TempDir::new().unwrap();
    std::fs::write(desk.path().join("run.jsonl"), "earlier").unwrap();
    let record = |words: &[&str]| {
        Ran::of(pacegate(binary(), desk.path()).args(["record", "-o", "run.jsonl"]).args(words))
    };
    assert_snapshot!(record(&["sh", "-c", "echo 'No such map'; exit 4"]).refusal(), @r"
    error: the game exited with code 4
    Its last lines were:
      No such map
    ");
    assert_snapshot!(record(&["./gone"]).refusal(), @r"
    error: the game could not start: `./gone`: No such file or directory (os error 2)
    ");
    assert_snapshot!(record(&["--fps-limit", "0", "true"]).refusal(), @"error: `fps_limit` must be from 1 to 2000");
    assert_eq!(read(desk.path().join("run.jsonl")), "earlier");
}

#[test]
fn a_game_that_froze_fails_when_its_time_is_over_or_at_ctrl_c() {
    let record = |length: &[&str]| {
        let desk = TempDir::new().unwrap();
        let mut record = pacegate(binary(), desk.path());
        record.arg("record").args(length).args([
            &game("egl"),
            "--frames",
            "0",
            "--freeze-at",
            "200",
            "--counts",
            "counts",
        ]);
        (record.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(), desk)
    };
    let (endless, desk) = record(&[]);
    eventually("the freeze", || (read(desk.path().join("counts")).lines().count() == 200).then_some(()));
    // This one freezes later, so when it is given up, the first has stalled for long enough too.
    let (timed, _desk) = record(&["--seconds", "12"]);
    let timed = timed.wait_with_output().unwrap();
    kill(&endless.id().to_string(), Signal::INT);
    for output in [timed, endless.wait_with_output().unwrap()] {
        assert_has(&String::from_utf8(output.stdout).unwrap(), "FAIL under budget 60 fps: the game froze");
    }
}

#[test]
fn init_plays_the_game_and_writes_a_budget_from_what_it_measured() {
    let desk = TempDir::new().unwrap();
    let repo = Repo::create(desk.path());
    std::fs::remove_file(repo.path.join("pacegate.toml")).unwrap();
    let mut init = pacegate(binary(), desk.path());
    let made =
        Ran::of(init.args(["init", "--json", "--seconds", "2", "--", &game("egl"), "--frames", "0"])).json();
    let checked = Ran::of(pacegate(binary(), desk.path()).args(["config", "check", "--json"])).json();
    let limits = &checked["plan"]["scenarios"][0]["budgets"][0]["limits"];
    for metric in ["cpu_p95_ms", "draws_p95", "load_seconds", "memory_peak_mib", "process_cpu_ms"] {
        assert!(limits[metric].as_f64().is_some_and(|limit| limit > 0.0), "{metric}: {made}");
        assert_eq!(limits[metric], made["suggested_budget"][metric]);
    }
}
