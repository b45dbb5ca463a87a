//! Remotes that accept a connection and never answer, and the server's mirrors of the others.

use std::fs::{self, File};
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

/// More than the server has workers for deliveries.
const HUNG_PROJECTS: usize = 5;
const SILENT: &str = "it was silent for 30 s";

/// Returns its address, and each connection that it accepts.
fn silent_remote() -> (String, Receiver<TcpStream>) {
    let (listener, (accepted, connections)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().try_for_each(|stream| accepted.send(stream.unwrap())));
    (address, connections)
}

#[test]
fn silent_remotes_hold_up_no_other_project_and_are_given_up() {
    let lab = Lab::scripted();
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    let (address, connections) = silent_remote();
    for number in 0..HUNG_PROJECTS {
        lab.json(&format!("project add hung-{number} --repo game --github studio/hung-{number}"));
    }
    // They were sound when they were added.
    lab.sql(&format!(
        "UPDATE projects SET repo = (ARRAY['http', 'git'])[id % 2 + 1] || '://{address}/game.git' WHERE name <> 'game'"
    ));
    for number in 0..HUNG_PROJECTS {
        let mut payload = Lab::payload(json!({}));
        payload["repository"]["full_name"] = format!("studio/hung-{number}").into();
        assert_eq!(lab.send_webhook(&format!("hung-{number}"), &payload, WEBHOOK_SECRET), 202);
    }
    let mut held = Vec::from_iter(connections.iter().take(HUNG_PROJECTS));

    std::thread::scope(|scope| {
        let adding = scope.spawn(|| lab.cli(&format!("project add new --repo http://{address}/new.git")));
        held.push(connections.recv().unwrap());
        let submitting = [(); 2].map(|()| scope.spawn(|| lab.cli("submit hung-0 --ref main")));

        // What a measurement does: it closes the turnstile, and waits for the room to empty.
        let locks = ["turnstile", "chores"]
            .map(|name| File::open(lab.path(&format!("machine.lock.{name}"))).unwrap());
        locks[0].set_modified(std::time::SystemTime::now()).unwrap();
        locks.iter().for_each(|lock| lock.lock().unwrap());
        let open = "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction'";
        eventually("no transaction to be open", || (lab.sql(open) == "0").then_some(()));
        drop(locks);

        let delivery = lab.dispatch("healthy", &Lab::payload(json!({})));
        assert_eq!(
            each(&lab.api("deliveries?state=pending"), "message"),
            json!(vec![Value::Null; HUNG_PROJECTS])
        );
        assert_eq!(lab.wait_for(&delivery["job_ids"][0])["outcome"], "pass");

        assert_snapshot!(adding.join().unwrap().refusal(), @"error: cannot read the repository http://[address]/new.git: it was silent for 30 s");
        submitting
            .into_iter()
            .for_each(|submission| assert_has(&submission.join().unwrap().refusal(), SILENT));
    });
    for mut connection in held {
        // It ends only once git and its helpers are gone.
        connection.read_to_end(&mut Vec::new()).unwrap();
    }
    eventually("each delivery to wait for another try", || {
        let waiting = each(&lab.api("deliveries?state=pending"), "message").to_string();
        (waiting.matches(&format!("{SILENT}; trying again")).count() == HUNG_PROJECTS).then_some(())
    });
}

#[test]
fn a_silent_submodule_ends_its_job_and_frees_the_host() {
    let (lab, (address, _connections)) = (Lab::in_process(), silent_remote());
    let repo = lab.repo();
    let sha = repo.game(SMOOTH).commit("Walk");
    repo.write(".gitmodules", &format!("[submodule \"art\"]\npath = art\nurl = git://{address}/art.git\n"));
    repo.git("add .gitmodules");
    repo.git(&format!("update-index --add --cacheinfo 160000,{sha},art"));
    repo.git("commit --message Art");
    lab.add_project();
    assert_eq!(
        lab.measure("--ref main").1["message"],
        "the checkout failed: `git submodule` timed out after 30 s"
    );
    assert_eq!(lab.measure("--ref main~1").0, 0);
}

#[test]
fn a_mirror_stays_with_its_project_whatever_that_is_called() {
    let mut lab = Lab::scripted();
    let first = lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.json("submit game --ref main");

    // As an earlier release left it.
    assert!(lab.stop());
    fs::rename(lab.path("data/mirrors/1"), lab.path("data/mirrors/game.git")).unwrap();
    lab.serve();
    eventually("the mirror to move", || lab.path("data/mirrors/1/HEAD").exists().then_some(()));

    lab.json("project rename game old --yes");
    Repo::create(&lab.path("other")).game(STUTTERING).commit("Run");
    lab.json("project add game --repo other");
    assert_snapshot!(lab.cli(&format!("submit game --ref {first}")).refusal(), @"error: unknown ref `[commit]`: the repository has no such branch, tag or commit");
    assert_eq!(lab.json(&format!("submit old --ref {first}"))[0]["sha"], first);
}

#[test]
fn a_job_runs_where_gits_default_hash_is_sha256() {
    let mut lab = Lab::stopped();
    lab.prepare_first_start();
    let mut up = lab.command("up --profile software --name rig");
    up.env("GIT_DEFAULT_HASH", "sha256");
    lab.launch(up);
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    assert_eq!(lab.measure("--ref main").0, 0);
}
