//! Whatever becomes of an agent or the server, a job ends exactly once.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::{Value, json};

use pacegate_testkit::*;

#[track_caller]
fn ended_once(lab: &Lab) -> Value {
    let job = lab.wait_for(&json!(1));
    assert_eq!(lab.api("jobs/1/log")["events"].to_string().matches("Ended as").count(), 1);
    job
}

/// Job 1 is held on host `far`, another machine as far as locks go, until the file `go` exists. It then
/// stutters there, and is smooth anywhere else.
fn hold_job_on_far_host() -> (Lab, Process) {
    let lab = Lab::start("--host-timeout 10s");
    let mut command = lab.agent_command("far", "");
    command.env("PACEGATE_LOCK", lab.path("far.lock"));
    let far = lab.spawn(command);
    lab.wait_until("rig", "qualified");
    lab.json("host drain rig");
    let (started, go, done) = (lab.path("started"), lab.path("go"), lab.path("done"));
    let [at, go, done] = [&started, &go, &done].map(|path| path.display());
    let held = format!("until [ -e {go} ]; do sleep 0.1; done; {STUTTERING}; touch {done}");
    lab.repo().game(&format!("if mkdir {at}; then {held}; else {SMOOTH}; fi")).commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");
    eventually("the game", || started.exists().then_some(()));
    lab.json("host resume rig");
    (lab, far)
}

#[test]
fn a_killed_agents_job_goes_to_another_host() {
    let (lab, far) = hold_job_on_far_host();
    drop(far);
    assert_eq!(lab.measure("--ref main").0, 0, "a dead host stalls no other");
    let job = ended_once(&lab);
    assert_eq!(job["outcome"], "pass");
    assert_eq!(
        (each(&job["attempts"], "host"), each(&job["attempts"], "ending")),
        (json!(["far", "rig"]), json!(["lost", "completed"]))
    );
    lab.wait_until("far", "offline");
    assert_has(&lab.page("/hosts"), "Its agent has stopped answering");
    lab.json("host drain far");
    assert_snapshot!(lab.cli("host qualify far --wait").refusal(), @"error: far is offline");
}

#[test]
fn an_agent_that_wakes_after_its_lease_is_gone_changes_nothing() {
    let (lab, far) = hold_job_on_far_host();
    kill(&far.0.id().to_string(), Signal::STOP);
    fs::write(lab.path("go"), "").unwrap();
    let before = ended_once(&lab);
    eventually("the frozen host's game", || lab.path("done").exists().then_some(()));

    kill(&far.0.id().to_string(), Signal::CONT);
    eventually("the late result", || (!lab.path("far/spool/1").exists()).then_some(()));
    let after = ended_once(&lab);
    for field in ["outcome", "message", "finished_at", "attempts"] {
        assert_eq!(before[field], after[field]);
    }
    assert_eq!(
        (each(&after["runs"], "outcome"), each(&after["runs"], "superseded")),
        (json!(["fail", "pass"]), json!([true, false]))
    );
    assert_eq!(each(&lab.api("projects/game/trends"), "host"), json!(["rig"]));
    lab.wait_until("far", "qualified");
}

#[test]
fn a_measurement_that_froze_on_the_servers_machine_holds_nothing_back() {
    let lab = Lab::in_process();
    lab.repo().game(SMOOTH).commit("Walk");
    let turnstile = fs::File::create(lab.path("machine.lock.turnstile")).unwrap();
    turnstile.lock().unwrap();
    turnstile.set_modified(SystemTime::now() - Duration::from_secs(50)).unwrap();
    let mut adding = lab.spawn(lab.command("project add game --repo game"));
    assert!(eventually("the server's git", || adding.0.try_wait().unwrap()).success());
    assert_eq!(lab.measure("--ref main").0, 0);
}

/// Passes everything on to `server`, except that the first connection to have sent `bytes` stalls there.
/// Returns its address, and a receiver that hears of the stall.
fn stalling_proxy(server: String, bytes: usize) -> (String, mpsc::Receiver<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (stalled, hears) = mpsc::channel();
    let stalled = Arc::new(Mutex::new(Some(stalled)));
    let relay = move |mut client: TcpStream| {
        let mut upstream = TcpStream::connect(&server).ok()?;
        let (mut from, mut to, stalled) =
            (client.try_clone().ok()?, upstream.try_clone().ok()?, stalled.clone());
        thread::spawn(move || {
            let passed = std::io::copy(&mut (&mut from).take(bytes as u64), &mut to).unwrap_or(0);
            let stall = stalled.lock().unwrap().take_if(|_| passed == bytes as u64);
            match stall {
                Some(stalled) => stalled.send(()).unwrap(),
                None => drop(std::io::copy(&mut from, &mut to).and_then(|_| to.flush())),
            }
        });
        Some(thread::spawn(move || {
            (std::io::copy(&mut upstream, &mut client).ok(), client.shutdown(Shutdown::Both).ok())
        }))
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(relay(client))));
    (address, hears)
}

