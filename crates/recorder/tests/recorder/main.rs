//! The recorder as a game uses it, on a clock that the tests move, and read back by pacegate's own readers.

mod cost;
mod live;
mod recording;
mod spikes;
mod troubles;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pacegate_frames::capture::Capture;
use pacegate_recorder::*;
use serde_json::{Value, json};

static NOW_US: AtomicU64 = AtomicU64::new(0);

/// A process has one recorder, so the tests take turns.
struct Bench {
    folder: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Bench {
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self {
            _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner),
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn config(&self) -> Config {
        let now = || Duration::from_micros(NOW_US.load(Ordering::SeqCst));
        Config::new().clock(now).folder(self.path("saved")).stream_to(self.path("run.jsonl"))
    }

    /// With its first frame begun.
    fn start(&self, adjust: impl FnOnce(Config) -> Config) -> Recorder {
        let recorder = Recorder::start(adjust(self.config()));
        frame();
        recorder
    }

    /// The frames of the whole run.
    fn frames(&self) -> Vec<Value> {
        lines(&self.path("run.jsonl")).split_off(1)
    }

    /// In order of name.
    fn saved(&self) -> Vec<PathBuf> {
        let entries = self.path("saved").read_dir().into_iter().flatten();
        let mut files: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }
}

fn pass(ms: f64) {
    NOW_US.fetch_add((ms * 1000.0).round() as u64, Ordering::SeqCst);
}

fn play(frames: usize, ms: f64) {
    for _ in 0..frames {
        pass(ms);
        frame();
    }
}

fn work(name: &str, category: Category, ms: f64) {
    let _span = Span::begin(Name::new(name), category);
    pass(ms);
}

fn lines(file: &Path) -> Vec<Value> {
    std::fs::read_to_string(file).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn read(file: &Path) -> Capture {
    pacegate_capture::read(std::fs::File::open(file).unwrap(), &Default::default()).unwrap()
}

/// Some keys of an object.
fn pick(object: &Value, keys: &str) -> Value {
    keys.split(' ').map(|key| object[key].clone()).collect()
}
