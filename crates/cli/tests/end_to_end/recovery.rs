//! Crashes, restarts and outages lose nothing and leave nothing behind.

use std::fs;
use std::os::unix::process::CommandExt;

use insta::assert_snapshot;
use pacegate_store::postgres::cluster::PrivateCluster;
use rustix::process::Signal;
use serde_json::{Value, json};

use pacegate_testkit::*;

/// Submits two jobs of two runs. The second launch starts a detached child and hangs; the others play
/// `first` and then smoothly. Returns the pids of the game's supervisor, the game and that child.
fn hang_in_second_run(lab: &Lab, first: &str) -> Vec<String> {
    let (launches, pids) = (lab.path("launches"), lab.path("pids"));
    let script = format!(
        "echo >> {0}
         case $(wc -l < {0}) in
           1) {first} ;;
           2) echo halfway; (setsid sleep 999 & echo $$ $! > {1}); trap '' TERM; exec sleep 999 ;;
           *) {SMOOTH} ;;
         esac",
        launches.display(),
        pids.display()
    );
    lab.repo()
        .write("pacegate.toml", &CONFIG.replace("repeats = 1", "repeats = 2"))
        .game(&script)
        .commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");
    let line = eventually("the second run", || read(&pids).strip_suffix('\n').map(String::from));
    lab.dispatch("queued-behind", &Lab::payload(Value::Null));
    let job: Vec<String> = line.split(' ').map(|pid| lab.host_pid(pid)).collect();
    [vec![supervisor_of(&job[0])], job].concat()
}

#[test]
fn after_kill_9_no_game_is_left_no_job_is_lost_and_the_attempt_is_on_record() {
    let mut lab = Lab::start("");
    let pids = hang_in_second_run(&lab, SMOOTH);
    assert!(pids.iter().all(|pid| is_alive(pid)));

    lab.daemon = None;
    // The results on disk must get through under a new token too.
    fs::remove_file(lab.path("data/agent.token")).unwrap();
    eventually("the game's end", || (!pids.iter().any(|pid| is_alive(pid))).then_some(()));
    lab.up("");

    let job = lab.wait_for(&json!(1));
    assert_eq!(job["outcome"], "pass", "{job}");
    assert_eq!(each(&job["attempts"], "ending"), json!(["interrupted", "completed"]));
    assert_eq!(each(&job["runs"], "outcome"), json!(["pass", "spoiled", "pass"]));
    assert_eq!(read(lab.download(&job).join("attempt-1/runs/walk/quick-2/game.log")), "halfway\n");
    assert_eq!(lab.wait_for(&json!(2))["outcome"], "pass");
}

#[test]
fn a_game_that_outlived_its_supervisor_is_ended_and_a_failed_run_still_counts() {
    let mut lab = Lab::start("");
    let pids = hang_in_second_run(&lab, STUTTERING);

    // Frozen first, so that it gets no chance to clean up, as when every pacegate process is killed at once.
    kill(&pids[0], Signal::STOP);
    lab.daemon = None;
    let folder_lock = fs::File::open(lab.path("data/agent/agent.lock")).unwrap();
    folder_lock.lock().unwrap();
    drop(folder_lock);
    kill(&pids[0], Signal::KILL);
    assert!(is_alive(&pids[1]) && is_alive(&pids[2]));
    lab.up("");

    let job = lab.wait_for(&json!(1));
    assert!(!is_alive(&pids[1]) && !is_alive(&pids[2]));
    assert_eq!(
        (&job["outcome"], each(&job["runs"], "outcome")),
        (&json!("fail"), json!(["fail", "spoiled", "pass"]))
    );
}

