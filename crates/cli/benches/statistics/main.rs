//! How often change points, comparisons and bisections are wrong, beside their peers.

mod bisections;
mod changes;
mod comparisons;
mod real;
mod runs;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let Some(data) = std::env::var_os("PACEGATE_TEST_DATA").map(PathBuf::from) else {
        eprintln!("Set PACEGATE_TEST_DATA to the folder that holds `changepoints/`.");
        return ExitCode::FAILURE;
    };
    let series = root.join(data).join("changepoints");
    let met = [
        changes::run(&series, &root.join("target/tools/python/bin/python")),
        comparisons::run(),
        bisections::run(),
    ];
    real::run();
    if met.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
