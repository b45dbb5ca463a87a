//! What is found in a project's history, and what can be done with it.

use serde_json::{Value, json};

use crate::support::*;

fn searched(lab: &Lab) -> Value {
    eventually("the search", || (lab.sql("SELECT count(*) FROM stale_series") == "0").then_some(()));
    lab.json("regression list")
}

#[test]
fn a_change_inside_the_budget_outlives_late_results_and_mutes_and_goes_with_a_force_push() {
    let lab = Lab::start("");
    let repo = lab.repo();
    let games = ["play 15 15"; 5].into_iter().chain(["play 17 13"; 4]);
    let shas: Vec<String> = games.map(|game| repo.game(game).commit("=SUM(A1), \"quoted\"")).collect();
    lab.json("project add game --repo game --bisect-minutes 0");
    let measure = |places: &[usize]| {
        places.iter().for_each(|&it| assert_eq!(lab.measure(&format!("--ref {}", shas[it])).0, 0))
    };
    measure(&[8, 0, 7, 1, 2, 6]);
    assert_eq!(searched(&lab), json!([]));
    assert_has(&lab.page("/projects/game"), "once a series has seven commits");

    lab.cli("regression mute game --scenario swim").refused_with("there are `walk`");
    lab.json("regression mute game --scenario walk");
    measure(&[3]);
    assert_eq!(searched(&lab), json!([]));
    assert_has(&lab.page("/projects/game"), "Rose from 15 ms to 17 ms");
    lab.json("regression unmute game 1");
    let place = || {
        let all = searched(&lab);
        json!([each(&all, "state"), all[0]["good"], all[0]["bad"], all[0]["bisection"]])
    };
    assert_eq!(place(), json!([["new"], shas[3], shas[6], null]));
    measure(&[5, 4]);
    assert_eq!(place(), json!([["new"], shas[4], shas[5], null]));

    let csv = lab.page("/api/v1/projects/game/trends.csv?scenario=walk&host=");
    let row = format!(
        "walk,quick,rig,1,interval_p95_ms,5,{},\"'=SUM(A1), \"\"quoted\"\"\",8,1,17.0,18.0,pass,",
        shas[5]
    );
    assert_has(&csv, &row);
    assert_eq!((csv.lines().count(), lab.api("projects/game/trends?preset=other")), (10, json!([])));

    repo.git(&format!("checkout -b side {}", shas[1]));
    let side = repo.game("play 16 14").commit("Aside");
    lab.measure("--ref side");
    assert_eq!(
        each(&lab.api("projects/game/trends?branch=side")[0]["points"], "sha"),
        json!([shas[0], shas[1], side])
    );
    repo.git("branch --force main side");
    lab.measure("--ref main");
    assert_eq!(each(&searched(&lab), "state"), json!(["false_alarm"]));
}

#[test]
fn a_budget_is_tried_on_stored_captures_and_one_is_suggested() {
    let lab = Lab::start("");
    let repo = lab.repo();
    for game in ["play 15 15", "play 15 15", "play 17 13", "play 15 15", STUTTERING] {
        repo.game(game).commit("Walk");
    }
    lab.add_project();
    assert_has(&lab.cli("budget suggest game").stdout, "not been measured");
    lab.cli("backfill game main --wait");
    let flips = |limits: &str| {
        std::fs::write(lab.path("proposal.toml"), format!("{limits}\nmin_seconds = 0.1\nmin_frames = 5"))
            .unwrap();
        let trial = lab.json("budget try game proposal.toml");
        json!([trial["runs"], each(&trial["flips"], "run_id"), each(&trial["flips"], "would_be")])
    };
    assert_eq!(flips("[budget.quick]\nfps = 30"), json!([5, [5], ["pass"]]));
    assert_eq!(flips("[budget.other]"), json!([0, [], []]));
    let suggested = lab.cli("budget suggest game").stdout;
    assert_has(
        &suggested,
        "# 3 of the latest 5 runs are within these. Keep the table's other keys.\n[budget.quick]\ninterval_p95_ms = 15.6\n",
    );
    assert_eq!(flips(&suggested), json!([5, [3], ["fail"]]));
    assert_eq!(lab.sql("SELECT count(*), count(*) FILTER (WHERE outcome = 'fail') FROM verdicts"), "5|1");
}

#[test]
fn changes_are_found_in_a_file_however_it_was_saved() {
    let lab = Lab::stopped();
    let changes = |text: &str| {
        std::fs::write(lab.path("series"), text).unwrap();
        lab.cli("changes series")
    };
    let lines = [
        r#"{"id":"step","values":[5,5,null,5,5,9,9,9]}"#,
        "",
        r#"{"id":7,"values":[1,1,1,1,1,1,1,1]}"#,
        r#"{"id":"few","values":[1,9]}"#,
    ];
    let found = changes(&lines.join("\n")).stdout;
    let answers: Value = found.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    assert_eq!(
        json!([each(&answers, "id"), each(&answers, "changes")]),
        json!([["step", 7, "few"], [[5], [], []]])
    );
    assert_has(answers[2]["note"].as_str().unwrap(), "too few");
    assert_eq!(changes(&format!("\u{feff}{}\r\n", lines.join("\r\n"))).stdout, found);
    changes(&format!("{}\n{{\"values\":[\"1,5\"]}}", lines[0])).refused_with("line 2");
    changes("").refused_with("empty");
}