#[test]
fn an_upload_that_a_restart_of_the_server_cuts_is_sent_again() {
    let mut lab = Lab::start("");
    let (proxy, stalled) = stalling_proxy(lab.url.replace("http://", ""), 2_500_000);
    let _far = lab.start_agent("far", &format!("--label far --url {proxy}"));
    lab.wait_until("far", "qualified");
    let config = format!("{CONFIG}artifacts = ['dump']\n[target.far]\nlabels = ['far']");
    lab.repo()
        .write("pacegate.toml", &config)
        .game(&format!("head -c 4000000 /dev/urandom > dump; {SMOOTH}"))
        .commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");

    eventually("the upload", || stalled.try_recv().ok());
    lab.daemon = None;
    lab.up("");
    let job = ended_once(&lab);
    assert_eq!(
        (each(&job["attempts"], "ending"), each(&job["runs"], "outcome")),
        (json!(["completed"]), json!(["pass"]))
    );
    let sent = fs::read(lab.download(&job).join("runs/walk/quick-1/files/dump")).unwrap();
    assert!(sent == fs::read(lab.path("far/work/game/tree/dump")).unwrap());
}

/// Host `far`, the only one in service, has a job whose runs the server fails on whenever they are sent.
fn send_a_run_that_cannot_be_stored(lab: &Lab, failure: &str) -> Process {
    lab.sql(&format!(
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {failure}; RETURN NEW; END $$;
         CREATE TRIGGER fail BEFORE INSERT ON runs FOR EACH ROW WHEN (NEW.job_id = 1) EXECUTE FUNCTION fail()"
    ));
    let far = lab.start_agent("far", "");
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");
    far
}

fn wait_for_event(lab: &Lab, part: &str) {
    eventually(part, || lab.api("jobs/1/log")["events"].to_string().contains(part).then_some(()));
}

#[test]
fn results_that_the_server_keeps_failing_on_are_set_aside_and_go_only_once_their_job_knows() {
    let lab = Lab::without_hosts();
    let far = send_a_run_that_cannot_be_stored(&lab, "RAISE 'broken'");
    assert_snapshot!(scrubbed(ended_once(&lab)["message"].as_str().unwrap()), @"the evidence could not be sent, and is set aside on the host: 5 tries failed, the last because internal error; the server's log has the details");
    assert_eq!(lab.measure("--ref main").0, 0);
    wait_for_event(&lab, "Results of attempt 1 were set aside on its host");
    drop(far);

    let count = || fs::read_dir(lab.path("far/set-aside")).unwrap().count();
    lab.sql("CREATE TRIGGER fail BEFORE INSERT ON events FOR EACH ROW WHEN (NEW.job_id = 1) EXECUTE FUNCTION fail()");
    let _far = lab.start_agent("far", "--max-cache 0");
    eventually("a try", || read(lab.path("daemon.log")).contains("it is not removed yet").then_some(()));
    assert_eq!(count(), 1);
    lab.sql("DROP TRIGGER fail ON events");
    lab.measure("--ref main");
    eventually("the eviction", || (count() == 0).then_some(()));
    wait_for_event(
        &lab,
        "The set-aside results of attempt 1 were deleted, to keep the host's caches under 0 B",
    );
}

#[test]
fn results_that_bring_the_server_down_are_not_sent_for_ever() {
    let mut lab = Lab::start("");
    lab.wait_until("rig", "qualified");
    lab.json("host drain rig");
    let _far = send_a_run_that_cannot_be_stored(&lab, "PERFORM pg_sleep(600)");
    let is_storing = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    // It dies of each, as it would of a capture that took all its memory.
    let mut crashes = 0;
    while eventually("a try", || {
        let is_over = lab.path("far/set-aside").exists();
        (is_over || !lab.sql(is_storing).is_empty()).then_some(!is_over)
    }) {
        lab.daemon = None;
        lab.sql(&format!("SELECT pg_terminate_backend(pid, 60000) FROM ({is_storing}) storing"));
        lab.up("");
        crashes += 1;
        assert!(crashes <= 6);
    }
    assert_has(ended_once(&lab)["message"].as_str().unwrap(), "is set aside on the host");
}
