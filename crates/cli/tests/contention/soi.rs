//! What `soi run` counts as a competitor.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;
use crate::{Intruder, PROFILE, SPIN, alone};

const CONTENDED: &str = "competing game or build processes detected";

fn desk() -> Lab {
    let lab = Lab::stopped();
    soi::compile(&lab.path(""));
    std::fs::write(lab.path("host.toml"), format!("{PROFILE}competitors = ['make', 'cc1plus']")).unwrap();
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
    assert_eq!(Ran::of(Command::new("cp").arg("/bin/sleep").arg(lab.path(name))).code, 0);
    Intruder::start(Command::new(lab.path(name)).arg("600"))
}

#[test]
fn an_idle_make_is_no_competitor_but_a_compiler_or_a_busy_loop_is() {
    let (_turn, lab) = (alone(), desk());
    let _make = idle_as(&lab, "make");
    assert_eq!(run(&lab, "--spoiled-retries 3 --wait-for-quiet 60 --output a", "")["failures"], json!([]));

    let compiler = idle_as(&lab, "cc1plus");
    let skipped = run(&lab, "--output b", "");
    assert!(
        skipped["competing_workloads"]
            .as_array()
            .unwrap()
            .contains(&json!({"pid": compiler.0.id(), "executable": "cc1plus"}))
    );
    assert_eq!(json!([skipped["failures"][0], skipped["outcome"]]), json!([CONTENDED, "spoiled"]));
    assert_has(skipped["failures"][1].as_str().unwrap(), "missing or invalid report");
    assert_eq!(read(lab.path("b/mission0.low.run1.log")), format!("Skipped: {CONTENDED}.\n"));
    drop(compiler);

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
    let (_turn, lab) = (alone(), desk());
    let (started, done) = (lab.path("started"), lab.path("done"));
    let script = format!(
        "until [ -e {} ]; do sleep 0.1; done; timeout 2 sh -c '{SPIN}'; touch {}; sleep 600",
        started.display(),
        done.display()
    );
    let _intruder = Intruder::shell(&script);
    let row = run(
        &lab,
        "--spoiled-retries 4 --wait-for-quiet 60 --output a",
        "touch started; until [ -e done ]; do sleep 0.1; done",
    );
    assert_eq!(
        json!([row["outcome"], row["notes"][0]]),
        json!(["pass", format!("try 1 was spoiled, and failed with: {CONTENDED}")])
    );
    assert!(lab.path("a/mission0.low.run1.spoiled1.json").exists());
}
