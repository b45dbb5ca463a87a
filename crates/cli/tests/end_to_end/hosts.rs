//! A host is measured on only while it is what it says it is.

use std::fs;
use std::process::Command;

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

fn health_history(lab: &Lab, host: &str) -> Vec<Value> {
    let mut history =
        each(&lab.json(&format!("host show {host}"))["events"], "health").as_array().unwrap().clone();
    history.reverse();
    history.dedup();
    history
}

fn trend_points(lab: &Lab) -> Value {
    lab.api("projects/game/trends")[0]["points"].clone()
}

#[test]
fn a_new_driver_opens_an_epoch_and_a_wobbling_clock_does_not() {
    let mut lab = Lab::stopped();
    let driver = lab.path("driver");
    fs::write(&driver, "24.1.2").unwrap();
    let version = format!("4.6 (Compatibility Profile) Mesa $(cat {})", driver.display());
    lab.tool(
        "glxinfo",
        &format!("echo OpenGL renderer string: Big GPU; echo \"OpenGL version string: {version}\""),
    );
    lab.tool(
        "nvidia-smi",
        "echo 'power.limit [W], clocks.current.graphics [MHz]'; echo \"320.00 W, $$ MHz\"",
    );
    lab.up("");
    let repo = lab.repo();
    repo.game(SMOOTH).commit("One");
    lab.add_project();
    lab.measure("--ref main");
    repo.commit("Two");
    lab.measure("--ref main");
    let host = lab.json("host show rig");
    assert_eq!((&host["epoch"]["number"], host["calibrations"].as_array().unwrap().len()), (&json!(1), 1));
    assert_eq!(host["fingerprint"]["gpu_power_limit_w"]["value"], "320");

    fs::write(&driver, "24.2.0").unwrap();
    repo.commit("Three");
    let (code, job) = lab.measure("--ref main");
    assert_eq!((code, each(&job["attempts"], "ending")), (0, json!(["declined", "completed"])));
    let host = lab.json("host show rig");
    assert_eq!(host["epoch"]["changes"], json!(["driver: Mesa 24.1.2 → 24.2.0"]));
    assert_eq!(each(&host["calibrations"], "epoch"), json!([2, 1]));
    assert_eq!(health_history(&lab, "rig"), ["unknown", "qualified", "unknown", "qualified"]);
    let bridge = lab.wait_for(&json!(4));
    assert_eq!(json!([bridge["purpose"], bridge["subject"]]), json!(["bridge", "Two"]));
    assert_has(&lab.page("/projects/game"), "Measured again, the same commit went from 16 ms to 16 ms");
    let points = trend_points(&lab);
    assert_eq!(each(&points, "epoch"), json!([1, 1, 2, 2]));
    assert!(
        points[0]["series_id"] == points[1]["series_id"] && points[1]["series_id"] != points[2]["series_id"]
    );
    for page in ["/", "/projects/game", "/projects/game?metric=interval_max_ms", "/hosts/rig"] {
        assert_has(&lab.page(page), "driver: Mesa 24.1.2 → 24.2.0");
    }
    assert_eq!(lab.api("runs/1")["fingerprint"]["driver"]["value"], "Mesa 24.1.2");

    // An update in the middle of a run must not leave that run in the old series.
    repo.game(&format!("echo 24.3.0 > {}; {SMOOTH}", driver.display())).commit("Four");
    let (_, job) = lab.measure("--ref main");
    assert_eq!(each(&job["runs"], "outcome"), json!(["spoiled", "pass"]));
    assert_has(
        job["runs"][0]["headline"].as_str().unwrap(),
        "the host changed (driver: Mesa 24.2.0 → 24.3.0)",
    );
    lab.wait_for(&json!(6));
    assert_eq!(each(&trend_points(&lab), "epoch"), json!([1, 1, 2, 2, 3, 3]));
}

