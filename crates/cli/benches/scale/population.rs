//! A lab with years of results: a few real jobs, and the rest made from them in SQL.

use std::thread;

use serde_json::{Value, json};

use crate::agent::Agent;
use crate::game;
use crate::site::Site;

const QUEUED_COMMITS: usize = 100;
const UPLOADS: usize = 50;
const CONFIG: &str = r#"
[target.desktop]
labels = ["desktop"]
[target.handheld]
labels = ["handheld"]
[budget.smooth]
fps = 60
[budget.fast]
fps = 60
[scenario.walk]
command = ["build/game", "--preset", "{preset}"]
presets = ["smooth", "fast"]
seconds = 60
repeats = 3
[scenario.battle]
command = ["build/game", "--battle", "--preset", "{preset}"]
presets = ["smooth", "fast"]
seconds = 60
repeats = 3
"#;

/// What has captures, for the pages that read them.
pub(crate) struct Real {
    pub failed_job: Value,
    pub comparison_id: Value,
    pub upload_id: Value,
    /// The commit before the failed job's.
    pub good_sha: String,
}

pub(crate) fn fill(site: &mut Site, runs: usize) -> Real {
    // The first project gets three requests in ten, and a request makes 24 runs.
    game::add_project(site.lab(), CONFIG, runs / 80 + 10);
    let real = measure(site);
    site.settle();
    site.servers[0].stop();
    multiply(site, runs);
    site.start_servers();
    let backfill = json!({ "ref": "main", "range": { "last": QUEUED_COMMITS } });
    site.admin(0).post::<Value>("projects/game/jobs", &backfill).unwrap();
    real
}

fn measure(site: &Site) -> Real {
    let lab = site.lab();
    let agents = [Agent::enrol(site, 1, &["desktop"]), Agent::enrol(site, 2, &["handheld"])];
    let [good, bad, _] = [("main~1", false), ("main", true), ("side", false)].map(|(commit, stutters)| {
        let jobs = lab.json(&format!("submit game --ref {commit}"));
        agents.iter().for_each(|agent| assert!(agent.carry_out(&agent.take().unwrap(), stutters)));
        lab.api(&format!("jobs/{}", jobs[0]["id"]))
    });
    assert_eq!([&good["outcome"], &bad["outcome"]], ["pass", "fail"], "{good}");

    let pair = json!({ "ref": "main", "targets": ["desktop"], "scenarios": ["walk"], "presets": ["smooth"], "max_repeats": 4 });
    let comparison: Value = site.admin(0).post("projects/game/comparisons", &pair).unwrap();
    assert!(agents[0].carry_out(&agents[0].take().unwrap(), false));

    let capture = lab.download(&bad).join("runs/walk/smooth-1/capture.jsonl");
    let upload = format!("upload {} --project game --fps 60", capture.display());
    let uploads: Vec<Value> = (0..UPLOADS).map(|_| lab.json(&upload)).collect();
    Real {
        upload_id: uploads[0][0]["id"].clone(),
        failed_job: bad,
        comparison_id: comparison[0]["id"].clone(),
        good_sha: good["sha"].as_str().unwrap().to_owned(),
    }
}

fn multiply(site: &Site, runs: usize) {
    // As a replica, for which Postgres checks no foreign keys and fires no triggers.
    let settings = format!(
        "SET scale.runs = {runs}; SET session_replication_role = replica; SET work_mem = '256MB'; SET maintenance_work_mem = '512MB'"
    );
    let sql = |statements: &str| site.lab().sql(&format!("{settings}; {statements}"));
    sql(include_str!("population/outline.sql"));
    let index = sql("SELECT pg_get_indexdef('points_by_position'::regclass)");
    thread::scope(|scope| {
        scope.spawn(|| sql(include_str!("population/jobs.sql")));
        sql(&format!("DROP INDEX points_by_position; {}; {index}", include_str!("population/points.sql")));
    });
    sql(include_str!("population/hunt.sql"));
    site.lab().sql("VACUUM ANALYZE points");
    // In order of time, so that a series' blocks lie as far apart as in a real lab.
    sql("SELECT FROM series, add_to_blocks(id, 0, 2147483647);
         CREATE TEMPORARY TABLE made AS TABLE blocks; TRUNCATE blocks; INSERT INTO blocks SELECT * FROM made ORDER BY run_id");
    site.lab().sql("VACUUM ANALYZE");
    site.lab().sql("CHECKPOINT");
}
