//! How long each page and list takes with a million runs stored.

use std::time::Instant;

use itertools::Itertools;
use reqwest::blocking::Client;
use serde_json::Value;

use crate::population::{self, Real};
use crate::site::Site;
use crate::{game, memory, share};
use pacegate_testkit::figures::figure;

const RUNS: usize = 1_000_000;
const TREND_COMMITS: usize = 10_000;
const MAX_TREND_MS: f64 = 50.0;
const MAX_MS: f64 = 100.0;
/// The first is among them, with nothing cached.
const ROUNDS: usize = 40;
const ONE_TREND: &str = "scenario=walk&preset=smooth&host=rig-1";
/// Each is a page, and also a route of the API.
const TWINS: &str = "/jobs /jobs?project=game /jobs?project=retired /jobs?host=rig-1 /jobs?host=rig-1&project=retired /jobs?state=queued
    /jobs?state=running /jobs?state=finished&before={old_job} /jobs/{job} /jobs/{queued_job} /jobs/{comparison}/comparison /runs/{run}
    /hosts /hosts/rig-1 /regressions /regressions?project=game&state=new /regressions/1 /bisections/1 /uploads /uploads?project=retired
    /uploads/{upload} /deliveries /deliveries?state=rejected /github /projects/game/diff?before={good}&after={bad}&{one}";
const PAGES: &str = "/ /projects/game /projects/retired /projects/game?metric=hitches_per_minute&before=100 /projects/game?host=rig-2
    /projects/game?metric=draws_max /projects/game?branch=side /projects/game?commits={commits} /projects/game/badge.svg /storage /audit /metrics";
const API: &str = "/projects /projects/game /projects/game/trends /projects/game/trends?branch=side /projects/game/trends?commits={commits}
    /projects/game/metrics /projects/game/trends.csv?commits=60 /projects/game/suggested-budgets /projects/game/mutes /projects/game/triggers /projects/game/waivers
    /jobs/{job}/log /jobs/{job}/report /jobs/{job}/artifacts /runs/{run}/explain /runs/{run}/view /bisections /tokens /audit /storage /alerts";
const FOR_LIMITED_READER: &str =
    "/ /projects/demo /jobs /jobs?state=finished /jobs?state=queued /regressions /uploads /api/v1/projects
    /api/v1/jobs /api/v1/jobs?host=rig-1 /api/v1/regressions /api/v1/bisections /api/v1/uploads";

pub(crate) fn run(size: f64) -> bool {
    let (runs, commits) = (share(RUNS, size), share(TREND_COMMITS, size));
    println!("{} metrics of each of {runs} runs, and each page asked for {ROUNDS} times", game::METRICS);
    let (mut site, started) = (Site::start(1, "--host-timeout 24h --rate-limit 1000000"), Instant::now());
    let real = population::fill(&mut site, runs);
    figure("Filling the database", started.elapsed().as_secs_f64(), "s");
    figure("Its size", site.number("SELECT pg_database_size(current_database()) / 1e9"), "GB");
    let measured = "SELECT count(*) FROM points WHERE series_id IN (SELECT id FROM series WHERE metric = 'interval_p95_ms')";
    assert!(site.number(measured) >= runs as f64);
    assert!(site.number("SELECT count(*) FROM points") >= (game::METRICS * runs) as f64);

    let admin = Reader::new(&site, site.lab().token(), &real, commits);
    let mut met = admin.are_fast("/projects/game?commits={commits}&{one}", "", MAX_TREND_MS);
    met &= admin.are_fast("/projects/game/trends?commits={commits}&{one}", "/api/v1", MAX_TREND_MS);
    met &= admin.are_fast(
        "/projects/game/trends?metric=soldiers_min&commits={commits}&{one}",
        "/api/v1",
        MAX_TREND_MS,
    );
    check_trend(&site, commits);
    for (paths, prefix) in [(PAGES, ""), (TWINS, ""), (TWINS, "/api/v1"), (API, "/api/v1")] {
        met &= admin.are_fast(paths, prefix, MAX_MS);
    }
    println!("  For a reader who is limited to two quiet projects:");
    let token =
        site.lab().cli("token create limited --role viewer --project demo,retired").stdout.trim().to_owned();
    met &= Reader::new(&site, token, &real, commits).are_fast(FOR_LIMITED_READER, "", MAX_MS);
    met & memory::is_small_when_idle(&site, "Idle server, afterwards")
}

