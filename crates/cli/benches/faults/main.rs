//! How often the example game's faults, really played, get the right answer. Every try counts.

use std::process::{Command, ExitCode};

use pacegate_testkit::figures::verdict;
use pacegate_testkit::forest_walk::{self, FAULTS, GAME, SHORT_WALK};
use pacegate_testkit::*;
use serde_json::json;

const TRIES: usize = 10;
/// The machine may add a real stutter of its own.
const MOST_WRONG: f64 = 1.0;
const CULPRIT: usize = 29;

fn main() -> ExitCode {
    println!("Wrong answers in {TRIES} tries");
    let met = [top_findings(), replays(), bisection()];
    ExitCode::from(u8::from(met.contains(&false)))
}

fn count_wrong(what: &str, is_right: impl Fn() -> bool) -> bool {
    verdict(what, (0..TRIES).filter(|_| !is_right()).count() as f64, "wrong", MOST_WRONG)
}

fn top_findings() -> bool {
    let lab = Lab::stopped();
    let met = FAULTS.map(|(name, flags, expected)| {
        count_wrong(&format!("The top finding of {name}"), || {
            let mut game = Command::new("xvfb-run");
            game.arg("--auto-servernum").arg(&*GAME).args(flags.split(' ')).current_dir(lab.path(""));
            assert_eq!(Ran::of(game.env("PACEGATE_CAPTURE", "run.jsonl")).code, 0);
            let found = forest_walk::findings(&lab, &lab.path("run.jsonl"));
            match expected {
                // A frame that the machine itself held up has no owner.
                ["vsync -"] => found.iter().filter(|it| *it != "unexplained -").eq(expected),
                _ => found.iter().take(expected.len()).eq(expected),
            }
        })
    });
    !met.contains(&false)
}

fn replays() -> bool {
    let lab = Lab::stopped();
    let repo = lab.repo();
    repo.write("pacegate.toml", SHORT_WALK);
    let cases = [
        ("--fault path-search", "", "confirmed"),
        ("--fault slow-autosave", "", "not confirmed"),
        ("--fault path-search", "--seed 8", "diverged"),
    ];
    let met = cases.map(|(before, after, answer)| {
        count_wrong(&format!("A replay that should be `{answer}`"), || {
            forest_walk::ship(&repo, before);
            let mut game = Command::new(repo.path.join("forest-walk"));
            game.current_dir(lab.path("")).env("PACEGATE_CAPTURE", "before.jsonl");
            Ran::of(game.env("PACEGATE_SECONDS", "2"));
            forest_walk::ship(&repo, after);
            lab.json("diff before.jsonl --config game")["answer"] == answer
        })
    });
    !met.contains(&false)
}

/// The path search, from the first sign of it among every eighth commit to the proof of its fix.
fn bisection() -> bool {
    let lab = Lab::as_installed("");
    let repo = lab.repo();
    repo.write("pacegate.toml", SHORT_WALK);
    let commit = |place: usize| {
        forest_walk::ship(&repo, if place < CULPRIT { "" } else { "--fault path-search" });
        repo.commit(if place == CULPRIT { "Keep the open list in a vector" } else { "Walk" })
    };
    let shas: Vec<String> = (0..49).map(commit).collect();
    lab.add_project();
    lab.cli("backfill game main --every 8 --wait");
    eventually("a bisection", || lab.api("bisections").get(0).cloned());
    let culprit = lab.json("bisection wait 1")["culprit"].take();
    forest_walk::ship(&repo, "");
    repo.commit("Use a heap again");
    lab.measure("--ref main --repeats 3");
    let fix = lab.json(&format!("diff --project game {} main", shas[CULPRIT]));

    println!("In one try\n{}", lab.cli("bisection show 1").stdout);
    let is_right = json!([culprit["sha"], culprit["owner"], culprit["finding"]["id"], fix["answer"]])
        == json!([shas[CULPRIT], "path search", "spike-owner", "confirmed"]);
    verdict("The culprit, its owner and its fix", f64::from(!is_right), "wrong", 0.0)
}
