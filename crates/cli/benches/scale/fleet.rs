//! Two servers hand many jobs to many agents.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::site::Site;
use crate::{game, share};
use pacegate_testkit::Ran;
use pacegate_testkit::figures::{figure, verdict};

const AGENTS: usize = 200;
const JOBS: usize = 10_000;
const TARGETS: usize = 10;
const COMMITS_A_REQUEST: usize = 50;
/// A server refuses more.
const MAX_OPEN_JOBS: usize = 5000;
/// With no job ending for this long, the rest count as lost.
const PATIENCE: Duration = Duration::from_secs(60);
/// How often a stock Postgres vacuums. The private cluster, made for one host, waits half an hour.
const USUAL_NAPTIME: Duration = Duration::from_secs(60);
const CONFIG: &str = r#"
[budget.smooth]
fps = 60
min_seconds = 0.5
min_frames = 10
[scenario.walk]
command = ["build/game"]
presets = ["smooth"]
seconds = 1
repeats = 1
"#;

/// Pairs of a line's name and a query that counts what should not be there.
const AUDITS: [(&str, &str); 4] = [
    ("Database: jobs that did not pass", "SELECT count(*) FROM jobs WHERE outcome IS DISTINCT FROM 'pass'"),
    (
        "Database: not one lease, run and end",
        "SELECT count(*) FROM jobs j WHERE (1, 1, 1) <> ((SELECT count(*) FROM leases WHERE job_id = j.id),
             (SELECT count(*) FROM runs r JOIN verdicts ON run_id = r.id WHERE job_id = j.id),
             (SELECT count(*) FROM events WHERE job_id = j.id AND message LIKE 'Ended as%'))",
    ),
    (
        "Database: leases that overlap on a host",
        "SELECT count(*) FROM (
             SELECT started_at < lag(coalesce(ended_at, 'infinity')) OVER (PARTITION BY host_id ORDER BY id) AS overlaps FROM leases
         ) leases WHERE leases.overlaps",
    ),
    ("Database: hosts that got no job", "SELECT count(*) FROM hosts WHERE id NOT IN (SELECT host_id FROM leases)"),
];

struct Taken {
    job_id: i64,
    host: String,
    was_undisputed: bool,
}

/// Ends the waiting once every job is done, or none has been for a while.
struct Progress {
    done: AtomicUsize,
    total: usize,
}

pub(crate) fn run(size: f64) -> bool {
    let commits = share(JOBS, size).div_ceil(TARGETS);
    let (agents, total) = (share(AGENTS, size), commits * TARGETS);
    println!("two servers, {agents} agents, {total} jobs");
    // Without affinity, or each target's jobs would wait for one host.
    let mut site = Site::start(2, "--affinity-wait 0s");
    let targets: String = (0..TARGETS).map(|number| format!("[target.t{number}]\n")).collect();
    game::add_project(site.lab(), &format!("{CONFIG}{targets}"), commits);
    let agents = (1..=agents).map(|number| Agent::enrol(&site, number, &[])).collect_vec();

    let (progress, started) = (Progress { done: 0.into(), total }, Instant::now());
    let mut vacuum = site.psql("VACUUM ANALYZE");
    let (submitted, taken) = thread::scope(|scope| {
        let (_working, has_ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while has_ended.recv_timeout(USUAL_NAPTIME) == Err(mpsc::RecvTimeoutError::Timeout) {
                assert_eq!(Ran::of(&mut vacuum).code, 0);
            }
        });
        let (mut submitted, head_start) = (BTreeSet::new(), commits.min(MAX_OPEN_JOBS / TARGETS));
        submit(&site, commits, 0..head_start, &progress, &mut submitted);
        let workers = agents.iter().map(|agent| scope.spawn(|| work(agent, &progress))).collect_vec();
        submit(&site, commits, head_start..commits, &progress, &mut submitted);
        progress.wait_for(total);
        let seconds = started.elapsed().as_secs_f64();
        figure("From the first request to the last end", seconds, "s");
        figure("Jobs a second", progress.done.load(Ordering::Relaxed) as f64 / seconds, "");
        figure("The first server's peak", site.mebibytes("VmHWM"), "MiB");
        figure("And afterwards", site.mebibytes("VmRSS"), "MiB");
        progress.done.store(total, Ordering::Relaxed);
        // It ends the long polls.
        site.servers.iter_mut().for_each(|lab| _ = lab.stop());
        (submitted, workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect_vec())
    });
    audit(&site, total, &submitted, &taken)
}

fn work(agent: &Agent, progress: &Progress) -> Vec<Taken> {
    let mut taken = Vec::new();
    while progress.done.load(Ordering::Relaxed) < progress.total {
        let Some(job) = agent.take() else { continue };
        let was_undisputed = agent.carry_out(&job, false);
        taken.push(Taken { job_id: job.job_id.0, host: agent.name.clone(), was_undisputed });
        progress.done.fetch_add(1, Ordering::Relaxed);
    }
    taken
}

/// Backfills through each server in turn, and keeps the queue as full as it may be.
fn submit(
    site: &Site,
    commits: usize,
    part: Range<usize>,
    progress: &Progress,
    submitted: &mut BTreeSet<i64>,
) {
    for (turn, first) in part.clone().step_by(COMMITS_A_REQUEST).enumerate() {
        let end = part.end.min(first + COMMITS_A_REQUEST);
        if !progress.wait_for((end * TARGETS).saturating_sub(MAX_OPEN_JOBS)) {
            break;
        }
        let request = json!({ "ref": format!("main~{}", commits - end), "range": { "last": end - first } });
        let jobs: Vec<Value> = site.admin(turn).post("projects/game/jobs", &request).unwrap();
        submitted.extend(jobs.iter().map(|job| job["id"].as_i64().unwrap()));
    }
}

impl Progress {
    fn wait_for(&self, wanted: usize) -> bool {
        let (mut seen, mut since) = (0, Instant::now());
        while seen < wanted && since.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(50));
            let done = self.done.load(Ordering::Relaxed);
            if done > seen {
                (seen, since) = (done, Instant::now());
            }
        }
        seen >= wanted
    }
}

fn audit(site: &Site, total: usize, submitted: &BTreeSet<i64>, taken: &[Taken]) -> bool {
    let got: BTreeSet<i64> = taken.iter().map(|it| it.job_id).collect();
    let told: BTreeSet<String> = taken.iter().map(|it| format!("{}|{}", it.job_id, it.host)).collect();
    let leases = site.lab().sql("SELECT job_id, name FROM leases JOIN hosts ON hosts.id = host_id");
    let stored: BTreeSet<String> = leases.lines().map(String::from).collect();
    let counts = [
        ("Agents: jobs that nobody got", total - got.intersection(submitted).count()),
        ("Agents: jobs that were handed out again", taken.len() - got.len()),
        ("Agents: their host had another job", taken.iter().filter(|it| !it.was_undisputed).count()),
        ("Leases that only one side knows of", told.symmetric_difference(&stored).count()),
    ];
    let audits = AUDITS.map(|(what, query)| (what, site.number(query) as usize));
    let met = counts.into_iter().chain(audits).map(|(what, count)| verdict(what, count as f64, "jobs", 0.0));
    !met.collect_vec().contains(&false)
}