/// A fast answer must still cover the commits, and have their highest run.
fn check_trend(site: &Site, commits: usize) {
    let trends = site.lab().api(&format!("projects/game/trends?commits={commits}&{ONE_TREND}"));
    let points = trends[0]["points"].as_array().unwrap();
    let covered = trends[0]["thinned"]["commits"].as_u64();
    let positions = points.iter().map(|point| point["position"].as_u64().unwrap()).dedup().collect_vec();
    assert_eq!(positions[positions.len() - 1] - positions[0] + 1, commits as u64);
    assert_eq!(covered.unwrap_or(positions.len() as u64), commits as u64);
    let highest = site.number(&format!(
        "SELECT max(value) FROM points JOIN series s ON s.id = series_id JOIN epochs e ON e.id = epoch_id JOIN hosts h ON h.id = host_id
         WHERE (metric, scenario, preset, h.name) = ('interval_p95_ms', 'walk', 'smooth', 'rig-1') AND position >= {}",
        positions[0]
    ));
    assert!(points.iter().any(|point| point["value"] == highest));
}

struct Reader<'s> {
    site: &'s Site,
    http: Client,
    token: String,
    blanks: Vec<(&'static str, String)>,
}

impl<'s> Reader<'s> {
    fn new(site: &'s Site, token: String, real: &Real, commits: usize) -> Self {
        let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
        let blanks = vec![
            ("{job}", text(&real.failed_job["id"])),
            ("{run}", text(&real.failed_job["runs"][0]["id"])),
            ("{bad}", text(&real.failed_job["sha"])),
            ("{good}", real.good_sha.clone()),
            ("{comparison}", text(&real.comparison_id)),
            ("{upload}", text(&real.upload_id)),
            ("{queued_job}", site.lab().sql("SELECT max(id) FROM jobs WHERE state = 'queued'")),
            ("{old_job}", site.lab().sql("SELECT id FROM jobs ORDER BY id OFFSET 500 LIMIT 1")),
            ("{commits}", commits.to_string()),
            ("{one}", ONE_TREND.to_owned()),
        ];
        let http = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
        Self { site, http, token, blanks }
    }

    fn are_fast(&self, paths: &str, prefix: &str, target_ms: f64) -> bool {
        let met = paths.split_whitespace().map(|path| self.is_fast(&format!("{prefix}{path}"), target_ms));
        !met.collect_vec().contains(&false)
    }

    fn is_fast(&self, path: &str, target_ms: f64) -> bool {
        let filled =
            self.blanks.iter().fold(path.to_owned(), |path, (blank, value)| path.replace(blank, value));
        let mut kilobytes = 0;
        let rounds = (0..ROUNDS).map(|_| {
            let started = Instant::now();
            let response = self
                .http
                .get(format!("{}{filled}", self.site.lab().url))
                .bearer_auth(&self.token)
                .send()
                .unwrap();
            assert_eq!(response.status(), 200, "{filled}: {}", response.text().unwrap());
            kilobytes = response.bytes().unwrap().len().div_ceil(1000);
            started.elapsed().as_secs_f64() * 1000.0
        });
        let times = rounds.sorted_by(f64::total_cmp).collect_vec();
        let [median, p95, slowest] = [50, 95, 100].map(|percent| times[(ROUNDS * percent).div_ceil(100) - 1]);
        let is_met = p95 <= target_ms;
        println!(
            "  p95 {p95:6.1} ms, target {target_ms:3}: {:6}  median {median:5.1}, slowest {slowest:5.1}, {kilobytes:4} KB  {path}",
            if is_met { "met" } else { "MISSED" }
        );
        is_met
    }
}
