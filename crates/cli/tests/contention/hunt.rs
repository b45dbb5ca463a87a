//! The example game's path search, really run: from the first sign of it to the proof of its fix.

use serde_json::json;

use crate::alone;
use crate::support::forest_walk::{self, SHORT_WALK};
use crate::support::*;

#[test]
fn the_path_search_is_noticed_bisected_and_explained_from_every_eighth_commit() {
    let (_turn, lab) = (alone(), Lab::start(""));
    let repo = lab.repo();
    repo.write("pacegate.toml", SHORT_WALK);
    let commit = |place: usize| {
        forest_walk::ship(&repo, if place < 29 { "" } else { "--fault path-search" });
        repo.commit(if place == 29 { "Keep the open list in a vector" } else { "Walk" })
    };
    let shas: Vec<String> = (0..49).map(commit).collect();
    lab.add_project();
    lab.cli("backfill game main --every 8 --wait");
    eventually("a bisection", || lab.api("bisections").get(0).cloned());
    let bisection = lab.json("bisection wait 1");
    println!("{}{}", lab.cli("regression show 1").stdout, lab.cli("bisection show 1").stdout);
    let culprit = &bisection["culprit"];
    assert_eq!(
        json!([culprit["sha"], culprit["owner"], culprit["finding"]["id"]]),
        json!([shas[29], "path search", "spike-owner"])
    );

    forest_walk::ship(&repo, "");
    repo.commit("Use a heap again");
    lab.measure("--ref main --repeats 3");
    assert_eq!(lab.json(&format!("diff --project game {} main", shas[29]))["answer"], "confirmed");
}

#[test]
fn a_replay_confirms_only_a_fix_that_a_player_would_feel() {
    let (_turn, lab) = (alone(), Lab::stopped());
    let repo = lab.repo();
    repo.write("pacegate.toml", SHORT_WALK);
    for (before, after, answer, part) in [
        ("--fault path-search", "", "confirmed", "`path search` fell"),
        ("--fault slow-autosave", "", "not confirmed", "`autosave` fell"),
        ("--fault path-search", "--seed 8", "diverged", "no numbers are compared"),
    ] {
        // This machine may add a real stutter of its own to a try. A wrong rule would spoil them all.
        let is_right = |_| {
            forest_walk::ship(&repo, before);
            let mut game = std::process::Command::new(repo.path.join("forest-walk"));
            Ran::of(
                game.current_dir(lab.path(""))
                    .env("PACEGATE_CAPTURE", "before.jsonl")
                    .env("PACEGATE_SECONDS", "2"),
            );
            forest_walk::ship(&repo, after);
            let told = lab.cli("diff before.jsonl --config game").stdout;
            println!("{told}");
            told.starts_with(&answer.to_uppercase()) && told.contains(part)
        };
        assert!((0..4).any(is_right), "{before}");
    }
}
