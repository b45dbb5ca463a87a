//! Builds that are made elsewhere.

use std::fs;
use std::process::Command;

use insta::assert_snapshot;
use pacegate_lock::MeasurementLock;
use serde_json::{Value, json};

use pacegate_testkit::*;

/// For a game that the lab cannot build.
const UNBUILDABLE: &str = "[build]\nsteps = [['false']]\ntools = ['no-such-compiler']\n";

/// Makes a folder in the lab's with a stand-in game, and returns the flag that supplies it.
pub(crate) fn build(lab: &Lab, name: &str, script: &str) -> String {
    fs::create_dir_all(lab.path(name)).unwrap();
    Repo { path: lab.path(name) }.game(script);
    format!("--build {name}")
}

#[test]
fn an_archive_is_measured_as_its_commits_build_and_a_useless_one_makes_no_job() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    let config = CONFIG.replace(r#""sh", "game.sh""#, r#""bin/start""#);
    let sha = repo.write("pacegate.toml", &format!("{UNBUILDABLE}{config}")).commit("Walk");
    lab.add_project();
    build(&lab, "game-1.2", SMOOTH);
    let pack = r#"cd game-1.2 && mkdir bin && printf '#!/bin/sh\ntest -L bin/start && exec sh game.sh "$@"' > bin/real
        ln -s real bin/start && tar -czf ../no-modes . && chmod 755 bin/real && tar -czf ../build.zip -C .. game-1.2
        tar -cf ../no-game game.sh && tar -cPf ../escapes ../game-1.2/game.sh"#;
    Ran::succeeded(Command::new("sh").args(["-ec", pack]).current_dir(lab.path("")));

    let refusals = [
        "--ref main --build no-modes",
        "--ref main --build no-game",
        "--ref main --build escapes",
        "--ref main --build game/pacegate.toml",
        "--ref main --build nowhere",
        "--ref mian --build build.zip",
        "--ref main --build build.zip --scenario run",
    ];
    let refusals = refusals.map(|flags| lab.cli(&format!("submit game {flags}")));
    assert!(refusals.iter().all(|ran| ran.code == 2 && !ran.stderr.contains("Sent")));
    assert_snapshot!(lines(refusals.map(|ran| ran.stderr.lines().last().unwrap().to_owned())), @r#"
    error: cannot measure no-modes: scenario `walk` needs `bin/start`, which is not an executable file; a tar archive keeps modes where a zip or a CI's artifact may lose them
    error: cannot measure no-game: scenario `walk` needs `bin/start`, which is not in the build; at its top it has `game.sh`
    error: cannot unpack escapes: entry "../game-1.2/game.sh": its name has a `..`, which could lead out of the folder
    error: cannot unpack game/pacegate.toml: it is neither a zip nor a tar archive, plain or compressed with gzip or zstd
    error: cannot read nowhere: No such file or directory (os error 2)
    error: unknown ref `mian`: the repository has no such branch, tag or commit
    error: unknown scenario `run`; the project offers `walk`
    "#);
    assert_has(&lab.cli("submit game --build build.zip").stderr, "--ref <REF>");
    let range = lab.request("POST", "/api/v1/projects/game/build-checks").bearer_auth(lab.token());
    let range = range.json(&json!({ "ref": "main", "range": {} })).send().unwrap();
    assert_has(&range.text().unwrap(), "a build is of one commit");
    assert_eq!(lab.json("job list"), json!([]));

    fs::write(lab.path("token"), lab.cli("token create jenkins --role submitter --project game").stdout)
        .unwrap();
    let (code, job) = lab.measure("--ref main --build build.zip --token-file token");
    assert_eq!(json!([code, job["sha"], job["build"]["supplied_by"]]), json!([0, sha, "jenkins"]), "{job}");
    assert_eq!(each(&lab.api("projects/game/trends")[0]["points"], "sha"), json!([sha]));
}

#[test]
fn a_supplied_build_is_taken_neither_for_ours_nor_for_another() {
    let lab = Lab::scripted();
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    let fickle = lab.path("fickle");
    fs::write(&fickle, STUTTERING).unwrap();
    let [debug, release] = [("debug", &*format!(". {}", fickle.display())), ("release", SMOOTH)]
        .map(|(name, script)| format!("--ref main {}", build(&lab, name, script)));
    lab.json("host drain rig");
    let ids = [&debug, &release, "", &debug]
        .map(|flags| lab.json(&format!("submit game {flags}"))[0]["id"].clone());
    assert_eq!(ids, [1, 2, 3, 1]);
    lab.json("host resume rig");
    assert_eq!([1, 2, 3].map(|id| lab.wait_for(&json!(id))["outcome"].clone()), ["fail", "pass", "pass"]);
    assert_eq!(lab.api("jobs/3")["build"], Value::Null);
    let series = each(&lab.api("projects/game/trends")[0]["points"], "series_id");
    assert!(series.as_array().unwrap().iter().any(|id| *id != series[0]), "{series}");

    // The same files get no second roll of the dice, whoever supplies them.
    fs::write(&fickle, SMOOTH).unwrap();
    fs::write(lab.path("token"), lab.cli("token create other --role submitter").stdout).unwrap();
    let (code, job) = lab.measure(&format!("{debug} --token-file token"));
    assert_eq!(
        json!([code, job["runs"][0]["outcome"], job["build"]["supplied_by"]]),
        json!([1, "pass", "other"])
    );

    // A workflow run's request is known again only with the same files.
    let of_run = |flags: &str| lab.measure(&format!("{flags} --workflow-run 7/1")).1["id"].clone();
    assert_eq!([&release, &release, &debug, "--ref main"].map(of_run), [5, 5, 6, 7]);
}

#[test]
fn a_transfer_waits_for_a_run_on_its_own_machine() {
    let lab = Lab::scripted();
    lab.repo().commit("Walk");
    lab.add_project();
    let run = MeasurementLock::at(lab.path("desk.lock")).reserve().unwrap();
    let mut submit = lab.command(&format!("submit game --ref main {}", build(&lab, "out", SMOOTH)));
    submit.env("PACEGATE_LOCK", lab.path("desk.lock")).stdout(std::process::Stdio::null());
    let mut submit = lab.spawn(submit);
    eventually("the remark", || {
        read(lab.path("daemon.log")).find("Waiting for a run on this machine to end")
    });
    assert_eq!(lab.json("job list"), json!([]));
    drop(run);
    assert!(submit.0.wait().unwrap().success());
    assert_eq!(lab.wait_for(&json!(1))["outcome"], "pass");
}

#[test]
fn only_a_project_whose_builds_come_from_outside_bisects_with_them() {
    let lab = Lab::scripted();
    let repo = lab.repo();
    repo.write("pacegate.toml", &format!("{UNBUILDABLE}{CONFIG}"));
    let shas: Vec<String> = (0..14).map(|place| repo.commit(&format!("Change {place}"))).collect();
    lab.add_project();
    let [smooth, stalling] =
        [("smooth", "stall 16"), ("stalling", "stall 70")].map(|it| build(&lab, it.0, it.1));
    let supply = |place: usize| {
        lab.measure(&format!("--ref {} {}", shas[place], if place < 7 { &smooth } else { &stalling }));
    };
    [0, 1, 2, 4, 9, 11, 12].into_iter().for_each(supply);
    let ended = |id: usize| {
        eventually("the bisection's end", || {
            lab.api("bisections")
                .as_array()?
                .iter()
                .find(|it| it["id"] == id && !it["outcome"].is_null())
                .cloned()
        })
    };
    let told = |bisection: &Value| scrubbed(bisection["message"].as_str().unwrap());
    assert_snapshot!(told(&ended(1)), @"If a commit did it, it is among the 5 commits of [commit]..[commit]. None is proven: only supplied builds show the change, and `pacegate project set game --builds outside` lets bisections use those");
    assert_eq!(json!([ended(1)["steps"], lab.json("regression show 1")["state"]]), json!([[], "new"]));

    lab.json("project set game --builds outside");
    assert_snapshot!(lab.cli("submit game --ref main").refusal(), @"error: the builds of `game` come from outside, and none of commit [commit] is stored; `pacegate submit game --ref [commit] --build PATH` supplies one");
    assert_has(
        &lab.cli(&format!("compare game --ref {}", shas[9])).stderr,
        &format!("none of commit {}", &shas[8][..8]),
    );
    let bisect = format!("bisect game --good {} --bad {}", shas[0], shas[12]);
    lab.json(&bisect);
    assert_eq!(ended(2)["range"], json!([shas[5], shas[9]]));
    assert_snapshot!(told(&ended(2)), @"If a commit did it, it is among the 5 commits of [commit]..[commit]. None is proven: no build is stored for 4 commits there");

    [6, 7].into_iter().for_each(supply);
    lab.json(&bisect);
    assert_eq!(ended(3)["culprit"]["sha"], shas[7]);
    assert_has(&told(&ended(3)), "against its parent from their supplied builds");
    assert_eq!(each(&lab.json("backfill game main --last 4"), "sha"), json!([shas[11], shas[12]]));
    assert_eq!(lab.sql("SELECT count(*) FROM jobs WHERE outcome = 'error'"), "0");
}
