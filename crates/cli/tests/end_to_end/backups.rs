//! Backups, and moving a lab to another Postgres.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;
use pacegate_store::postgres::cluster::PrivateCluster;
use serde_json::{Value, json};

use pacegate_testkit::*;

fn measured_lab() -> Lab {
    let lab = Lab::start("");
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Walk");
    repo.game(STUTTERING).commit("Stumble");
    lab.add_project();
    assert_eq!(lab.cli("backfill game main --last 2 --wait").code, 1);
    lab
}

/// Downloading checks each file against its hash.
fn evidence(lab: &Lab) -> Value {
    let of = |id: i32| {
        let files = lab.json(&format!("job download {id} copy"));
        assert!(files.as_array().unwrap().len() > 3);
        json!([lab.api(&format!("jobs/{id}")), lab.api(&format!("runs/{id}")), files])
    };
    json!([of(1), of(2), lab.api("projects/game/trends")])
}

#[test]
fn a_running_labs_backup_gives_the_same_verdicts_and_files_elsewhere() {
    let lab = measured_lab();
    lab.json("backup lab.dump --data data");
    let file = lab.path("lab.dump");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_snapshot!(lab.cli("backup lab.dump --data data").refusal(), @"error: lab.dump exists; a backup never overwrites a file");
    assert_snapshot!(lab.cli("backup other.dump --data mistyped").refusal(), @"error: there is no database in mistyped; give the daemon's --data, or its DATABASE_URL");

    let mut private = Lab::stopped();
    private.json(&format!("restore {} --data data", file.display()));
    private.up("");
    assert_eq!(evidence(&private), evidence(&lab));
    let (code, job) = private.measure("--ref main~1");
    assert_eq!(json!([code, each(&job["attempts"], "host")]), json!([0, ["rig"]]));
    assert!(!read(private.path("daemon.log")).contains("another agent"));

    let mut external = Lab::stopped();
    let postgres = PrivateCluster::start(&external.path("external")).unwrap();
    fs::write(external.path("url"), format!("{}&password=unasked\n", postgres.url())).unwrap();
    external.json(&format!("restore {} --database-url-file url", file.display()));
    external.launch(external.command("server --database-url-file url"));
    let moved = evidence(&external);
    external.stop();
    postgres.stop().unwrap();
    assert_eq!(moved, evidence(&lab));
}

#[test]
fn a_restore_into_a_running_lab_is_all_or_nothing() {
    let mut lab = measured_lab();
    let before = evidence(&lab);
    lab.json("backup lab.dump --data data");
    let whole = fs::read(lab.path("lab.dump")).unwrap();
    fs::write(lab.path("cut.dump"), &whole[..whole.len() - 2000]).unwrap();
    lab.sql("INSERT INTO _sqlx_migrations VALUES (9999, 'later', now(), true, '', 0)");
    lab.json("backup newer.dump --data data");
    let readiness = lab.request("GET", "/healthz").send().unwrap();
    assert_eq!(readiness.status(), 503);
    assert_has(&readiness.text().unwrap(), "a newer pacegate");
    lab.stop();
    assert_snapshot!(lab.cli("up --data data --listen 127.0.0.1:0").refusal(), @r"
    error: a newer pacegate has migrated this database; run that release, or restore a backup from before the upgrade
    ");
    lab.json("restore lab.dump --data data --replace");
    lab.up("");
    assert_eq!(lab.measure("--ref main").1["id"], 3);

    assert_snapshot!(lab.cli("restore lab.dump --replace").refusal(), @"error: say where to restore: --data DIR, or DATABASE_URL");
    assert_snapshot!(lab.cli("restore lab.dump --data mistyped --replace").refusal(), @"error: there is no database in mistyped; give the daemon's --data, or its DATABASE_URL");
    assert_snapshot!(Ran::of(
        lab.command("restore lab.dump --data data --replace")
            .env("DATABASE_URL", "postgres://127.0.0.1:1/lab"),
    ).refusal(), @"error: both --data and a database's URL are given; restore into one of them");
    assert_snapshot!(lab.cli("restore lab.dump --data data").refusal(), @"error: this database already holds a lab; --replace discards that");
    assert_has(&lab.cli("restore cut.dump --data data --replace").refusal(), "not a whole backup");
    assert_has(&lab.cli("restore game/game.sh --data data --replace").refusal(), "not a whole backup");
    assert_snapshot!(lab.cli("restore newer.dump --data data --replace").refusal(), @"error: psql failed: ERROR:  a newer pacegate made this backup; restore it with that release");
    assert_eq!(each(&lab.api("jobs"), "id"), json!([3, 2, 1]));

    lab.json("restore lab.dump --data data --replace");
    assert_eq!((each(&lab.api("jobs"), "id"), evidence(&lab)), (json!([2, 1]), before));
    let (code, next) = lab.measure("--ref main~1");
    assert_eq!((code, &next["id"]), (0, &json!(4)), "a number that GitHub may know is not used again");
}
