//! How often the stacks name the function behind a hitch, and what sampling them costs.
//!
//! `PACEGATE_BENCH_SECTIONS` chooses among the kinds of fault and `cost`. `PACEGATE_BENCH_TRIES` is the number of
//! runs of each game with each fault, `PACEGATE_BENCH_SEED` chooses other hitches, and `PACEGATE_BENCH_BINARY`
//! names another `pacegate`.

mod accuracy;
mod answers;
mod cost;
mod desk;
mod meter;

use std::process::ExitCode;

use answers::{KINDS, Kind};

const TRIES: u32 = 5;

fn main() -> ExitCode {
    let names: Vec<&str> = KINDS.iter().map(|kind| kind.name).chain(["cost"]).collect();
    let chosen = std::env::var("PACEGATE_BENCH_SECTIONS").unwrap_or_else(|_| names.join(","));
    let chosen: Vec<&str> = chosen.split(',').collect();
    if chosen.iter().any(|name| !names.contains(name)) {
        eprintln!("PACEGATE_BENCH_SECTIONS lists some of {}", names.join(","));
        return ExitCode::from(2);
    }
    let kinds: Vec<&Kind> = KINDS.iter().filter(|kind| chosen.contains(&kind.name)).collect();
    let (tries, seed) = (number("PACEGATE_BENCH_TRIES", TRIES), number("PACEGATE_BENCH_SEED", 1));
    let mut met = Vec::new();
    if !kinds.is_empty() {
        met.extend(accuracy::run(&kinds, tries, seed));
    }
    if chosen.contains(&"cost") {
        met.extend(cost::run());
    }
    ExitCode::from(u8::from(met.contains(&false)))
}

fn number(variable: &str, default: u32) -> u32 {
    std::env::var(variable)
        .map_or(default, |it| it.parse().unwrap_or_else(|_| panic!("{variable} is a number")))
}
