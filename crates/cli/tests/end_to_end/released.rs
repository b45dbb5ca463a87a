//! What a release stored and documented still works. `scripts/record-release` made the files under `released/`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::read::GzDecoder;
use pacegate_store::postgres::cluster::PrivateCluster;
use pacegate_store::postgres::programs;
use pacegate_testkit::*;
use serde_json::{Value, json};

fn recorded(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/cefaef4").join(name)
}

/// Where `now` says something else than `then`. It may say more.
fn differences(place: &str, then: &Value, now: &Value) -> Vec<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            let of_field = |(name, then)| match now.get(name) {
                Some(now) => differences(&format!("{place}.{name}"), then, now),
                None => vec![format!("{place}.{name} is gone")],
            };
            then.iter().flat_map(of_field).collect()
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => then
            .iter()
            .zip(now)
            .flat_map(|(then, now)| differences(&format!("{place}[]"), then, now))
            .collect(),
        (Value::Number(then), Value::Number(now)) if then.as_f64() == now.as_f64() => Vec::new(),
        _ => Vec::from_iter((then != now).then(|| format!("{place} was {then}, and is {now}"))),
    }
}

fn assert_gives_the_same_answers(lab: &Lab) {
    let mut found = BTreeSet::new();
    for line in BufReader::new(GzDecoder::new(File::open(recorded("answers.jsonl.gz")).unwrap())).lines() {
        let asked: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let (path, mut then) = (asked["path"].as_str().unwrap(), asked["answer"].clone());
        let mut now = lab.api(path);
        if path == "tokens" {
            // A new data folder makes tokens of its own, and asking uses one.
            let is_kept = |token: &Value| ["ci", "former"].contains(&token["name"].as_str().unwrap());
            for tokens in [&mut then, &mut now] {
                tokens.as_array_mut().unwrap().retain(is_kept);
            }
        }
        found.extend(differences(path, &then, &now));
    }
    assert_eq!(found, BTreeSet::new());

    let status = |token| {
        let request = lab.request("GET", "/api/v1/jobs").bearer_auth(read(recorded(token)).trim());
        request.send().unwrap().status().as_u16()
    };
    assert_eq!(["ci.token", "revoked.token"].map(status), [200, 401]);
    // Downloading checks each file against its hash.
    assert!(
        read(lab.download(&json!({ "id": 7 })).join("runs/walk/quick-1/capture.jsonl"))
            .contains("pathfinding")
    );

    // The release stored its reasons only as sentences, and waivers go by their types.
    let kinds = |run: &str| each(&lab.api(run)["verdict"]["reasons"], "kind");
    assert_eq!(["runs/21", "uploads/23"].map(|run| kinds(run)[0].clone()), ["bad_evidence", "too_short"]);
    lab.sql("UPDATE waivers SET waiver = waiver || jsonb_build_object('until', current_date + 1)");
    assert_eq!(lab.api("jobs/7/report")["title"], "Over budget (waived)");
    lab.sql("DELETE FROM waivers WHERE waiver ->> 'check' = 'interval_max_ms'");
    assert_eq!(lab.api("jobs/7/report")["title"], "Over budget: Interval p95");
}

#[test]
fn its_backup_is_restored_whole() {
    let mut lab = Lab::stopped();
    lab.json(&format!("restore {} --data data", recorded("lab.dump").display()));
    lab.launch(lab.command("up --profile software --name other --keep-artifacts forever"));
    assert_gives_the_same_answers(&lab);
}

#[test]
fn its_data_folder_and_database_open_whole_and_go_on_measuring() {
    let mut lab = Lab::stopped();
    Ran::succeeded(Command::new("tar").arg("-xzf").arg(recorded("folders.tar.gz")).current_dir(lab.path("")));
    let admin_token = lab.token();
    let cluster = PrivateCluster::start(&lab.path("data/postgres")).unwrap();
    let pg_restore = programs::installed("pg_restore").pop().unwrap().1.join("pg_restore");
    Ran::succeeded(
        Command::new(pg_restore).args(["--no-owner", "--dbname", &cluster.url()]).arg(recorded("lab.dump")),
    );
    assert_eq!(lab.sql("SELECT max(version) FROM _sqlx_migrations"), "8");

    // Without its agent at first. On another machine that opens an epoch, which adds to the answers.
    std::fs::write(lab.path("url"), cluster.url()).unwrap();
    lab.launch(lab.command("server --database-url-file url --keep-artifacts forever"));
    assert_eq!(lab.token(), admin_token);
    assert_gives_the_same_answers(&lab);
    lab.json("project set game --repo game");
    lab.stop();
    cluster.stop().unwrap();

    lab.up("");
    let (code, job) = lab.measure("--ref main~5");
    assert_eq!((code, &job["attempts"][0]["host"]), (0, &json!("rig")));
    assert_eq!(each(&lab.api("hosts"), "name"), json!(["rig"]));
}

#[test]
fn each_of_its_commands_and_flags_is_still_there() {
    let (lab, commands) = (Lab::stopped(), read(recorded("commands.txt")));
    let mut gone = Vec::new();
    for (command, flags) in commands.lines().map(|line| line.split_once(':').unwrap()) {
        let help = lab.cli(&format!("{command} --help")).stdout;
        let is_there = |flag: &&str| help.split([' ', ',', '\n', '[', '=']).any(|word| word == *flag);
        gone.extend(
            flags.split_whitespace().filter(|flag| !is_there(flag)).map(|flag| format!("{command} {flag}")),
        );
    }
    assert!(commands.lines().count() > 50);
    assert_eq!(gone, [""; 0]);
}
