//! A lab after years of use: its pages, its queue, its memory and its disk.
//!
//! `PACEGATE_BENCH_SECTIONS=pages,fleet` chooses sections, and `PACEGATE_BENCH_SIZES=0.1,1` the shares of the stated size.

mod agent;
mod fleet;
mod game;
mod memory;
mod pages;
mod population;
mod site;
mod storage;

use std::process::ExitCode;
use std::time::Instant;

/// Takes the share of the stated size, and returns whether every target was met.
type Section = fn(f64) -> bool;

const SECTIONS: [(&str, Section); 4] =
    [("storage", storage::run), ("memory", memory::run), ("fleet", fleet::run), ("pages", pages::run)];

fn main() -> ExitCode {
    let names = SECTIONS.map(|(name, _)| name).join(",");
    let sections =
        listed("PACEGATE_BENCH_SECTIONS", &names, |name| SECTIONS.into_iter().find(|it| it.0 == name));
    let sizes = listed("PACEGATE_BENCH_SIZES", "0.1,1", |size| {
        size.parse().ok().filter(|it| (0.05..=10.0).contains(it))
    });
    let (Some(sections), Some(sizes)) = (sections, sizes) else {
        eprintln!(
            "PACEGATE_BENCH_SECTIONS lists some of {names}, and PACEGATE_BENCH_SIZES numbers from 0.05 to 10"
        );
        return ExitCode::from(2);
    };
    let (started, mut all_met) = (Instant::now(), true);
    for (name, run) in sections {
        for &size in &sizes {
            print!("\n{name}, at {size} of the stated size: ");
            all_met &= run(size);
        }
    }
    println!("\nThat took {:.0} s.", started.elapsed().as_secs_f64());
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn listed<T>(variable: &str, default: &str, parse: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    std::env::var(variable).as_deref().unwrap_or(default).split(',').map(parse).collect()
}

fn share(stated: usize, size: f64) -> usize {
    (stated as f64 * size).round() as usize
}
