//! Measures `games/usage.c`, which knows what it uses.

use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::games::game;
use crate::{Ran, Repo, binary, pacegate, read};

pub struct KnownUsage {
    measured: Value,
    truth: Value,
}

impl KnownUsage {
    /// One `pacegate run`, with the program's options as `NAME=NUMBER …`.
    pub fn measure(options: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let program = game("usage");
        let command: Vec<&str> = [&*program, "truth.json"].into_iter().chain(options.split(' ')).collect();
        let config = format!(
            "[budget.any]\nfps = 1\nmin_seconds = 0\nmin_frames = 1\n\
             [scenario.s]\ncommand = {command:?}\npresets = ['any']\nseconds = 1\nrepeats = 1\ncache = 'cold'"
        );
        std::fs::write(folder.path().join("pacegate.toml"), config).unwrap();
        let summary =
            Ran::of(pacegate(binary(), folder.path()).args(["run", "--output", "out", "--json"])).json();
        assert!(summary["runs"][0]["metrics"].is_object(), "{summary:#}");
        let truth = serde_json::from_str(&read(folder.path().join("truth.json"))).unwrap();
        Self { measured: summary["runs"][0]["metrics"].clone(), truth }
    }

    /// How far a metric is from the truth. It is infinite for one that was not measured.
    pub fn error_percent(&self, metric: &str) -> f64 {
        let truth = self.truth[metric].as_f64().unwrap();
        self.measured[metric]
            .as_f64()
            .map_or(f64::INFINITY, |measured| (measured / truth - 1.0).abs() * 100.0)
    }
}

/// Puts the program's source into a project, and returns a scenario `known` whose processes hold 180 MiB together.
pub fn add_scenario(repo: &Repo, preset: &str) -> String {
    repo.write("usage.c", include_str!("../games/usage.c"));
    let script =
        "cd && cc -pthread $OLDPWD/usage.c && exec ./a.out truth heap=80 shared=40 children=3 copied=20";
    format!(
        "\n[scenario.known]\ncommand = ['sh', '-c', '{script}']\npresets = ['{preset}']\nseconds = 3\n\
         repeats = 1\ncache = 'cold'\n"
    )
}

/// Takes the folder of that scenario's run.
#[track_caller]
pub fn assert_memory_was_read(run: &Path) {
    let record: Value = serde_json::from_str(&read(run.join("run.json"))).unwrap();
    let readings = record["timeline"]["usage"].as_array().unwrap().iter();
    let most = readings.filter_map(|reading| reading["memory_mib"].as_f64()).fold(0.0, f64::max);
    assert!((171.0..189.0).contains(&most), "{record}\n{}", read(run.join("game.log")));
}
