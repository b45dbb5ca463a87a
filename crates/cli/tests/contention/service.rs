//! What a lab does about a disturbed host, and how it keeps out of the way itself.

use std::fs;

use serde_json::{Value, json};

use crate::{BLIND, Intruder, PROFILE, SPIN, beside_others};
use pacegate_testkit::*;

/// A lab whose only competitor is called `rival`, which is its test's own name for it.
struct StrictLab {
    lab: Lab,
    rival: &'static str,
}

impl StrictLab {
    /// Each launch waits for a file `go-N`, where N counts the launches, and then plays `first` or smoothly. In
    /// `build`, `LAB/` stands for the lab's folder.
    fn start(rival: &'static str, rules: &str, build: &str, first: &str) -> Self {
        let mut lab = Lab::stopped();
        fs::write(lab.path("strict.toml"), format!("{PROFILE}{BLIND}competitors = ['{rival}']\n{rules}"))
            .unwrap();
        lab.tool(
            "git",
            &format!("echo >> {}; PATH=${{PATH#*:}} exec git \"$@\"", lab.path("git-calls").display()),
        );
        lab.prepare_first_start();
        lab.launch(lab.command("up --name rig --profile strict.toml"));
        let script = format!(
            "cd {}; echo >> launches; n=$(wc -l < launches)
             until [ -e go-$n ] || [ -e go ]; do sleep 0.1; done
             if [ $n = 1 ]; then {first}; else {SMOOTH}; fi",
            lab.path("").display()
        );
        let build = build.replace("LAB/", &lab.path("").display().to_string());
        lab.repo().write("pacegate.toml", &format!("{CONFIG}{build}")).game(&script).commit("Walk");
        lab.add_project();
        lab.wait_until("rig", "qualified");
        lab.json("submit game --ref main");
        Self { lab, rival }
    }

    fn intrude(&self, script: &str) -> Intruder {
        Intruder::shell_as(&self.lab.path(self.rival), script)
    }

    /// Lets the first launch end once the rival has been at work beside it.
    fn disturb(&self) -> Intruder {
        wait_for_launch(&self.lab, 1);
        let intruder = self.intrude(SPIN);
        intruder.work_for(0.05);
        fs::write(self.lab.path("go-1"), "").unwrap();
        intruder
    }
}

fn wait_for_launch(lab: &Lab, number: usize) {
    eventually("the launch", || (read(lab.path("launches")).lines().count() >= number).then_some(()));
}

fn wait_for_phase(lab: &Lab, words: &str) {
    eventually(words, || lab.api("jobs/1")["attempts"][0]["phase"].as_str()?.contains(words).then_some(()));
}

#[test]
fn a_spoiled_run_is_kept_and_tried_again_once_the_host_is_quiet() {
    let _turn = beside_others();
    let strict = StrictLab::start("rival-1", "", "", STUTTERING);
    let lab = &strict.lab;
    let intruder = strict.disturb();
    let pid = format!("(pid {}, ", intruder.0.id());
    wait_for_phase(lab, &pid);
    assert_eq!(read(lab.path("launches")).lines().count(), 1);
    fs::write(lab.path("go"), "").unwrap();
    drop(intruder);

    let job = lab.wait_for(&json!(1));
    assert_eq!(job["message"], "1 run within budget, after a spoiled or superseded run that was over budget");
    assert_eq!(
        (&job["runs"][0]["outcome"], job["attempts"].as_array().unwrap().len()),
        (&json!("spoiled"), 1)
    );
    assert_has(job["runs"][0]["headline"].as_str().unwrap(), &pid);
    assert_eq!(each(&lab.api("projects/game/trends")[0]["points"], "outcome"), json!(["pass"]));
    let files = lab.download(&job).join("runs/walk");
    assert!(
        files.join("quick-1/capture.jsonl").exists() && files.join("quick-1-retry1/capture.jsonl").exists()
    );
    assert_eq!(lab.api("runs/1")["record"]["timeline"]["clock"], "capture_approximately");
    assert_has(&lab.page("/runs/1"), "class=\"disturbed\"");
    assert_has(&lab.page("/hosts/rig"), "competitor");
}

#[test]
fn a_host_that_never_settles_burns_one_run_and_leaves_service() {
    let _turn = beside_others();
    let strict = StrictLab::start("rival-2", "settle_seconds = 2", "", SMOOTH);
    let lab = &strict.lab;
    let intruder = strict.disturb();
    wait_for_launch(lab, 2);
    intruder.work_for(0.05);
    fs::write(lab.path("go"), "").unwrap();

    let job = lab.wait_for(&json!(1));
    assert_eq!(
        (&job["outcome"], each(&job["runs"], "outcome")),
        (&json!("inconclusive"), json!(["spoiled", "spoiled"]))
    );
    let pid = format!("(pid {}, ", intruder.0.id());
    assert_has(job["message"].as_str().unwrap(), &pid);
    assert_has(lab.wait_until("rig", "unqualified")["failures"][0].as_str().unwrap(), &pid);
}

#[test]
fn a_crash_beside_an_intruder_is_not_tried_again() {
    let _turn = beside_others();
    let strict = StrictLab::start("rival-3", "", "", "exit 9");
    let lab = &strict.lab;
    let intruder = strict.disturb();
    let job = lab.wait_for(&json!(1));
    drop(intruder);
    assert_eq!(
        (&job["outcome"], each(&job["runs"], "outcome")),
        (&json!("inconclusive"), json!(["spoiled"]))
    );
    assert_has(&job["runs"][0]["failures"].to_string(), "the game exited with code 9");
}

#[test]
fn the_first_run_waits_for_what_the_build_left_behind() {
    let _turn = beside_others();
    let build = "[build]\nsteps = [['sh', '-c', 'until [ -e LAB/built ]; do sleep 0.2; done']]";
    let strict = StrictLab::start("rival-4", "", build, SMOOTH);
    let lab = &strict.lab;
    wait_for_phase(lab, "Building");
    assert_eq!(lab.json("host list")[0]["activity"], "building");
    // It ends by itself. A run that had not waited for that would be spoiled.
    let _intruder = strict.intrude(&format!("ulimit -t 3; {SPIN}"));
    ["go", "built"].iter().for_each(|file| fs::write(lab.path(file), "").unwrap());
    let job = lab.wait_for(&json!(1));
    assert_eq!(each(&job["runs"], "outcome"), json!(["pass"]));
    assert_has(&lab.cli("job log 1").stdout, "Waiting for the host to settle: a competing program ran");
}

#[test]
fn the_server_starts_no_git_during_a_run_on_its_machine() {
    let _turn = beside_others();
    let strict = StrictLab::start("rival-5", "", "", SMOOTH);
    let lab = &strict.lab;
    wait_for_launch(lab, 1);
    let calls = read(lab.path("git-calls"));
    assert_eq!(lab.send_webhook("during", &Lab::payload(Value::Null), WEBHOOK_SECRET), 202);
    let server = format!(" {} ", lab.daemon.as_ref().unwrap().0.id());
    let is_waiting = |lock: &str| lock.contains("->") && lock.contains(&server);
    eventually("the server to wait for the lock", || {
        read("/proc/locks").lines().any(is_waiting).then_some(())
    });
    assert_eq!(
        (read(lab.path("git-calls")), &lab.api("deliveries")[0]["state"]),
        (calls.clone(), &json!("pending"))
    );

    fs::write(lab.path("go"), "").unwrap();
    eventually("the delivery", || (lab.api("deliveries")[0]["state"] == "accepted").then_some(()));
    assert!(read(lab.path("git-calls")).len() > calls.len());
}
