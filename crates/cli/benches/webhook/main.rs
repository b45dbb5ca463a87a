//! How fast deliveries are acknowledged, and how soon an idle agent has its job.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use pacegate_github::WebhookSecret;
use pacegate_testkit::figures::{figure, verdict};
use pacegate_testkit::studio::Studio;
use pacegate_testkit::*;
use serde_json::{Map, Value, json};

const PER_SECOND: u32 = 200;
const DELIVERIES: u32 = 30 * PER_SECOND;
/// One in so many has to be acted on, beside the intake. The others are ignored on arrival.
const ACTED_ON: u32 = 10;
const MAX_P99_MS: f64 = 20.0;
const DISPATCHES: usize = 30;
const MAX_PICKUP_MS: f64 = 100.0;

fn main() -> ExitCode {
    let studio = Studio::new(Lab::as_installed(""));
    let met = [acknowledgement(&studio), pickup(&studio)];
    if met.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn acknowledgement(studio: &Studio) -> bool {
    let lab = &studio.lab;
    assert_eq!(lab.sql("SELECT current_setting('fsync'), current_setting('synchronous_commit')"), "on|on");
    lab.sql("CREATE TABLE bare (guid text PRIMARY KEY, body bytea NOT NULL)");
    let secret = WebhookSecret::new(github::SECRET.to_owned()).unwrap();
    let signed = ["success", "cancelled"]
        .map(|conclusion| typical_delivery(studio, conclusion))
        .map(|body| (secret.sign(body.as_bytes()), body));
    let body = &signed[0].1;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();

    let socket = lab.path("data/postgres");
    let url =
        format!("postgres:///postgres?host={}&port=5432&user=pacegate&sslmode=disable", socket.display());
    let db = runtime.block_on(sqlx::PgPool::connect(&url)).unwrap();
    let bare = runtime.block_on(open_loop(|number| {
        let (insert, db) = (sqlx::query("INSERT INTO bare VALUES ($1, $2)"), db.clone());
        let insert = insert.bind(number.to_string()).bind(body.as_bytes().to_vec());
        async move { assert_eq!(insert.execute(&db).await.unwrap().rows_affected(), 1) }
    }));

    // GitHub opens a connection for each delivery.
    let http = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap();
    let ours = runtime.block_on(open_loop(|number| {
        let (signature, body) = &signed[usize::from(number % ACTED_ON == 0)];
        let request =
            http.post(format!("{}/github/webhook", lab.url)).header("X-GitHub-Event", "workflow_run");
        let request = request
            .header("X-GitHub-Delivery", number)
            .header("X-Hub-Signature-256", signature)
            .body(body.clone());
        async move { assert_eq!(request.send().await.unwrap().status(), 202) }
    }));
    let backlog: f64 = lab.sql("SELECT count(*) FROM deliveries WHERE state = 'pending'").parse().unwrap();
    let handled = || lab.sql("SELECT count(*) FROM deliveries WHERE state = 'ignored'");
    eventually("all to be acted on", || (handled() == DELIVERIES.to_string()).then_some(()));

    println!(
        "{DELIVERIES} deliveries of {} KiB, {PER_SECOND} a second, each timed from when it was due:",
        body.len() >> 10
    );
    figure("Stored and acknowledged, median", percentile(&ours, 50), "ms");
    let is_met = verdict("Stored and acknowledged, p99", percentile(&ours, 99), "ms", MAX_P99_MS);
    figure("Peer: a bare insert, median", percentile(&bare, 50), "ms");
    figure("Peer: a bare insert, p99", percentile(&bare, 99), "ms");
    figure("Not yet acted on at the end", backlog, "deliveries");
    is_met
}

/// Most of what an App hears: another workflow's run, in a payload that is largely URLs.
fn typical_delivery(studio: &Studio, conclusion: &str) -> String {
    let run = studio.github.start_run(&studio.root, json!({}));
    let links = (0..260).map(|n| {
        (
            format!("link{n}_url"),
            json!(format!("https://api.github.com/repos/studio/game/{:x}{{/number}}", n * 7919)),
        )
    });
    let repository =
        github::merged(Value::Object(links.collect::<Map<_, _>>()), &json!({ "full_name": "studio/game" }));
    let run = github::merged(run.run, &json!({ "event": "push", "conclusion": conclusion }));
    json!({ "action": "completed", "workflow_run": run, "repository": repository, "installation": {} })
        .to_string()
}

/// Starts each on time, whatever has become of those before it. Returns their milliseconds.
async fn open_loop<Work: Future<Output = ()> + Send + 'static>(work: impl Fn(u32) -> Work) -> Vec<f64> {
    let (start, mut tasks) = (Instant::now(), tokio::task::JoinSet::new());
    for number in 0..DELIVERIES {
        let (due, work) = (start + Duration::from_secs(1) * number / PER_SECOND, work(number));
        tokio::time::sleep_until(due.into()).await;
        tasks.spawn(async move {
            work.await;
            due.elapsed().as_secs_f64() * 1000.0
        });
    }
    tasks.join_all().await
}

fn pickup(studio: &Studio) -> bool {
    let Studio { lab, github, repo, .. } = studio;
    let peer = Repo::create(&lab.path("peer"));
    let token = github.workflow_token(json!({ "contents": "read" }));
    let remote =
        format!("{}/studio/game.git", github.url.replace("//", &format!("//x-access-token:{token}@")));
    let (mut ours, mut at_once, mut fetches) = (Vec::new(), Vec::new(), Vec::new());
    // The first fills the mirrors.
    for number in 0..=DISPATCHES + DISPATCHES / 3 {
        let sha = repo.write("number", &number.to_string()).commit("Change");
        let started = Instant::now();
        peer.git(&format!("fetch {remote} +refs/heads/*:refs/remotes/*"));
        fetches.push(started.elapsed().as_secs_f64() * 1000.0);
        let run = github.start_run(&sha, json!({}));
        let guid = github.send("workflow_dispatch", &run.dispatch);
        let (gap, times) = if number <= DISPATCHES { (1, &mut ours) } else { (0, &mut at_once) };
        std::thread::sleep(Duration::from_secs(gap));

        let known_at = Utc::now();
        github.send_run("requested", &run, json!({}));
        std::thread::sleep(Duration::from_secs(1));
        lab.wait_for(&studio.job_of(&guid)["id"]);
        let log = read(lab.path("daemon.log"));
        let taken = log.lines().rfind(|line| line.contains("job taken") && line.contains(&sha[..8])).unwrap();
        let taken_at: DateTime<Utc> = taken.split(' ').next().unwrap().parse().unwrap();
        times.push((taken_at - known_at).as_seconds_f64() * 1000.0);
        studio.checks(&sha, "id");
    }
    println!("From sending the event that names a new commit until the agent has its job:");
    figure("A second after its dispatch, median", percentile(&ours[1..], 50), "ms");
    let is_met =
        verdict("A second after its dispatch, slowest", percentile(&ours[1..], 100), "ms", MAX_PICKUP_MS);
    let at_once =
        verdict("With its dispatch, fetch included, median", percentile(&at_once, 50), "ms", MAX_PICKUP_MS);
    figure("Peer: a bare git fetch of it, median", percentile(&fetches[1..], 50), "ms");
    is_met && at_once
}

fn percentile(values: &[f64], percent: usize) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}
