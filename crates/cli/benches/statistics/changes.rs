//! The change-point detector on labelled series, beside Apache Otava: its errors and its speed.

use std::fs::File;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use flate2::read::GzDecoder;
use itertools::Itertools;
use pacegate_analysis::changes::{Change, detect};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, from_value};

use crate::metrics::METRICS;

/// A change that is found so many points from its label is a match.
const MARGIN: usize = 2;
const LEAST_F1: f64 = 0.82;
const MAX_FALSE_ALARMS: f64 = 0.15;
/// For all of a project's series in 1,000 commits. It is what ten of the unchanged series give, rounded up.
pub(crate) const MAX_NOTIFICATIONS: f64 = 2.83;
const TIMED_POINTS: usize = 10_000;
const MAX_MS: f64 = 50.0;

struct Labelled {
    values: Vec<f64>,
    changes: Vec<usize>,
}

/// Whether every target is met. `python` must have `apache-otava`.
pub(crate) fn run(data: &Path, python: &Path) -> bool {
    let mut otava = Otava::start(python);
    let version = otava.ask(&[1.0; 10])["version"].as_str().unwrap().to_owned();
    println!("Change points, beside Apache Otava {version}: F1, and false alarms per 1,000 unchanged points");
    let mut is_met = true;
    for name in ["synthetic", "rtt", "ci-samples"] {
        let set = load(data, name);
        let ours = score(&set, |values| detect(values).changes.iter().map(|it| it.index).collect());
        let theirs = score(&set, |values| from_value(otava.ask(values)["changes"].take()).unwrap());
        println!(
            "  {name:<12}pacegate {:.3} {:6.3}    Otava {:.3} {:6.3}",
            ours.0, ours.1, theirs.0, theirs.1
        );
        if name == "synthetic" {
            is_met &= ours.0 >= LEAST_F1 && ours.1 <= MAX_FALSE_ALARMS;
        }
    }
    println!("  Target on synthetic, {LEAST_F1} and {MAX_FALSE_ALARMS}: {}", outcome(is_met));
    is_met &= race(&mut otava);
    otava.finish();

    is_met & replay(&load(data, "synthetic"))
}

/// Whether thirty series raise no more false notifications than ten did when every change was told.
fn replay(set: &[Labelled]) -> bool {
    let unchanged = set.iter().filter(|it| it.changes.is_empty()).collect_vec();
    let commits: usize = unchanged.iter().map(|it| it.values.len()).sum();
    let sightings =
        |it: &&Labelled| (1..=it.values.len()).flat_map(|seen| detect(&it.values[..seen]).changes).collect();
    let sightings: Vec<Vec<Change>> = unchanged.iter().map(sightings).collect();
    println!(
        "The unchanged synthetic series, replayed point by point, as if a project's series were independent"
    );
    let [.., most] = [1, 10, METRICS].map(|family| {
        let is_told = |it: &Change| it.strength >= Change::least_strength(family);
        let told: usize = sightings.iter().map(|all| notifications(all.iter().filter(|it| is_told(it)))).sum();
        let found = |values: &[f64]| detect(values).changes.into_iter().filter(is_told).map(|it| it.index).collect();
        let (rate, f1) = (per_mille(family * told, commits), score(set, found).0);
        println!("  {family:2} series: {rate:.3} false notifications per 1,000 commits ({told} seen), and F1 {f1:.3}");
        rate
    });
    let is_met = most <= MAX_NOTIFICATIONS;
    println!("  Target for {METRICS} series, {MAX_NOTIFICATIONS}: {}", outcome(is_met));
    is_met
}

fn load(data: &Path, name: &str) -> Vec<Labelled> {
    let file = File::open(data.join(format!("{name}.jsonl.gz"))).unwrap();
    let parse = |line: String| {
        let mut row: Value = serde_json::from_str(&line).unwrap();
        Labelled {
            values: from_value(row["values"].take()).unwrap(),
            changes: from_value(row["changes"].take()).unwrap(),
        }
    };
    BufReader::new(GzDecoder::new(file)).lines().map(Result::unwrap).map(parse).collect()
}

