//! A shutdown costs no run, and waits for nothing else.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use pacegate_testkit::*;

const WAITING: &str = "stopping once the current run has ended";

/// Submits a job whose game notes its pid, and then plays once the file `go` exists.
fn submit_held_job(lab: &Lab, config: &str) -> String {
    let (pid, go) = (lab.path("pid"), lab.path("go"));
    let hold = format!("echo $$ > {}; until [ -e {} ]; do sleep 0.1; done", pid.display(), go.display());
    let repo = lab.repo();
    repo.write("pacegate.toml", config).write("hold.sh", &hold);
    repo.game(&format!(". ./hold.sh; {SMOOTH}")).commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");
    lab.host_pid(&eventually("the job", || read(&pid).strip_suffix('\n').map(String::from)))
}

fn terminate(process: &Process) {
    kill(&process.0.id().to_string(), Signal::TERM);
}

fn wait_for_log(lab: &Lab, part: &str) {
    eventually(part, || read(lab.path("daemon.log")).contains(part).then_some(()));
}

#[track_caller]
fn assert_exits_cleanly(mut process: Process) {
    assert!(eventually("the exit", || process.0.try_wait().unwrap()).success());
}

#[test]
fn up_finishes_and_stores_the_run_and_the_job_goes_on_after_a_restart() {
    let mut lab = Lab::start("");
    submit_held_job(&lab, &CONFIG.replace("repeats = 1", "repeats = 3"));
    let daemon = lab.daemon.take().unwrap();
    terminate(&daemon);
    wait_for_log(&lab, WAITING);
    assert_eq!(lab.api("jobs/1")["state"], "running");
    fs::write(lab.path("go"), "").unwrap();
    assert_exits_cleanly(daemon);
    assert!(!lab.path("data/postgres/data/postmaster.pid").exists());
    assert!(!lab.path("data/agent/spool/1").exists());
    let log = read(lab.path("daemon.log"));
    assert_eq!(
        log.lines().filter(|line| line.contains("run sent") && line.contains("job_id=1")).count(),
        1,
        "{log}"
    );

    lab.up("");
    let job = lab.wait_for(&json!(1));
    assert_eq!(each(&job["attempts"], "ending"), json!(["declined", "completed"]));
    assert_eq!(each(&job["runs"], "outcome"), json!(["pass", "pass", "pass"]));
}

#[test]
fn an_agent_that_is_stopped_in_the_last_run_completes_its_job() {
    let lab = Lab::without_hosts();
    let agent = lab.start_agent("far", "");
    submit_held_job(&lab, CONFIG);
    terminate(&agent);
    wait_for_log(&lab, WAITING);
    fs::write(lab.path("go"), "").unwrap();
    assert_exits_cleanly(agent);
    let job = lab.api("jobs/1");
    assert_eq!((&job["outcome"], each(&job["attempts"], "ending")), (&json!("pass"), json!(["completed"])));
}

#[test]
fn a_second_signal_stops_at_once_and_the_cut_run_is_measured_again() {
    let mut lab = Lab::start("");
    let game = submit_held_job(&lab, CONFIG);
    let daemon = lab.daemon.take().unwrap();
    terminate(&daemon);
    wait_for_log(&lab, WAITING);
    terminate(&daemon);
    assert_exits_cleanly(daemon);
    eventually("the game's end", || (!is_alive(&game)).then_some(()));

    fs::write(lab.path("go"), "").unwrap();
    lab.up("");
    assert_eq!(each(&lab.wait_for(&json!(1))["runs"], "outcome"), json!(["spoiled", "pass"]));
}

#[test]
fn a_build_or_the_filling_of_caches_is_cut_short_and_not_held_against_the_job() {
    for config in [format!("build.steps = [['sh', 'hold.sh']]\n{CONFIG}"), CONFIG.replace("cold", "warm")] {
        let mut lab = Lab::start("");
        let held = submit_held_job(&lab, &config);
        let daemon = lab.daemon.take().unwrap();
        terminate(&daemon);
        assert_exits_cleanly(daemon);
        assert!(!is_alive(&held));

        fs::write(lab.path("go"), "").unwrap();
        lab.up("");
        let job = lab.wait_for(&json!(1));
        assert_eq!(each(&job["attempts"], "ending"), json!(["declined", "completed"]));
        assert_eq!(each(&job["runs"], "outcome"), json!(["pass"]));
    }
}

#[test]
fn an_idle_agent_stops_even_while_its_server_gives_no_answer() {
    let lab = Lab::start("");
    let agent = lab.start_agent("far", "");
    lab.wait_until("far", "qualified");
    let server = lab.daemon.as_ref().unwrap().0.id().to_string();
    kill(&server, Signal::STOP);
    terminate(&agent);
    let has_ended = || (!is_alive(&agent.0.id().to_string())).then_some(());
    let ended = std::panic::catch_unwind(|| eventually("the agent's end", has_ended));
    kill(&server, Signal::CONT);
    assert!(ended.is_ok() && !read(lab.path("daemon.log")).contains("trying again"));
    assert_exits_cleanly(agent);
}
