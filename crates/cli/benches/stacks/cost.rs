//! What sampling costs, beside the same run with `stacks = false` and with `perf record` at the same rate.

use std::path::Path;

use pacegate_frames::sampling::Sampling;
use pacegate_testkit::figures::{figure, verdict};
use pacegate_testkit::*;
use serde_json::Value;

use crate::desk::{Desk, INJECTED, scenario};
use crate::meter;

const MAX_ADDED_PERCENT: f64 = 1.0;
const MAX_MIB: f64 = 128.0;
const MAX_KB: f64 = 500.0;
const SAMPLER: &str = "pace-sampler";
const UNSAMPLED: &str = "stacks = false\n";
const CPU_SECONDS: u32 = 10;
/// No run fails at this rate, so none is launched again for its stacks.
const LOW_FPS: u32 = 1;
const ROUNDS: usize = 21;
/// The median of 21 values lies between the sixth from each end with a chance of 97%.
const BOUND: usize = 5;
/// With the arguments of `steady.c`.
const LOADS: [(&str, [&str; 3]); 2] = [
    ("A short frame on one thread", ["130", "2", "0"]),
    ("A frame that hands 20 jobs to two workers", ["120", "6", "20"]),
];
const TOOLS: [&str; 3] = ["bare", "ours", "perf"];

pub(crate) fn run() -> Vec<bool> {
    let (is_cheaper, perf) = cpu_time();
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/stacks");
    let steady = games::compile(&sources, "steady.c -g -pthread", "steady").display().to_string();
    let mut met = vec![is_cheaper];
    for (what, arguments) in LOADS {
        println!("{what}, uncapped, in {ROUNDS} rounds:");
        met.extend(frame_time(&[&[&*steady], &arguments[..]].concat(), &perf));
    }
    met.extend([memory(), size()]);
    met
}

/// Also returns the peer's command.
fn cpu_time() -> (bool, String) {
    let (game, frames) = (games::game("skirmish"), (CPU_SECONDS * 60).to_string());
    let command = [&*game, "compute", "2", &frames];
    let desk = Desk::new("cpu-ours");
    let ours = meter::watch(&mut desk.run(60, &scenario("game", &command, INJECTED)), SAMPLER, "skirmish");
    let sampling = desk.sampling("game");

    let rate = 1000.0 / sampling.interval_ms.unwrap();
    let perf = format!("perf record -q -N -o perf.data -e cpu-clock -F {rate:.0} --call-graph dwarf --");
    let desk = Desk::new("cpu-perf");
    let peers = scenario("game", &behind(&perf, &command), &format!("{INJECTED}{UNSAMPLED}"));
    let peer = meter::watch(&mut desk.run(60, &peers), "perf", "skirmish");
    // Inlined calls and lines would cost the peer far more.
    let report_ms = meter::whole_ms(pacegate("perf", &desk.0).args([
        "report",
        "-i",
        "perf.data",
        "--stdio",
        "--no-inline",
    ]));
    std::fs::remove_dir_all(&desk.0).unwrap();

    println!("CPU time for {CPU_SECONDS} s of the C++ game, at {rate:.0} samples a second:");
    figure("Peer: perf record, during play", peer.playing_ms, "ms");
    figure("The sampler, during play", ours.playing_ms, "ms");
    figure("Peer: with perf report afterwards", peer.total_ms + report_ms, "ms");
    let is_met = verdict(
        "The sampler, with symbols afterwards",
        ours.total_ms,
        "ms",
        (peer.total_ms + report_ms).floor(),
    );
    print_losses(&[sampling]);
    (is_met, perf)
}