/// F1, and false alarms per 1,000 points of the series that have no change.
fn score(set: &[Labelled], mut find: impl FnMut(&[f64]) -> Vec<usize>) -> (f64, f64) {
    let (mut matched, mut listed, mut alarms, mut unchanged_points) = (0, 0, 0, 0);
    for series in set {
        let found = find(&series.values);
        matched += matches(&series.changes, &found);
        listed += series.changes.len() + found.len();
        if series.changes.is_empty() {
            alarms += found.len();
            unchanged_points += series.values.len();
        }
    }
    (2.0 * matched as f64 / listed as f64, per_mille(alarms, unchanged_points))
}

/// One to one. Giving each label the earliest match that is left gives the most.
fn matches(labels: &[usize], found: &[usize]) -> usize {
    let mut found = found.iter().peekable();
    let is_matched = |&&label: &&usize| {
        while found.next_if(|&&it| it + MARGIN < label).is_some() {}
        found.next_if(|&&it| it <= label + MARGIN).is_some()
    };
    labels.iter().sorted().filter(is_matched).count()
}

/// As the service does: once for each rise, though its place may move as points arrive.
fn notifications<'c>(sightings: impl Iterator<Item = &'c Change>) -> usize {
    let mut told = Vec::<&Change>::new();
    for change in sightings {
        let overlaps =
            |it: &&Change| change.earliest <= it.latest + MARGIN && it.earliest <= change.latest + MARGIN;
        if change.after.typical > change.before.typical && !told.iter().any(overlaps) {
            told.push(change);
        }
    }
    told.len()
}

/// Makes a point from its index and a number from 0 to 1.
type Shape = fn(usize, f64) -> f64;

fn race(otava: &mut Otava) -> bool {
    let shapes: [(&str, Shape); 8] = [
        ("ten steps", |index, chance| 16.0 + (index / 1000 % 2) as f64 + chance),
        ("a step every four points", |index, chance| 16.0 + (index / 4 % 7 * 9) as f64 + chance),
        ("noise", |_, chance| 16.0 + chance),
        ("a constant", |_, _| 16.0),
        ("a ramp", |index, chance| 16.0 + index as f64 + chance),
        ("two refresh intervals", |_, chance| if chance < 0.5 { 16.67 } else { 33.33 }),
        ("counts", |_, chance| (-3.0 * (1.0 - chance).ln()).floor()),
        ("counts that step often", |index, chance| (chance * (2 + index / 6 % 2 * 90) as f64).floor()),
    ];
    let mut random = StdRng::seed_from_u64(1);
    let series = shapes
        .map(|(name, point)| (name, (0..TIMED_POINTS).map(|it| point(it, random.random())).collect_vec()));
    let times = series.iter().map(|(name, values)| (name, median_ms(values))).collect_vec();
    let theirs = otava.ask(&series[0].1)["seconds"].as_f64().unwrap() * 1000.0;
    println!("{TIMED_POINTS} points");
    println!("  With {}: pacegate {:.1} ms, Otava {theirs:.0} ms", times[0].0, times[0].1);
    let (name, slowest) = times.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    let is_met = slowest <= MAX_MS;
    println!(
        "  The slowest of {} shapes, {name}: {slowest:.1} ms, target {MAX_MS}: {}",
        shapes.len(),
        outcome(is_met)
    );
    is_met
}

fn median_ms(values: &[f64]) -> f64 {
    let time = |_| {
        let started = Instant::now();
        std::hint::black_box(detect(std::hint::black_box(values)));
        started.elapsed()
    };
    (0..9).map(time).sorted().nth(4).unwrap().as_secs_f64() * 1000.0
}

fn per_mille(count: usize, of: usize) -> f64 {
    1000.0 * count as f64 / of as f64
}

fn outcome(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

struct Otava {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Otava {
    fn start(python: &Path) -> Self {
        let mut command = Command::new(python);
        // Run as a file, the script would shadow the package of the same name. SciPy warns of constant stretches.
        command.args(["-W", "ignore", "-c", include_str!("otava.py")]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    fn ask(&mut self, values: &[f64]) -> Value {
        let line = serde_json::to_string(values).unwrap();
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
        serde_json::from_str(&self.answers.next().expect("Otava gave no answer").unwrap()).unwrap()
    }

    fn finish(mut self) {
        assert!(self.process.wait().unwrap().success());
    }
}
