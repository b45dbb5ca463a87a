//! A folder under `target/tmp` in which the benchmark runs `pacegate`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use pacegate_frames::sampling::Sampling;
use pacegate_testkit::*;
use serde_json::Value;

pub(crate) struct Desk(pub PathBuf);

impl Desk {
    /// It starts empty, and stays until the benchmark next needs its name.
    pub(crate) fn new(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stacks").join(name);
        fs::remove_dir_all(&folder).ok();
        fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }

    pub(crate) fn pacegate(&self, line: &str) -> Command {
        let other = std::env::var_os("PACEGATE_BENCH_BINARY").map(|it| std::path::absolute(it).unwrap());
        let mut command = pacegate(other.unwrap_or_else(|| binary().into()), &self.0);
        command.args(line.split(' '));
        command
    }

    /// Plays each of the scenarios once, in the order of their names.
    pub(crate) fn run(&self, fps: u32, scenarios: &str) -> Command {
        let config = format!("[budget.desk]\nfps = {fps}\nmin_seconds = 0\nmin_frames = 1\n{scenarios}");
        fs::write(self.0.join("pacegate.toml"), config).unwrap();
        self.pacegate("run --output out --json")
    }

    pub(crate) fn run_folder(&self, scenario: &str) -> PathBuf {
        self.0.join(format!("out/runs/{scenario}/desk-1"))
    }

    #[track_caller]
    pub(crate) fn sampling(&self, scenario: &str) -> Sampling {
        let file = self.run_folder(scenario).join("run.json");
        let record: Value = serde_json::from_str(&read(&file)).unwrap_or_default();
        let sampling = serde_json::from_value::<Sampling>(record["observed"]["sampling"].clone()).ok();
        sampling.filter(|it| it.samples > 0).unwrap_or_else(|| panic!("{} has no samples", file.display()))
    }
}

pub(crate) fn scenario(name: &str, command: &[&str], keys: &str) -> String {
    format!(
        "[scenario.{name}]\ncommand = {command:?}\npresets = ['desk']\nrepeats = 1\ncache = 'cold'\n{keys}\n"
    )
}

/// The keys for a game that pacegate records until it exits.
pub(crate) const INJECTED: &str = "capture = 'inject'\nend = 'exit'\nwarmup_seconds = 0.5\n";
