//! Real OpenGL and Vulkan programs that know nothing of us, measured on a virtual display.
//! Whether their frames pass depends on the machine, so no test asks that.

mod counting;
mod launchers;
mod mangohud;
mod recording;
mod stretch;
mod unhookable;

use std::path::PathBuf;

use pacegate_testkit::*;
use serde_json::Value;
use tempfile::TempDir;

/// One run of `pacegate run`.
struct Run {
    folder: TempDir,
    verdict: Value,
}

/// Runs a shell script as the game, with these keys in its scenario.
fn play(script: &str, keys: &str) -> Run {
    run(&["sh", "-c", script], keys)
}

fn run(command: &[&str], keys: &str) -> Run {
    let folder = TempDir::new().unwrap();
    let capture = if keys.contains("capture =") { "" } else { "capture = 'inject'" };
    let config = format!(
        "[budget.any]\nfps = 1\nmin_seconds = 0\nmin_frames = 1\n\
         [scenario.s]\ncommand = {}\npresets = ['any']\nrepeats = 1\ncache = 'cold'\n{capture}\n{keys}",
        toml::Value::from(command.to_vec())
    );
    std::fs::write(folder.path().join("pacegate.toml"), config).unwrap();
    let summary =
        Ran::of(pacegate(binary(), folder.path()).args(["run", "--output", "out", "--json"])).json();
    assert!(summary["runs"][0].is_object(), "{summary:#}");
    Run { verdict: summary["runs"][0].clone(), folder }
}

fn json_lines(path: PathBuf) -> Vec<Value> {
    read(path).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Run {
    fn artifact(&self, name: &str) -> PathBuf {
        self.folder.path().join("out/runs/s/any-1").join(name)
    }

    fn record(&self) -> Value {
        serde_json::from_str(&read(self.artifact("run.json"))).unwrap()
    }

    /// Without the header.
    fn frames(&self) -> Vec<Value> {
        json_lines(self.artifact("capture.jsonl")).split_off(1)
    }

    fn judged_frames(&self) -> std::ops::Range<u64> {
        let number = |key: &str| self.verdict["summary"][key].as_u64().unwrap();
        number("warmup_frames")..number("warmup_frames") + number("frames")
    }

    /// The outcome and the main reason.
    fn told(&self) -> String {
        format!("{}: {}", self.verdict["outcome"], self.verdict["failures"][0])
            .replace("\\\"", "'")
            .replace('"', "")
    }

    /// It passed, or failed a check on its frames.
    #[track_caller]
    fn assert_measured(&self) -> &Self {
        let mut failures = self.verdict["failures"].as_array().unwrap().iter();
        let is_measured = failures.all(|it| it.as_str().unwrap().ends_with("exceeded budget"));
        assert!(is_measured, "{}\n{}", self.verdict["failures"], read(self.artifact("game.log")));
        self
    }
}
