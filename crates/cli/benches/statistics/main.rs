//! How often change points, comparisons and bisections are wrong, beside their peers.
//!
//! `PACEGATE_BENCH_SECTIONS=comparisons,bisections` chooses sections.

mod bisections;
mod changes;
mod comparisons;
mod histories;
mod metrics;
mod real;
mod runs;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Returns whether every target was met.
type Section = fn() -> bool;

const SECTIONS: [(&str, Section); 5] = [
    ("changes", labelled_changes),
    ("histories", histories::run),
    ("comparisons", comparisons::run),
    ("bisections", bisections::run),
    ("real", real::run),
];

fn main() -> ExitCode {
    let names = SECTIONS.map(|(name, _)| name).join(",");
    let chosen = std::env::var("PACEGATE_BENCH_SECTIONS").unwrap_or_else(|_| names.clone());
    let sections = chosen.split(',').map(|name| SECTIONS.into_iter().find(|it| it.0 == name));
    let Some(sections) = sections.collect::<Option<Vec<_>>>() else {
        eprintln!("PACEGATE_BENCH_SECTIONS lists some of {names}");
        return ExitCode::from(2);
    };
    let missed = sections.into_iter().filter(|(_, run)| !run()).count();
    if missed > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn labelled_changes() -> bool {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let Some(data) = std::env::var_os("PACEGATE_TEST_DATA").map(PathBuf::from) else {
        eprintln!("Set PACEGATE_TEST_DATA to the folder that holds `changepoints/`.");
        return false;
    };
    changes::run(&root.join(data).join("changepoints"), &root.join("target/tools/python/bin/python"))
}
