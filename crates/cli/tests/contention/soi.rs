//! What `soi run` counts as a competitor.

use std::process::Command;

use serde_json::{Value, json};

use crate::{BLIND, Intruder, PROFILE, SPIN, alone, beside_others, copy_program};
use pacegate_testkit::*;

const CONTENDED: &str = "competing game or build processes detected";

fn desk(rules: &str) -> Lab {
    let lab = Lab::stopped();
    soi::compile(&lab.path(""));
    std::fs::write(lab.path("host.toml"), format!("{PROFILE}{rules}")).unwrap();
    std::fs::write(lab.path("report.json"), soi::report("low", 2000, false).to_string()).unwrap();
    lab
}

fn run(lab: &Lab, flags: &str, script: &str) -> Value {
    let line = format!(
        "soi run --binary game --host-profile host.toml --mission a/b --preset low --repeats 1 --seconds 30 --json {flags}"
    );
    Ran::of(lab.command(&line).env("STAND_IN_REPORT", "report.json").env("STAND_IN_SCRIPT", script)).json()["runs"][0].clone()
}

fn idle_as(lab: &Lab, name: &str) -> Intruder {
    copy_program("/bin/sleep", &lab.path(name));
    Intruder::start(Command::new(lab.path(name)).arg("600"))
}

#[test]
fn an_idle_make_is_no_competitor_but_an_idle_compiler_is() {
    let (_turn, lab) = (beside_others(), desk(&format!("{BLIND}competitors = ['make', 'cc1plus']")));
    let _make = idle_as(&lab, "make");
    assert_eq!(run(&lab, "--output a", "")["failures"], json!([]));

    let compiler = idle_as(&lab, "cc1plus");
    let skipped = run(&lab, "--wait-for-quiet 1 --output b", "");
    assert!(
        skipped["competing_workloads"]
            .as_array()
            .unwrap()
            .contains(&json!({"pid": compiler.0.id(), "executable": "cc1plus"}))
    );
    assert_eq!(json!([skipped["failures"][0], skipped["outcome"]]), json!([CONTENDED, "spoiled"]));
    assert_has(skipped["failures"][1].as_str().unwrap(), "missing or invalid report");
    assert_eq!(read(lab.path("b/mission0.low.run1.log")), format!("Skipped: {CONTENDED}.\n"));
}

#[test]
fn a_busy_loop_is_a_competitor_whatever_its_name() {
    let (_turn, lab) = (alone(), desk(""));
    let spinner = Intruder::shell(SPIN);
    let allowed = run(&lab, "--allow-contended --output c", "");
    assert_eq!(allowed["failures"], json!([CONTENDED]));
    assert!(
        each(&allowed["competing_workloads"], "pid").as_array().unwrap().contains(&json!(spinner.0.id())),
        "{allowed}"
    );
}

#[test]
fn a_run_that_is_spoiled_midway_is_kept_and_repeated_on_request() {
    let (_turn, lab) = (beside_others(), desk(&format!("{BLIND}competitors = ['rival']")));
    let row = std::thread::scope(|scope| {
        let script = "touch started; until [ -e done ]; do sleep 0.1; done";
        let running = scope.spawn(|| run(&lab, "--spoiled-retries 1 --wait-for-quiet 60 --output a", script));
        eventually("the game", || lab.path("started").exists().then_some(()));
        // It lives for more than one of the watch's samples.
        Intruder::shell_as(&lab.path("rival"), &format!("ulimit -t 2; {SPIN}")).0.wait().unwrap();
        std::fs::write(lab.path("done"), "").unwrap();
        running.join().unwrap()
    });
    assert_eq!(
        json!([row["outcome"], row["notes"][0]]),
        json!(["pass", format!("try 1 was spoiled, and failed with: {CONTENDED}")])
    );
    assert!(lab.path("a/mission0.low.run1.spoiled1.json").exists());
}
