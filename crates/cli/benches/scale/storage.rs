//! What one run adds to the database.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::agent::Agent;
use crate::site::Site;
use crate::{game, share};
use pacegate_testkit::figures::{figure, verdict};

const RUNS: usize = 500;
/// These come first and are not counted, since they give each table and index its first pages.
const FIRST_RUNS: usize = 10;
const MAX_KB: f64 = 100.0;
/// One run a job, so that each pays for a whole job, request and manifest.
pub(crate) const CONFIG: &str = r#"
[budget.smooth]
fps = 60
[scenario.walk]
command = ["build/game", "--preset", "{preset}"]
presets = ["smooth"]
seconds = 60
repeats = 1
"#;

pub(crate) fn run(size: f64) -> bool {
    let runs = share(RUNS, size);
    println!(
        "{runs} jobs of one 60 s run at 60 Hz with {} metrics, one in ten of them stuttering",
        game::METRICS
    );
    let site = Site::start(1, "");
    let agent = Agent::enrol(&site, 1, &[]);
    game::add_project(site.lab(), CONFIG, FIRST_RUNS + runs);
    let bytes = || {
        site.settle();
        site.lab().sql("VACUUM");
        let sizes = site
            .lab()
            .sql("SELECT json_object_agg(relname, pg_total_relation_size(relid)) FROM pg_stat_user_tables");
        serde_json::from_str::<BTreeMap<String, f64>>(&sizes).unwrap()
    };
    let measure = |age: usize| {
        site.lab().json(&format!("submit game --ref main~{age}"));
        assert!(agent.carry_out(&agent.take().unwrap(), age % 10 == 5));
    };
    (runs..FIRST_RUNS + runs).rev().for_each(measure);
    let before = bytes();
    (0..runs).rev().for_each(measure);
    let judged =
        "SELECT count(*) FROM verdicts JOIN digests USING (run_id) WHERE outcome IN ('pass', 'fail')";
    assert_eq!(site.number(judged), (FIRST_RUNS + runs) as f64);
    assert!(site.number("SELECT count(*) FROM points") >= (game::METRICS * (FIRST_RUNS + runs)) as f64);

    let captures =
        "FROM artifacts JOIN blobs USING (sha256) JOIN blob_chunks USING (sha256) WHERE path LIKE '%.jsonl'";
    let mean_kb = |bytes: &str| site.number(&format!("SELECT avg({bytes}) / 1000 {captures}"));
    figure("A capture as the game wrote it", mean_kb("size"), "KB");
    figure("The same as it is stored", mean_kb("length(data)"), "KB");
    let after = bytes();
    let grown = after
        .iter()
        .map(|(table, bytes)| (table, (bytes - before[table]) / 1000.0 / runs as f64))
        .collect_vec();
    for (table, kilobytes) in grown.iter().filter(|it| it.1 >= 1.0) {
        figure(&format!("In `{table}`"), *kilobytes, "KB");
    }
    verdict("A run, in all tables and indexes", grown.iter().map(|it| it.1).sum(), "KB", MAX_KB)
}
