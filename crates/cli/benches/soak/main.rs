//! The long soak. `PACEGATE_SOAK_SEED` chooses other faults.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::process::ExitCode;
use std::time::Instant;

use itertools::Itertools;
use pacegate_testkit::soak::{Soaked, soak};

/// Each has every kind of fault once.
const ROUNDS: usize = 24;
const LEAST_FAULTS: usize = 300;
const LONGEST_STANDSTILL_SECONDS: f64 = 60.0;

fn main() -> ExitCode {
    let seed =
        std::env::var("PACEGATE_SOAK_SEED").map_or(1, |seed| seed.parse().expect("the seed is a number"));
    let began = Instant::now();
    let Soaked { faults, ledger } = soak(seed, ROUNDS);
    println!("Seed {seed}, {} s", began.elapsed().as_secs());
    let struck = tally("faults", &faults);
    tally("jobs", &ledger.outcomes);
    tally("attempts", &ledger.attempts);
    tally("jobs of other projects", &ledger.neighbours_jobs);
    let standstill = ledger.longest_standstill_seconds;
    println!(
        "  the healthy project stood still for at most {standstill:.0} s, target {LONGEST_STANDSTILL_SECONDS} s"
    );
    println!("  {} artifacts hashed, {} check runs", ledger.artifacts, ledger.check_runs);
    println!("  {} runs began on a shifted clock", ledger.runs_on_shifted_clocks);
    for (promise, cases) in &ledger.breaches {
        println!("  MISSED: {promise}\n    {}", cases.join("\n    "));
    }
    let is_whole =
        struck >= LEAST_FAULTS && ledger.runs_on_shifted_clocks > 0 && ledger.attempts.contains_key("lost");
    if !is_whole {
        println!("  MISSED: {LEAST_FAULTS} faults of every kind, which need libfaketime");
    }
    println!("  {} promises broken, target 0", ledger.breaches.len());
    let has_kept_going = standstill <= LONGEST_STANDSTILL_SECONDS;
    if is_whole && has_kept_going && ledger.breaches.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn tally(what: &str, counts: &BTreeMap<impl Display, usize>) -> usize {
    let total = counts.values().sum();
    println!(
        "  {total} {what}: {}",
        counts.iter().map(|(name, count)| format!("{count} {name}")).join(", ").to_lowercase()
    );
    total
}