#[test]
fn a_run_that_ends_while_the_server_is_down_is_sent_afterwards() {
    let mut lab = Lab::stopped();
    let postgres = PrivateCluster::start(&lab.path("data/postgres")).unwrap();
    let start_server = |lab: &mut Lab| {
        let mut server = lab.command("server");
        server.env("DATABASE_URL", postgres.url());
        lab.launch(server);
    };
    start_server(&mut lab);
    let _agent = lab.start_agent("far", "");
    let (started, go) = (lab.path("started"), lab.path("go"));
    let script =
        format!("touch {}; until [ -e {} ]; do sleep 0.1; done; {SMOOTH}", started.display(), go.display());
    lab.repo().game(&script).commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");
    eventually("the game", || started.exists().then_some(()));

    lab.daemon = None;
    fs::write(go, "").unwrap();
    eventually("the spooled result", || lab.path("far/spool/1/finish.json").exists().then_some(()));
    fs::remove_dir_all(lab.path("data/mirrors")).unwrap();
    start_server(&mut lab);

    let job = lab.wait_for(&json!(1));
    assert_eq!(
        (each(&job["attempts"], "ending"), each(&job["runs"], "outcome")),
        (json!(["completed"]), json!(["pass"]))
    );
    assert_eq!(lab.measure("--ref main").0, 0);
}

#[test]
fn the_private_cluster_works_for_an_ordinary_user_and_survives_a_restart() {
    const NOBODY: u32 = 65534;
    let mut lab = Lab::stopped();
    let copy = lab.path("pacegate");
    // The build folder may be closed to other users. A child copies, so that we hold no writable handle.
    assert_eq!(Ran::of(std::process::Command::new("cp").arg(binary()).arg(&copy)).code, 0);
    let is_root = is_root();
    if is_root {
        std::os::unix::fs::chown(lab.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let up = |lab: &mut Lab| {
        let mut command = pacegate(&copy, &lab.path(""));
        command.args(["up", "--profile", "software"]).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        lab.launch(command);
    };
    up(&mut lab);
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    if is_root {
        assert_eq!(
            Ran::of(std::process::Command::new("chown").args(["-R", "65534"]).arg(&repo.path)).code,
            0
        );
    }
    lab.add_project();
    let (token, (code, job)) = (lab.token(), lab.measure("--ref main"));
    assert_eq!(code, 0, "{job}");
    assert_snapshot!(lab.cli("up --data data --listen 127.0.0.1:0").refusal(), @"error: another pacegate is using [folder]/data");

    assert!(lab.stop());
    assert!(!lab.path("data/postgres/data/postmaster.pid").exists());
    up(&mut lab);
    assert_eq!((lab.token(), lab.json("job show 1")), (token, job));
}

#[test]
fn a_killed_supervisor_spoils_its_run_and_the_job_goes_on() {
    let lab = Lab::in_process();
    let pids = hang_in_second_run(&lab, SMOOTH);
    kill(&pids[0], Signal::KILL);
    assert_eq!(each(&lab.wait_for(&json!(1))["runs"], "outcome"), json!(["pass", "spoiled", "pass"]));
    assert!(!pids.iter().any(|pid| is_alive(pid)));
}

#[test]
fn a_display_that_dies_is_not_blamed_on_the_game() {
    let lab = Lab::in_process();
    let pids = hang_in_second_run(&lab, SMOOTH);
    let environment = read(format!("/proc/{}/environ", pids[1]));
    let display = environment.split('\0').find_map(|variable| variable.strip_prefix("DISPLAY=:")).unwrap();
    let socket = std::os::unix::net::UnixStream::connect(format!("/tmp/.X11-unix/X{display}")).unwrap();
    let xvfb = rustix::net::sockopt::socket_peercred(&socket).unwrap().pid.to_string();
    // Stopped rather than killed, so that no other test's display can take its number.
    kill(&xvfb, Signal::STOP);
    kill(&pids[1], Signal::KILL);

    let spoiled = eventually("the second verdict", || lab.api("jobs/1")["runs"].get(1).cloned());
    kill(&xvfb, Signal::KILL);
    assert_eq!(spoiled["headline"], "the game lost its display, which no longer answers");
    assert_eq!(lab.wait_for(&json!(1))["outcome"], "pass");
}
