//! What the game sets, and what the environment overrides.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

const RING_RECORDS: std::ops::RangeInclusive<usize> = 16..=1 << 24;

/// How a [`Recorder`](crate::Recorder) works. These variables override it.
///
/// | Variable | Effect |
/// |---|---|
/// | `PACEGATE_CAPTURE` | As [`Config::stream_to`] |
/// | `PACEGATE_SECONDS` | When [`run_is_over`](crate::run_is_over) |
/// | `PACEGATE_SPIKES` | As [`Config::folder`] |
/// | `PACEGATE_GPU_TIMING` | `every` or `off`, as [`Config::gpu_every`] of 1 or 0 |
/// | `PACEGATE_LISTEN` | As [`Config::listen`] |
/// | `PACEGATE_RECORD=1`, or the argument `--pacegate-record` | [`record_for_player`](crate::record_for_player) from the first frame |
#[derive(Debug, Clone)]
pub struct Config {
    pub(crate) folder: PathBuf,
    pub(crate) stream: Option<PathBuf>,
    pub(crate) scene: Scene,
    pub(crate) preset: Option<String>,
    pub(crate) renderer: Option<String>,
    pub(crate) interval_source: String,
    pub(crate) gpu_every: u32,
    pub(crate) writes_chrome_traces: bool,
    pub(crate) port: Option<u16>,
    pub(crate) ring_records: usize,
    pub(crate) clock: Option<fn() -> Duration>,
    pub(crate) run_length: Option<Duration>,
    pub(crate) records_at_once: bool,
}

/// What is being played. It goes into the header of each capture.
#[derive(Debug, Clone, Default)]
pub struct Scene {
    pub(crate) name: Option<String>,
    pub(crate) seed: Option<u64>,
    pub(crate) replay: Option<String>,
    pub(crate) budget: Option<Duration>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            folder: "pacegate-captures".into(),
            stream: None,
            scene: Scene::default(),
            preset: None,
            renderer: None,
            interval_source: "the game's frame mark".to_owned(),
            gpu_every: 0,
            writes_chrome_traces: false,
            port: None,
            ring_records: 1 << 16,
            clock: None,
            run_length: None,
            records_at_once: false,
        }
    }
}

impl Config {
    /// Saves spikes into `pacegate-captures`, in the working folder.
    pub fn new() -> Self {
        Self::default()
    }

    /// For spikes, captures by hand and players' recordings. It is made when the first is saved.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// Also writes every frame to this file.
    pub fn stream_to(self, file: impl Into<PathBuf>) -> Self {
        Self { stream: Some(file.into()), ..self }
    }

    /// The scene at the start.
    pub fn scene(self, scene: Scene) -> Self {
        Self { scene, ..self }
    }

    /// The graphics preset that the game really runs.
    pub fn preset(self, name: impl Into<String>) -> Self {
        Self { preset: Some(name.into()), ..self }
    }

    /// Such as the GPU's name and the driver's version.
    pub fn renderer(self, name: impl Into<String>) -> Self {
        Self { renderer: Some(name.into()), ..self }
    }

    /// The point at which the game calls [`frame`](crate::frame). Runs compare only while this stays the same.
    pub fn interval_source(self, words: impl Into<String>) -> Self {
        Self { interval_source: words.into(), ..self }
    }

    /// Times the GPU in one frame of this many. The default, 0, is never.
    pub fn gpu_every(self, frames: u32) -> Self {
        Self { gpu_every: frames, ..self }
    }

    /// Writes a Chrome trace beside each spike and each capture by hand.
    pub fn chrome_traces(self, writes_them: bool) -> Self {
        Self { writes_chrome_traces: writes_them, ..self }
    }

    /// Serves `GET /trace`, `GET /chrome-trace` and `POST /capture` on this port of 127.0.0.1; 0 for any free one.
    pub fn listen(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// How many records each thread can be ahead of the collector, which looks every 10 ms. The default is 65,536.
    pub fn ring_records(self, records: usize) -> Self {
        Self { ring_records: records.clamp(*RING_RECORDS.start(), *RING_RECORDS.end()), ..self }
    }

    /// A clock in place of the machine's, for tests.
    pub fn clock(self, now: fn() -> Duration) -> Self {
        Self { clock: Some(now), ..self }
    }

    /// Returns what it could not understand.
    pub(crate) fn override_from_environment(&mut self) -> Vec<String> {
        let mut problems = Vec::new();
        let path = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        self.stream = path("PACEGATE_CAPTURE").or(self.stream.take());
        self.folder = path("PACEGATE_SPIKES").unwrap_or(self.folder.clone());
        let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
        self.run_length = setting("PACEGATE_SECONDS", "a number", seconds, &mut problems);
        self.port =
            setting("PACEGATE_LISTEN", "a port", |text| text.parse().ok(), &mut problems).or(self.port);
        let rate = |text: &str| ["off", "every"].iter().position(|word| text.eq_ignore_ascii_case(word));
        let gpu_every = setting("PACEGATE_GPU_TIMING", "`every` or `off`", rate, &mut problems);
        self.gpu_every = gpu_every.map_or(self.gpu_every, |rate| rate as u32);
        self.records_at_once = path("PACEGATE_RECORD").is_some_and(|value| value.as_os_str() != "0")
            || env::args_os().any(|argument| argument == "--pacegate-record");
        problems
    }
}

fn setting<T>(
    name: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
    problems: &mut Vec<String>,
) -> Option<T> {
    let text = env::var(name).ok().filter(|text| !text.trim().is_empty())?;
    let value = parse(text.trim());
    problems.extend(value.is_none().then(|| format!("{name} is {text:?}, not {expected}, and is ignored")));
    value
}

impl Scene {
    /// Such as the level's.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// What its randomness starts from.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// How to play it again, such as a command line.
    pub fn replay(self, recipe: impl Into<String>) -> Self {
        Self { replay: Some(recipe.into()), ..self }
    }

    /// A frame that is longer than this is a spike too.
    pub fn budget(self, longest_frame: Duration) -> Self {
        Self { budget: Some(longest_frame), ..self }
    }
}