fn behind<'a>(launcher: &'a str, command: &[&'a str]) -> Vec<&'a str> {
    launcher.split(' ').chain(command.iter().copied()).collect()
}

/// The machine's speed drifts, so each tool is set against the bare program of its own short round.
fn frame_time(command: &[&str], perf: &str) -> [bool; 2] {
    let desk = Desk::new(&format!("frames-{}", command[3]));
    let commands = [command.to_vec(), command.to_vec(), behind(perf, command)];
    // Each tool takes each place in a round equally often.
    let name = |round: usize, tool: usize| format!("r{round:02}-{}-{}", (round + tool) % 3, TOOLS[tool]);
    let scenario_of = |round, tool: usize| {
        scenario(
            &name(round, tool),
            &commands[tool],
            &format!("seconds = 0.1\n{}", [UNSAMPLED, "", UNSAMPLED][tool]),
        )
    };
    let scenarios: String = (0..ROUNDS * 3).map(|place| scenario_of(place / 3, place % 3)).collect();
    Ran::of(&mut desk.run(LOW_FPS, &scenarios)).json();
    let rounds: Vec<[Vec<f64>; 3]> = (0..ROUNDS)
        .map(|round| [0, 1, 2].map(|tool| intervals(&desk.run_folder(&name(round, tool)))))
        .collect();

    let added = |tool: usize| {
        sorted(rounds.iter().map(|round| (usual_ms(&round[tool]) / usual_ms(&round[0]) - 1.0) * 100.0))
    };
    let bounds =
        |added: &[f64]| println!("    between {:.2} and {:.2} %", added[BOUND], added[ROUNDS - 1 - BOUND]);
    let (ours, peer) = (added(1), added(2));
    figure("The bare program", sorted(rounds.iter().map(|round| usual_ms(&round[0])))[ROUNDS / 2], "ms");
    figure("Peer: perf record adds", peer[ROUNDS / 2], "%");
    bounds(&peer);
    let is_cheap = verdict("Sampling adds", ours[ROUNDS / 2], "%", MAX_ADDED_PERCENT);
    bounds(&ours);

    let [bare, ours, peer] =
        [0, 1, 2].map(|tool| rounds.iter().map(|round| hitches(&round[tool])).sum::<f64>());
    figure("Frames of twice the usual time, bare", bare, "frames");
    figure("Peer: with perf record", peer, "frames");
    // The machine makes hitches of its own, and two counts of them differ by up to twice the root of their sum.
    let is_smooth = verdict("With sampling", ours, "frames", (bare + 2.0 * (bare + ours).sqrt()).floor());
    print_losses(&(0..ROUNDS).map(|round| desk.sampling(&name(round, 1))).collect::<Vec<_>>());
    [is_cheap, is_smooth]
}

/// As the program timed them, from the shortest to the longest.
fn intervals(run: &Path) -> Vec<f64> {
    let capture = read(run.join("capture.jsonl"));
    let interval = |line| serde_json::from_str::<Value>(line).unwrap()["interval_ms"].as_f64().unwrap();
    // The first third is the warm-up.
    let intervals = sorted(capture.lines().skip(capture.lines().count() / 3).map(interval));
    assert!(!intervals.is_empty(), "{} has no frames: {}", run.display(), read(run.join("game.log")));
    intervals
}

/// The mean without the longest twentieth. A median would miss a cost that falls on fewer than half the frames.
fn usual_ms(intervals: &[f64]) -> f64 {
    let kept = &intervals[..intervals.len() - intervals.len() / 20];
    kept.iter().sum::<f64>() / kept.len() as f64
}

fn hitches(intervals: &[f64]) -> f64 {
    intervals.iter().filter(|ms| **ms > 2.0 * intervals[intervals.len() / 2]).count() as f64
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn memory() -> bool {
    let (desk, game) = (Desk::new("memory"), games::game("skirmish"));
    let crowded = scenario("game", &[&game, "none", "1", "9999", "64"], "capture = 'inject'\nseconds = 8");
    let used = meter::watch(&mut desk.run(60, &crowded), SAMPLER, "skirmish");
    println!("The C++ game with 64 busy threads:");
    let is_met = verdict("The sampler's peak resident memory", used.peak_mib, "MiB", MAX_MIB);
    print_losses(&[desk.sampling("game")]);
    is_met
}

fn size() -> bool {
    let (desk, game) = (Desk::new("size"), games::game("skirmish"));
    let minute = scenario("game", &[&game, "compute", "2", "9999"], "capture = 'inject'\nseconds = 60");
    let used = meter::watch(&mut desk.run(60, &minute), SAMPLER, "skirmish");
    let sampling = desk.sampling("game");
    let bytes = desk.run_folder("game").join("stacks.json.zst").metadata().unwrap().len();
    println!("60 s of the C++ game, with two hitches a second:");
    figure("The sampler's peak resident memory", used.peak_mib, "MiB");
    let is_met = verdict("Its stacks", bytes as f64 / 1000.0, "KB", MAX_KB);
    print_losses(&[sampling]);
    is_met
}

/// A sampler that skips its work is cheap, so each figure stands beside what was skipped.
fn print_losses(runs: &[Sampling]) {
    let sum = |pick: fn(&Sampling) -> u64| runs.iter().map(pick).sum::<u64>();
    println!("    {} samples were taken, and {} lost", sum(|it| it.samples), sum(|it| it.lost_samples));
    if let Some(gap) = runs.iter().find_map(|it| it.gaps.first()) {
        println!("    {} of {} runs had a gap: {gap}", sum(|it| u64::from(!it.gaps.is_empty())), runs.len());
    }
}
