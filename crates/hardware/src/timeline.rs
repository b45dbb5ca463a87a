//! What the host did during a run. Timelines are stored, so new fields need a default.

mod detect;
mod disturbance;
mod quiet;
#[cfg(test)]
mod tests;
mod usage;

pub use detect::excuse_own_mode_changes;
pub use disturbance::{Cause, Disturbance, ForeignProgram};
use pacegate_frames::capture::Capture;
pub use quiet::{Start, obstacles};
use serde::{Deserialize, Serialize};
pub use usage::Usage;
use utoipa::ToSchema;

use self::usage::higher;
use crate::profile::Rules;

/// This many samples are more than a chart can show, and few enough for one request.
const MAX_SAMPLES: usize = 1200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Timeline {
    pub clock: Clock,
    /// `CLOCK_MONOTONIC` at the game's launch.
    pub launched_ns: u64,
    /// When false, disturbances are only noted.
    pub enforced: bool,
    pub max_foreign_cores: f64,
    pub samples: Vec<Sample>,
    /// What the game itself used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub usage: Vec<Usage>,
    pub disturbances: Vec<Disturbance>,
    /// No frame was shown after this, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frames_end_seconds: Option<f64>,
}

/// Where a timeline's 0 is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    Launch,
    /// The capture's start, which the capture states.
    Capture,
    /// The capture's start, supposing that it ended when it was last written.
    CaptureApproximately,
}

/// Averages over about a second. Null is "not measured".
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Sample {
    pub from_seconds: f64,
    pub to_seconds: f64,
    /// The game's whole process tree.
    pub game_cores: Option<f64>,
    /// All but the game, its companions and the kernel's threads.
    pub foreign_cores: Option<f64>,
    pub steal_cores: Option<f64>,
    pub foreign_gpu_percent: Option<f64>,
    /// The hottest CPU or GPU.
    pub celsius: Option<f64>,
    /// The share of the time in which some task waited. A game can cause these, so they spoil nothing.
    pub cpu_pressure_percent: Option<f64>,
    pub io_pressure_percent: Option<f64>,
    pub memory_pressure_percent: Option<f64>,
}

/// A sample, with what stood out while it was taken.
#[derive(Debug, Clone, Default)]
pub struct Observation {
    pub sample: Sample,
    pub cpu_users: Vec<ForeignProgram>,
    pub gpu_users: Vec<ForeignProgram>,
    pub conditions: Vec<Condition>,
}

/// Something that disturbs a run whatever its size.
#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub cause: Cause,
    pub detail: String,
    pub culprit: Option<ForeignProgram>,
}

impl Condition {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into(), culprit: None }
    }
}

impl Timeline {
    /// Frame times play no part here, since retries would otherwise select for lucky runs.
    pub fn of(observations: &[Observation], launched_ns: u64, rules: &Rules) -> Self {
        let merged = observations.chunks(observations.len().div_ceil(MAX_SAMPLES).max(1));
        Self {
            clock: Clock::Launch,
            launched_ns,
            enforced: rules.enforce,
            max_foreign_cores: rules.max_foreign_cores,
            samples: merged
                .filter_map(|chunk| chunk.iter().map(|seen| seen.sample).reduce(Sample::peak))
                .collect(),
            usage: Vec::new(),
            disturbances: detect::disturbances(observations, rules),
            frames_end_seconds: None,
        }
    }

    /// Whether it spoils the run. A changed host does under any profile: the run would join the wrong series.
    pub fn counts(&self, disturbance: &Disturbance) -> bool {
        (self.enforced && !self.is_after_frames(disturbance)) || disturbance.cause == Cause::HostChanged
    }

    /// Only a load is timed well enough. Other causes may be noticed long after they began.
    pub fn is_after_frames(&self, disturbance: &Disturbance) -> bool {
        matches!(disturbance.cause, Cause::ForeignCpu | Cause::Steal | Cause::Competitor)
            && self.frames_end_seconds.is_some_and(|end| disturbance.from_seconds >= end)
    }

    pub fn spoilers(&self) -> impl Iterator<Item = &Disturbance> {
        self.disturbances.iter().filter(|disturbance| self.counts(disturbance))
    }

    pub fn tell(&self, disturbance: &Disturbance) -> String {
        let clock = if self.clock == Clock::Launch { "after the launch" } else { "on the capture's clock" };
        // Adding 0 turns -0 into 0.
        let [from, to] =
            [disturbance.from_seconds, disturbance.to_seconds].map(|at| (at * 10.0).round() / 10.0 + 0.0);
        format!("{}, from {from:.1} s to {to:.1} s {clock}{}", disturbance.detail, disturbance.blame())
    }

    /// Places a time of `CLOCK_MONOTONIC` on its clock. The first sample starts at the launch.
    pub fn seconds_at(&self, ns: f64) -> f64 {
        (ns - self.launched_ns as f64) / 1e9 + self.samples.first().map_or(0.0, |first| first.from_seconds)
    }

    /// Moves 0 from the launch to the capture's start. Loading then lies at negative times.
    pub fn align(&mut self, capture: &Capture, origin_ns: Option<f64>) {
        let Some(last) = self.samples.last().filter(|_| self.clock == Clock::Launch) else { return };
        if capture.interval_ms.is_empty() {
            return;
        }
        let stated = origin_ns.map(|origin| (origin - self.launched_ns as f64) / 1e9);
        // An origin outside the game's life was read from some other clock.
        let (clock, lead) = match stated.filter(|lead| (0.0..=last.to_seconds).contains(lead)) {
            Some(lead) => (Clock::Capture, lead),
            None => {
                let end_seconds = self.frames_end_seconds.unwrap_or(last.to_seconds);
                (Clock::CaptureApproximately, (end_seconds - capture.total_seconds()).max(0.0))
            }
        };
        self.clock = clock;
        let samples =
            self.samples.iter_mut().map(|sample| [&mut sample.from_seconds, &mut sample.to_seconds]);
        let disturbances = self.disturbances.iter_mut().map(|it| [&mut it.from_seconds, &mut it.to_seconds]);
        samples
            .chain(disturbances)
            .flatten()
            .chain(self.usage.iter_mut().map(|reading| &mut reading.seconds))
            .chain(&mut self.frames_end_seconds)
            .for_each(|seconds| *seconds = thousandths(*seconds - lead));
    }
}

impl Sample {
    pub fn seconds(&self) -> f64 {
        self.to_seconds - self.from_seconds
    }

    /// Spans both, and keeps the higher of each reading, so that a burst is never averaged away.
    fn peak(self, later: Self) -> Self {
        Self {
            from_seconds: self.from_seconds,
            to_seconds: later.to_seconds,
            game_cores: higher(self.game_cores, later.game_cores),
            foreign_cores: higher(self.foreign_cores, later.foreign_cores),
            steal_cores: higher(self.steal_cores, later.steal_cores),
            foreign_gpu_percent: higher(self.foreign_gpu_percent, later.foreign_gpu_percent),
            celsius: higher(self.celsius, later.celsius),
            cpu_pressure_percent: higher(self.cpu_pressure_percent, later.cpu_pressure_percent),
            io_pressure_percent: higher(self.io_pressure_percent, later.io_pressure_percent),
            memory_pressure_percent: higher(self.memory_pressure_percent, later.memory_pressure_percent),
        }
    }
}

/// Readings are no finer than this, and further digits would only fill the database.
pub fn thousandths(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}
