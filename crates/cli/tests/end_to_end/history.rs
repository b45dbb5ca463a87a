//! What is found in a project's history, and what can be done with it.

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

fn searched(lab: &Lab) -> Value {
    eventually("the search", || (lab.sql("SELECT count(*) FROM stale_series") == "0").then_some(()));
    lab.json("regression list")
}

#[test]
fn a_change_inside_the_budget_outlives_late_results_and_mutes_and_goes_with_a_force_push() {
    let lab = Lab::scripted();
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

    assert_snapshot!(lab.cli("regression mute game --scenario swim").refusal(), @"error: no series has the scenario `swim`; there are `walk`");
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
    let lab = Lab::scripted();
    let repo = lab.repo();
    for game in ["play 15 15", "play 15 15", "play 17 13", "play 15 15", STUTTERING] {
        repo.game(game).commit("Walk");
    }
    lab.add_project();
    assert_snapshot!(scrubbed(&lab.cli("budget suggest game").stdout), @"# The default branch has not been measured yet.");
    lab.cli("backfill game main --wait");
    let flips = |limits: &str, lengths: &str| {
        std::fs::write(lab.path("proposal.toml"), format!("{limits}{lengths}")).unwrap();
        let trial = lab.json("budget try game proposal.toml");
        json!([trial["runs"], each(&trial["flips"], "run_id"), each(&trial["flips"], "would_be")])
    };
    assert_eq!(
        flips("[budget.quick]\nfps = 30", "\nmin_seconds = 0.1\nmin_frames = 5"),
        json!([5, [5], ["pass"]])
    );
    assert_eq!(flips("[budget.other]", "\nmin_seconds = 0.1\nmin_frames = 5"), json!([0, [], []]));
    let suggested = lab.cli("budget suggest game").stdout;
    assert_has(
        &suggested,
        "# 3 of the latest 5 runs are within these.\n[budget.quick]\ninterval_p95_ms = 15.6\n",
    );
    assert_eq!(flips(&suggested, ""), json!([5, [3], ["fail"]]));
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
    assert_snapshot!(scrubbed(answers[2]["note"].as_str().unwrap()), @"too few values to tell: it takes 7");
    assert_eq!(changes(&format!("\u{feff}{}\r\n", lines.join("\r\n"))).stdout, found);
    assert_snapshot!(changes(&format!("{}\n{{\"values\":[\"1,5\"]}}", lines[0])).refusal(), @r#"error: cannot read series: line 2 is not a whole JSON object of `id` and `values`: invalid type: string "1,5", expected f64 at column 16"#);
    assert_snapshot!(changes("").refusal(), @"error: cannot read series: it is empty");
}

#[test]
fn a_long_trend_is_thinned_and_keeps_its_one_slow_run() {
    let lab = Lab::scripted();
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.measure("--ref main");
    searched(&lab);
    lab.sql(
        "INSERT INTO commits SELECT 1, md5(n::text) || '00000000', '{}', 'Commit ' || n, '', now(), n FROM generate_series(1, 1299) n;
         INSERT INTO runs (project_id, sha, purpose, epoch_id, scenario, preset, repeat, superseded, record, envelope, started_at)
         SELECT 1, sha, 'measure', 1, 'walk', 'quick', 1, false, '{}', '{}', now() FROM commits WHERE position > 0 ORDER BY position;
         INSERT INTO verdicts (run_id, outcome, headline, budget, engine_version, verdict)
         SELECT r.id, outcome, headline, budget, engine_version, verdict FROM runs r, verdicts WHERE r.id > 1;
         INSERT INTO points SELECT r.id, s.id, CASE r.id WHEN 701 THEN 44 ELSE 16 END FROM runs r, series s
         WHERE r.id > 1 AND metric = 'interval_p95_ms'",
    );
    let trend = |commits: u32| lab.api(&format!("projects/game/trends?commits={commits}"))[0].take();
    let (whole, thinned) = (trend(200), trend(10_000));
    assert_eq!((whole["points"].as_array().unwrap().len(), &whole["thinned"]), (200, &Value::Null));
    assert_eq!(thinned["thinned"]["commits"], 1300);
    assert!(thinned["points"].as_array().unwrap().len() < 200);
    assert_has(&each(&thinned["points"], "subject").to_string(), "\"Commit 700\"");

    for commits in [900, 1200] {
        let page = lab.page(&format!("/projects/game?commits={commits}"));
        assert_has(&page, &format!("{commits} commits, showing the highest run of every"));
        assert_has(&page, "<title>44 ms");
        assert_has(&page, &format!("before={}&amp;commits={commits}\">← Older", 1300 - commits));
    }
    let positions = |query: &str| {
        let csv = lab.page(&format!("/api/v1/projects/game/trends.csv{query}"));
        Vec::from_iter(csv.lines().skip(1).map(|row| row.split(',').nth(5).unwrap().parse::<i32>().unwrap()))
    };
    assert_eq!(positions(""), Vec::from_iter(0..1300));
    assert_eq!(positions("?commits=1100&before=1250"), Vec::from_iter(150..1250));
}
