//! The game's logic and what it records. Nothing here depends on how fast it runs.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};

const GAME: &str = env!("CARGO_BIN_EXE_forest-walk");

fn walk(folder: &Path, flags: &str) -> Output {
    let mut game = Command::new(GAME);
    game.args(["--headless", "--unpaced"]).args(flags.split(' ')).current_dir(folder);
    game.env("PACEGATE_CAPTURE", "run.jsonl").output().unwrap()
}

/// The header, and then the frames.
fn trace(folder: &Path) -> Vec<Value> {
    std::fs::read_to_string(folder.join("run.jsonl"))
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn column(folder: &Path, pointer: &str) -> Vec<Value> {
    trace(folder)[1..].iter().map(|frame| frame.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn a_seed_fixes_the_walk_and_the_slow_search_finds_the_same_way() {
    let folder = tempfile::tempdir().unwrap();
    let hashes = |flags: &str| {
        assert!(walk(folder.path(), &format!("--ticks 45 {flags}")).status.success());
        column(folder.path(), "/state_hash")
    };
    let usual = hashes("--seed 3");
    assert_eq!((usual.len(), &usual), (45, &hashes("--seed 3 --fault path-search --fault many-draws")));
    assert_eq!(
        trace(folder.path())[0]["replay"],
        "forest-walk --seed 3 --headless --unpaced --fault path-search --fault many-draws"
    );
    let searches = column(folder.path(), "/phases/path search");
    assert_eq!((0..45).filter(|&tick| !searches[tick].is_null()).collect::<Vec<_>>(), [0, 40]);
    assert_ne!(usual, hashes("--seed 4"));
}

#[test]
fn a_replay_plays_again_and_one_that_diverges_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let recorded = walk(folder.path(), "--seed 9 --ticks 20 --record walk.replay");
    let replayed = walk(folder.path(), "--replay walk.replay");
    assert_eq!((replayed.status.code(), replayed.stdout), (Some(0), recorded.stdout));

    let file = folder.path().join("walk.replay");
    let mut lines: Vec<String> = std::fs::read_to_string(&file).unwrap().lines().map(String::from).collect();
    lines[11].replace_range(..1, "5");
    std::fs::write(file, lines.join("\r\n")).unwrap();
    let diverged = walk(folder.path(), "--replay walk.replay");
    assert_eq!(
        (diverged.status.code(), &diverged.stderr[..]),
        (Some(12), &b"error: the replay diverged at tick 10\n"[..])
    );
    assert_eq!(column(folder.path(), "/input")[10], json!({"left": 1.0, "up": 1.0}));
    assert_eq!(
        ["--replay run.jsonl", "--fault none", "--what"]
            .map(|flags| walk(folder.path(), flags).status.code()),
        [Some(2); 3]
    );
}

#[test]
fn each_fault_shows_in_the_trace() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        ("expensive-creature", 1, "/phases/owl", 0.0),
        ("many-scripts", 1, "/counts/creatures", 1000.0),
        ("heavy-physics", 1, "/counts/contacts", 500.0),
        ("many-draws", 1, "/counts/draws", 3000.0),
        ("lazy-texture", 151, "/asset_work", 0.0),
    ];
    for (fault, ticks, pointer, usual_most) in cases {
        let exceeds = |flags: String| {
            walk(folder.path(), &flags);
            column(folder.path(), pointer).iter().filter_map(Value::as_f64).any(|value| value > usual_most)
        };
        assert_eq!(
            [format!("--ticks {ticks}"), format!("--ticks {ticks} --fault {fault}")].map(exceeds),
            [false, true],
            "{fault}"
        );
    }
}

#[test]
fn in_a_window_it_draws_and_ends_when_a_jobs_time_is_up() {
    let folder = tempfile::tempdir().unwrap();
    let mut game = Command::new("xvfb-run");
    game.args(["--auto-servernum", GAME])
        .current_dir(folder.path())
        .env("PACEGATE_CAPTURE", "run.jsonl")
        .env("PACEGATE_SECONDS", "1");
    let ran = game.output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    assert!(trace(folder.path())[0]["renderer"].as_str().unwrap().contains("Mesa"));
    assert!(column(folder.path(), "/interval_ms").iter().filter_map(Value::as_f64).sum::<f64>() >= 999.99);
    assert!(column(folder.path(), "/phases/submit draws").iter().all(Value::is_number));
}