#[test]
fn a_slower_driver_is_shown_as_the_hosts_doing_and_blamed_on_no_commit() {
    let lab = Lab::without_hosts();
    let driver = lab.path("driver").display().to_string();
    fs::write(&driver, "16").unwrap();
    lab.add_scripted_host("rig");
    let repo = lab.repo();
    repo.write("pacegate.toml", &CONFIG.replace("repeats = 1", "repeats = 2"))
        .game(&format!("stall $(cat {driver})"));
    let commits = |count| (0..count).for_each(|_| drop(repo.commit("Walk")));
    commits(4);
    lab.add_project();
    lab.cli("backfill game main --wait");
    fs::write(&driver, "70").unwrap();
    commits(3);
    lab.cli("backfill game main --last 3 --wait");
    lab.wait_for(&json!(8));
    assert_has(
        &lab.page("/projects/game?metric=interval_max_ms"),
        "the same commit rose from 16 ms to 70 ms (the host",
    );
    eventually("the search", || (lab.sql("SELECT count(*) FROM stale_series") == "0").then_some(()));
    assert_eq!(lab.json("regression list"), json!([]));
    assert_snapshot!(scrubbed(&lab.cli("diff --project game main~4 main").stdout), @r"
    == walk / quick on rig
    NOT COMPARABLE: No numbers are compared: the runs are from epoch 1 of rig and epoch 2 of rig, and the difference could be the host's.
    ");
}

#[test]
fn a_run_after_which_the_host_no_longer_qualifies_is_not_blamed_on_the_code() {
    let mut lab = Lab::stopped();
    let unplugged = lab.path("unplugged").display().to_string();
    lab.tool("xrandr", &format!("[ ! -e {unplugged} ] && printf 'A connected\\n 800x600 60.00*'"));
    fs::write(lab.path("tv.toml"), "base = 'software'\nrefresh_hz = 60").unwrap();
    lab.prepare_first_start();
    lab.launch(lab.command("up --name rig --profile tv.toml"));
    lab.repo().game(&format!("touch {unplugged}; {STUTTERING}")).commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");
    assert_snapshot!(scrubbed(lab.wait_until("rig", "unqualified")["failures"][0].as_str().unwrap()), @"this host has an unknown refresh rate, because `xrandr` failed: exit status: 1; give it a 60 Hz display as its primary one");
    assert_eq!(each(&lab.json("job show 1")["runs"], "outcome"), json!(["spoiled"]));
}

#[test]
fn a_job_waits_for_its_compiler_and_a_new_one_forces_a_clean_build() {
    let lab = Lab::start("--unknown-label-wait 10m --host-timeout 9s");
    let repo = lab.repo();
    let build = "[build]\nsteps = [['sh', '-c', 'mkdir -p out; echo x >> out/objects; cp out/objects .']]\nkeep = ['out']\nartifacts = ['objects']\n[target.pc]\ntools = ['tinycc']";
    repo.write("pacegate.toml", &format!("{CONFIG}{build}")).game(SMOOTH).commit("One");
    lab.add_project();
    let id = lab.json("submit game --ref main")[0]["id"].clone();
    eventually("the reason", || {
        lab.api("jobs/1")["outlook"]["blocked"]
            .as_str()?
            .contains("rig lacks `tinycc`; install")
            .then_some(())
    });
    lab.tool("tinycc", "echo tinycc 1.0");
    assert_eq!(lab.wait_for(&id)["outcome"], "pass");

    let builds_in_tree = |subject| {
        repo.commit(subject);
        read(lab.download(&lab.measure("--ref main").1).join("build/objects")).lines().count()
    };
    assert_eq!(builds_in_tree("Two"), 2);
    lab.tool("tinycc", "echo tinycc 1.1");
    assert_eq!([builds_in_tree("Three"), builds_in_tree("Four")], [1, 2]);
    assert_eq!(lab.page("/projects/game").matches("tinycc: tinycc 1.0 → 1.1").count(), 1);
    assert_eq!(each(&trend_points(&lab), "epoch"), json!([1, 1, 1, 1]));
}

#[test]
fn a_job_that_no_display_suits_says_so_and_times_out() {
    let lab = Lab::start("--unknown-label-wait 1s");
    lab.repo()
        .write("pacegate.toml", &format!("{CONFIG}[target.tv]\nresolution = '3840x2160'"))
        .game(SMOOTH)
        .commit("Walk");
    lab.add_project();
    let (code, job) = lab.measure("--ref main");
    assert_eq!(code, 2);
    assert_snapshot!(scrubbed(job["message"].as_str().unwrap()), @"gave up after 1 s: no host is ready: rig has a display of 1280x720, not 3840x2160; change its mode");
    assert_snapshot!(lab.cli("submit game --priority 101").refusal(), @"error: a priority goes from -100 to 100");
}

#[test]
fn one_command_enrols_a_host_which_ops_then_drain_and_resume() {
    let lab = Lab::in_process();
    let enrolment = lab.json("host enrol deck");
    let line = enrolment["command"]
        .as_str()
        .unwrap()
        .replace("pacegate agent", "agent --profile software --label deck");
    let enrol = |folder: &str| {
        let mut agent = lab.command(&line.replace("~/pacegate-agent", folder));
        agent.env_remove("PACEGATE_TOKEN").env_remove("PACEGATE_URL");
        agent
    };
    let agent = lab.spawn(enrol("deck"));
    lab.wait_until("deck", "qualified");
    assert_snapshot!(Ran::of(&mut enrol("thief")).refusal(), @"error: the enrolment token is unknown, used or expired; `pacegate host enrol NAME` makes another");
    drop(agent);
    let _agent = lab.spawn(lab.command("agent --data deck"));

    lab.repo()
        .write("pacegate.toml", &format!("{CONFIG}[target.deck]\nlabels = ['deck']"))
        .game(SMOOTH)
        .commit("Walk");
    lab.add_project();
    assert_eq!(lab.json("host drain deck --reason <b>fan --wait")["health"], "maintenance");
    let job = &lab.json("submit game --ref main")[0];
    assert_snapshot!(scrubbed(job["outlook"]["blocked"].as_str().unwrap()), @"no host is ready: deck is in maintenance (drained by admin (<b>fan); `pacegate host resume deck` brings it back)");
    assert_eq!(lab.json("submit game --ref main --priority 5")[0]["id"], job["id"]);
    assert_has(&lab.page("/hosts"), "Drained by admin (&#60;b&#62;fan)");
    assert_eq!(lab.json("host show deck")["queue"], json!([1]));

    assert_eq!(lab.cli("host qualify deck --wait").code, 0);
    assert_eq!(lab.json("job show 1")["state"], "queued");
    lab.json("host resume deck");
    assert_eq!(lab.wait_for(&job["id"])["outcome"], "pass");
    assert_eq!(health_history(&lab, "deck"), ["unknown", "qualified", "maintenance", "unknown", "qualified"]);
    assert_has(&lab.cli("host show deck").stdout, "0 of 1 run");
    assert_snapshot!(lab.cli("host drain nobody").refusal(), @"error: there is no host `nobody`");
}

#[test]
fn a_calibration_that_fails_an_operators_profile_bars_the_host() {
    let mut lab = Lab::stopped();
    let lenient = "base = 'software'\nenforce = true\nmax_foreign_cores = 1e6\nmax_steal_cores = 1e6\n";
    fs::write(lab.path("exacting.toml"), format!("{lenient}max_wake_lateness_ms = 0")).unwrap();
    lab.prepare_first_start();
    lab.launch(lab.command("up --name rig --profile exacting.toml"));
    let host = lab.wait_until("rig", "unqualified");
    assert_has(host["failures"].to_string().as_str(), "calibration: threads wake late by");
    assert_eq!((&host["rules"]["name"], &host["profile"]), (&json!("exacting"), &json!("software")));
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    assert_has(
        lab.json("submit game")[0]["outlook"]["blocked"].as_str().unwrap(),
        "rig is unqualified (calibration: ",
    );
    assert_snapshot!(lab.cli("up --profile absent.toml").refusal(), @"error: profile `absent.toml` is not `reference`, `software` or a readable file: No such file or directory (os error 2)");
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_takes_the_host_out_of_service_and_loses_no_result() {
    let lab = Lab::start("--host-timeout 9s");
    fs::create_dir(lab.path("small")).unwrap();
    let token = lab.json("host enrol small")["token"].clone();
    let script = format!(
        "mount -t tmpfs -o size=48m none small && \
         exec $0 agent --data small/data --enrol {token} --profile software --label small"
    );
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", &script, binary()]);
    command
        .env_clear()
        .envs(lab.command("").get_envs().map(|(name, value)| (name, value.unwrap())))
        .current_dir(lab.path(""));
    let agent = lab.spawn(command);
    lab.wait_until("small", "qualified");

    let (launches, filler) = (lab.path("launches"), lab.path("small/filler"));
    let script = format!(
        "echo >> {0}\ncase $(wc -l < {0}) in\n 1) {STUTTERING} ;;\n 2) cat /dev/zero > {1}; {SMOOTH} ;;\n *) {SMOOTH} ;;\nesac",
        launches.display(),
        filler.display()
    );
    let config =
        format!("{}[target.small]\nlabels = ['small']", CONFIG.replace("repeats = 1", "repeats = 2"));
    lab.repo().write("pacegate.toml", &config).game(&script).commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");
    assert_has(lab.wait_until("small", "unqualified")["failures"][0].as_str().unwrap(), "the disk is full");
    let job = lab.json("job show 1");
    assert_eq!(
        (&job["state"], each(&job["runs"], "outcome")),
        (&json!("queued"), json!(["fail", "spoiled"]))
    );
    assert_eq!(job["runs"][1]["headline"], "the game ran on a host whose disk was full");

    fs::remove_file(format!("/proc/{}/root{}", agent.0.id(), filler.display())).unwrap();
    assert_eq!(each(&lab.wait_for(&json!(1))["runs"], "outcome"), json!(["fail", "spoiled", "pass"]));
}
