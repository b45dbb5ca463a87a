//! The whole `pacegate judge` process on long captures, beside polars in its own process. They take turns.

mod inputs;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pacegate_testkit::figures::{figure, verdict};
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_pacegate");
const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/tools/python/bin/python");
const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/judge/peer.py");
const ROWS: usize = 1_000_000;
const ROUNDS: usize = 31;
/// So that polars's threads have stopped spinning before the next turn.
const PAUSE: Duration = Duration::from_millis(100);

fn main() -> Result<ExitCode> {
    let folder = tempfile::TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
    let file = &folder.path().join("capture");
    inputs::mangohud_log(file, ROWS)?;
    let (ours, theirs, version) = race(file)?;
    println!(
        "A MangoHud log of {ROWS} rows and {} MB; medians of {ROUNDS} turns",
        file.metadata()?.len() / 1_000_000
    );
    figure("pacegate judge, the whole process", ours * 1000.0, "ms");
    figure(&format!("polars {version}, in its process"), theirs * 1000.0, "ms");
    let mut met = vec![verdict("pacegate's share of polars's time", ours / theirs, "", 0.5)];
    met.push(verdict("Peak memory", judge_measuring_memory(file)?.1, "MiB", 64.0));

    inputs::mangohud_log(file, ROWS * 10)?;
    let long = median((0..7).map(|_| time_judging(file)).collect::<Result<_>>()?);
    println!("Ten times the rows");
    figure("pacegate judge, the whole process", long * 1000.0, "ms");
    met.push(verdict("Times as long", long / ours, "", 12.0));

    let frames = inputs::chrome_trace(file, 1_000_000_000)?;
    let started = Instant::now();
    let (judged, mib) = judge_measuring_memory(file)?;
    ensure!(
        judged["summary"]["frames"] == frames && judged["outcome"] == "pass",
        "the trace was misread: {}",
        judged["summary"]
    );
    println!("A Chrome trace of 1 GB and {frames} frames");
    figure("pacegate judge, the whole process", started.elapsed().as_secs_f64(), "s");
    met.push(verdict("Peak memory", mib, "MiB", 256.0));
    Ok(ExitCode::from(u8::from(met.contains(&false))))
}

/// Our seconds, polars's seconds and its version. The two must agree on every figure.
fn race(file: &Path) -> Result<(f64, f64, String)> {
    let summary = judge_measuring_memory(file)?.0["summary"].clone();
    let mut peer = Command::new(PYTHON).arg(PEER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut orders, answers) = peer.stdin.take().zip(peer.stdout.take()).context("polars has no pipes")?;
    let mut answers = BufReader::new(answers).lines();
    let (mut ours, mut theirs, mut answer) = (Vec::new(), Vec::new(), Value::Null);
    for _ in 0..ROUNDS {
        writeln!(orders, "{}", file.display())?;
        answer = serde_json::from_str(&answers.next().context("polars gave no answer")??)?;
        theirs.extend(answer["seconds"].as_f64());
        std::thread::sleep(PAUSE);
        ours.push(time_judging(file)?);
        std::thread::sleep(PAUSE);
    }
    drop(orders);
    peer.wait()?;
    for (name, value) in answer["summary"].as_object().context("polars gave no figures")? {
        let agree = summary[name].as_f64().zip(value.as_f64()).is_some_and(|(a, b)| (a - b).abs() < 1e-6);
        ensure!(agree, "{name} is {} here, and {value} by polars", summary[name]);
    }
    Ok((median(ours), median(theirs), answer["version"].as_str().unwrap_or_default().to_owned()))
}

/// As a person runs it, with the table and the chart.
fn time_judging(file: &Path) -> Result<f64> {
    let started = Instant::now();
    let status = Command::new(BINARY).arg("judge").arg(file).stdout(Stdio::null()).status()?;
    ensure!(matches!(status.code(), Some(0 | 1)), "pacegate judge ended with {status}");
    Ok(started.elapsed().as_secs_f64())
}

/// The verdict, and the peak resident MiB.
fn judge_measuring_memory(file: &Path) -> Result<(Value, f64)> {
    let output =
        Command::new("time").args(["--format", "%M", BINARY, "judge", "--json"]).arg(file).output()?;
    let kib: f64 =
        String::from_utf8(output.stderr)?.lines().last().context("`time` printed nothing")?.parse()?;
    Ok((serde_json::from_slice(&output.stdout)?, kib / 1024.0))
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}
