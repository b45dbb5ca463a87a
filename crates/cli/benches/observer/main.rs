//! How true the figures of a game's processes are, what watching costs a run, and how often it spoils a quiet one.

mod accuracy;
mod meter;

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use meter::{Meter, SAMPLER, own_thread_seconds, pids};
use pacegate_testkit::figures::{figure, verdict};
use pacegate_testkit::*;
use serde_json::Value;

const PROCESSES: usize = 500;
const RUN: Duration = Duration::from_secs(60);
const MAX_CPU_MS_PER_SECOND: f64 = 1.0;
const MAX_AGENT_MIB: f64 = 20.0;
const MAX_FALSE_SPOILS: usize = 1;

/// `paced` and `flat-out` load the machine in the two ways that are hardest to account for.
const SCENARIOS: &str = r#"
[budget.any]
fps = 1
min_seconds = 0.1
min_frames = 5

[scenario.long]
command = ["sh", "-c", "touch started; exec glxgears"]
capture = "inject"
fps_limit = 60
presets = ["any"]
seconds = 60
repeats = 1
cache = "cold"

[scenario.paced]
command = ["glxgears"]
capture = "inject"
fps_limit = 60
presets = ["any"]
seconds = 1
repeats = 25
cache = "cold"

[scenario.flat-out]
command = ["sh", "game.sh", "{preset}"]
presets = ["any"]
seconds = 0.2
repeats = 25
cache = "cold"
"#;

fn main() -> ExitCode {
    let accurate = accuracy::run();
    let mut lab = Lab::as_installed("--strict");
    lab.repo()
        .write("pacegate.toml", SCENARIOS)
        .game(&format!("timeout 2 glxgears; {SMOOTH}"))
        .commit("Gears");
    lab.add_project();
    lab.wait_until("rig", "qualified");
    let sleeper = |_| Process(Command::new("sleep").arg("3600").spawn().unwrap());
    let _crowd: Vec<Process> = (pids().len()..PROCESSES).map(sleeper).collect();

    let met = [accurate, cost(&lab), false_spoils(&lab)].concat();
    lab.stop();
    if met.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn cost(lab: &Lab) -> Vec<bool> {
    lab.json("submit game --scenario long");
    eventually("the game", || lab.path("data/agent/work/game/tree/started").exists().then_some(()));
    let meter = Meter::start(lab);
    let (started, peer_before) = (Instant::now(), own_thread_seconds());
    let mut scans = 0;
    while started.elapsed() < RUN {
        std::hint::black_box(scan_every_executable());
        scans += 1;
        std::thread::sleep((Duration::from_secs(scans)).saturating_sub(started.elapsed()));
    }
    let per_second = |seconds: f64| seconds * 1000.0 / started.elapsed().as_secs_f64();
    let peer = per_second(own_thread_seconds() - peer_before);
    let parts: Vec<_> = meter.used().into_iter().map(|(part, seconds)| (part, per_second(seconds))).collect();
    let job = lab.api("jobs/1");
    assert!(job["runs"][0].is_null(), "the run ended before the measuring did: {job}");

    println!("During a {} s run, with {} processes:", RUN.as_secs(), pids().len());
    parts.iter().for_each(|(part, cost)| figure(part, *cost, "CPU-ms/s"));
    let total = parts.iter().filter(|(part, _)| *part != SAMPLER).map(|(_, cost)| cost).sum();
    let cheap = verdict("pacegate in all, but for the sampler", total, "CPU-ms/s", MAX_CPU_MS_PER_SECOND);
    figure("Peer: every /proc/*/exe each second", peer, "CPU-ms/s");
    assert_eq!(lab.wait_for(&job["id"])["outcome"], "pass");
    vec![cheap]
}

/// The method of Standard of Iron's monitor, without the cost of its Python.
fn scan_every_executable() -> Vec<std::path::PathBuf> {
    pids().into_iter().filter_map(|pid| std::fs::read_link(format!("/proc/{pid}/exe")).ok()).collect()
}

fn false_spoils(lab: &Lab) -> Vec<bool> {
    let (_, job) = lab.measure("--scenario paced,flat-out");
    let runs = job["runs"].as_array().unwrap();
    let (spoiled, others): (Vec<&Value>, Vec<&Value>) =
        runs.iter().partition(|run| run["outcome"] == "spoiled");
    assert!(others.len() == 50 && others.iter().all(|run| run["outcome"] != "invalid"), "{}", job["message"]);
    let highest = |reading: &str| {
        let timelines =
            others.iter().map(|run| lab.api(&format!("runs/{}", run["id"]))["record"]["timeline"].take());
        let samples = timelines.flat_map(|timeline| timeline["samples"].as_array().unwrap().clone());
        let whole = samples
            .filter(|it| it["to_seconds"].as_f64().unwrap() - it["from_seconds"].as_f64().unwrap() > 0.5);
        whole.filter_map(|sample| sample[reading].as_f64()).fold(0.0, f64::max)
    };
    println!("Over 50 short runs of glxgears, half paced and half flat out:");
    let rare = verdict("Spoiled, whatever the cause", spoiled.len() as f64, "runs", MAX_FALSE_SPOILS as f64);
    spoiled.iter().for_each(|run| println!("    {}", run["headline"].as_str().unwrap()));
    figure("Most foreign CPU in a clean second", highest("foreign_cores"), "cores");
    vec![
        rare,
        verdict("The agent's peak resident memory", Meter::start(lab).agent_peak_mib(), "MiB", MAX_AGENT_MIB),
    ]
}
