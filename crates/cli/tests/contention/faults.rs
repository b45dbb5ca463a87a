//! Each fault of the example game, really run, and what is said of it.

use std::process::Command;

use crate::alone;
use crate::support::forest_walk::GAME;
use crate::support::*;

/// Each finding's id and subject, in rank.
fn findings(flags: &str) -> Vec<String> {
    let lab = Lab::stopped();
    let mut game = Command::new("xvfb-run");
    game.arg("--auto-servernum").arg(&*GAME).args(flags.split(' ')).current_dir(lab.path(""));
    assert_eq!(Ran::of(game.env("PACEGATE_CAPTURE", "run.jsonl")).code, 0);
    let explained = lab.json("explain run.jsonl");
    println!("{flags}: {}", explained["headline"]);
    let brief = |it: &serde_json::Value| {
        let period =
            it["period_frames"].as_u64().map(|period| format!(" every {period}")).unwrap_or_default();
        format!("{} {}{period}", it["id"].as_str().unwrap(), it["subject"].as_str().unwrap_or("-"))
    };
    explained["findings"].as_array().unwrap().iter().map(brief).collect()
}

/// This machine may add a real stutter of its own to a try. A wrong rule would spoil them all.
#[track_caller]
fn check(flags: &str, is_right: impl Fn(&[String]) -> bool) {
    let mut tries = Vec::new();
    while tries.len() < 4 {
        let found = findings(flags);
        if is_right(&found) {
            return;
        }
        println!("  not right: {found:?}");
        tries.push(found);
    }
    panic!("{flags}: {tries:#?}");
}

#[test]
fn each_fault_is_the_top_finding() {
    let _turn = alone();
    // Unpaced, a sustained cost sets the pace however fast the machine is.
    let cases = [
        (
            "path-search --headless --ticks 330",
            &["spike-owner path search", "rhythm path search every 40"][..],
        ),
        ("expensive-creature --headless --unpaced --ticks 120", &["script-hot owl"]),
        ("many-scripts --headless --unpaced --ticks 120", &["script-many firefly"]),
        ("heavy-physics --headless --unpaced --ticks 120", &["physics-heavy collisions"]),
        ("many-draws --unpaced --ticks 120", &["draw-bound submit draws"]),
        ("lazy-texture --headless --ticks 200", &["asset-work paint ground"]),
    ];
    for (flags, expected) in cases {
        check(&format!("--fault {flags}"), |found| found.iter().take(expected.len()).eq(expected));
    }
}

#[test]
fn without_a_fault_none_is_invented() {
    let _turn = alone();
    for flags in ["--headless --ticks 300", "--headless --ticks 300 --fault slow-autosave"] {
        // A frame that the machine itself held up has no owner.
        check(flags, |found| found.iter().filter(|it| *it != "unexplained -").eq(["vsync -"]));
    }
}
