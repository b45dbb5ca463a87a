//! What a row of the table of metrics says.

use std::borrow::Cow;

use crate::choice;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Row {
    pub title: String,
    pub unit: Unit,
    pub better: Better,
    pub role: Role,
    pub source: Source,
    /// A change matters once it is at least this share of the usual value, and at least this amount.
    pub least_change: (f64, f64),
    /// Where to look when it misses its budget, as a sentence without its full stop.
    pub look_at: &'static str,
}

/// How people read a value.
#[derive(Debug, Clone, PartialEq)]
pub struct Unit {
    pub symbol: Cow<'static, str>,
    /// How many stored units make one.
    pub size: f64,
}

choice! {
    #[derive(Default)]
    pub enum Better {
        #[default]
        Lower,
        /// A budget is then the least that passes.
        Higher,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A run that misses its budget fails.
    Check,
    /// It describes the evidence and not the game, so a run that is over its budget is invalid.
    EvidenceCheck,
}

/// What a metric is computed from, and so what a run needs to have it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Frames(PerFrame, Statistic),
    HitchRate,
    LongestCluster,
    UntimedFrames,
    MissingGpuSamples,
    /// The share of a frame's budget that the 95th percentile of this time leaves.
    Headroom(PerFrame),
    /// The runner's record has it, and the frames do not.
    Run,
}

/// A value that each frame of a capture can have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PerFrame {
    Interval,
    Cpu,
    Gpu,
    UploadBytes,
    AssetWork,
    /// One of the capture's named counts, or else how often the event of that name happened.
    Count(Cow<'static, str>),
    /// The milliseconds of one of its jobs, with the jobs inside it.
    Job(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    Percentile(usize),
    Min,
    Max,
    Mean,
    Sum,
}

impl Unit {
    pub(super) const fn new(symbol: &'static str, size: f64) -> Self {
        Self { symbol: Cow::Borrowed(symbol), size }
    }
}

impl Better {
    /// A value times this is higher when it is worse.
    pub fn sign(self) -> f64 {
        match self {
            Self::Lower => 1.0,
            Self::Higher => -1.0,
        }
    }

    /// The one definition of meeting a limit. It has no tolerance.
    pub fn meets(self, value: f64, limit: f64) -> bool {
        self.sign() * value <= self.sign() * limit
    }
}

impl Source {
    /// Whether frame intervals are all that it takes.
    pub fn needs_intervals_only(&self) -> bool {
        match self {
            Self::Frames(per_frame, _) => *per_frame == PerFrame::Interval,
            Self::HitchRate | Self::LongestCluster | Self::UntimedFrames => true,
            Self::MissingGpuSamples | Self::Headroom(_) | Self::Run => false,
        }
    }

    /// If it counts rare events, what one more adds in a run of this length. Otherwise 0.
    pub fn step(&self, seconds: f64) -> f64 {
        match self {
            Self::HitchRate => 60.0 / seconds.max(1e-3),
            Self::Frames(PerFrame::Job(_), _) => 0.0,
            Self::Frames(_, Statistic::Sum) | Self::LongestCluster | Self::UntimedFrames => 1.0,
            Self::Frames(..) | Self::MissingGpuSamples | Self::Headroom(_) | Self::Run => 0.0,
        }
    }
}
