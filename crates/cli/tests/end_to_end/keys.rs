//! The database's secrets are encrypted, and no upgrade or restore locks a lab out.

use std::fs;

use insta::assert_snapshot;
use pacegate_store::access::keys::Keys;
use serde_json::json;

use pacegate_testkit::*;

const ADDRESS: &str = "https://chat.invalid/hook-planted";

/// What a server with this lab's data folder, and another webhook secret, reads of the stored address.
fn address_for(lab: &Lab) -> Option<String> {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let cluster = pacegate_store::postgres::cluster::PrivateCluster::at(&lab.path("data/postgres")).unwrap();
        let db = pacegate_store::open(&cluster.url()).await.unwrap();
        let spares = lab.sql("SELECT json_agg(s) FROM spare_keys s");
        let keys = Keys::open(&db, &lab.path("data"), "another").await.unwrap();
        lab.sql(&format!("TRUNCATE spare_keys; INSERT INTO spare_keys SELECT * FROM json_populate_recordset(NULL::spare_keys, '{spares}')"));
        keys.decrypt(&db, &lab.sql("SELECT notify_url FROM projects")).await.unwrap()
    })
}

fn up_with_another_webhook_secret(lab: &mut Lab) {
    let command = lab.command("up --profile software --name rig");
    // Through `env`, since `launch` sets the usual one.
    let mut wrapped = std::process::Command::new("env");
    wrapped
        .current_dir(lab.path(""))
        .env_clear()
        .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapped
        .arg("PACEGATE_GITHUB_WEBHOOK_SECRET=another secret")
        .arg(command.get_program())
        .args(command.get_args());
    lab.launch(wrapped);
}

#[test]
fn plain_secrets_are_encrypted_at_the_start_and_follow_the_key_or_the_webhook_secret() {
    let mut old = Lab::start("");
    old.repo().game(SMOOTH).commit("Walk");
    old.add_project();
    old.sql(&format!("UPDATE projects SET notify_url = '{ADDRESS}'"));
    old.stop();
    fs::remove_file(old.path("data/secrets.key")).unwrap();
    old.up("");
    assert!(!crate::leaks::backup_text(&old).contains("planted"));
    assert_eq!(address_for(&old).as_deref(), Some(ADDRESS));
    assert_has(&old.cli("backup lab.dump --data data").stdout, "secrets.key");
    let restore = format!("restore {} --data data", old.path("lab.dump").display());

    let mut same_secret = Lab::stopped();
    assert_snapshot!(scrubbed(&same_secret.cli(&restore).stdout), @r"
    Restored into [folder]/data. Revoke again any token that you have revoked since the backup.
    To read the notify address of `game`, the server needs the old secrets.key in its data folder, or the old webhook secret.
    ");
    same_secret.up("");
    assert_eq!(address_for(&same_secret).as_deref(), Some(ADDRESS));

    let mut neither = Lab::stopped();
    neither.cli(&restore);
    up_with_another_webhook_secret(&mut neither);
    let about_keys = |lab: &Lab| {
        let alerts = lab.api("alerts");
        alerts
            .as_array()
            .unwrap()
            .iter()
            .find(|alert| alert["subject"] == "The server")
            .map(|alert| alert["message"].clone())
    };
    assert_has(
        about_keys(&neither).unwrap().as_str().unwrap(),
        "lacks the key to the notify address of `game`",
    );
    assert_eq!(neither.measure("--ref main").1["outcome"], json!("pass"));
    neither.stop();
    fs::copy(old.path("data/secrets.key"), neither.path("data/secrets.key")).unwrap();
    up_with_another_webhook_secret(&mut neither);
    assert_eq!(about_keys(&neither), None);
}

#[test]
fn plain_secrets_that_a_restore_brings_are_encrypted_by_the_running_server() {
    let lab = Lab::without_hosts();
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.sql(&format!("UPDATE projects SET notify_url = '{ADDRESS}'"));
    fs::write(lab.path("url"), lab.database_url()).unwrap();
    lab.json("backup lab.dump --database-url-file url");
    lab.json("restore lab.dump --database-url-file url --replace");
    eventually("the encryption", || {
        lab.sql("SELECT notify_url FROM projects").starts_with("encrypted:").then_some(())
    });
    assert_eq!(lab.sql("SELECT count(*) FROM spare_keys"), "1");
}
