//! What a row of the table of metrics says.

#[derive(Debug, Clone, Copy)]
pub struct Definition {
    pub title: &'static str,
    pub unit: Unit,
    pub role: Role,
    pub source: Source,
    /// A change matters once it is at least this share of the usual value, and at least this amount.
    pub least_change: (f64, f64),
    /// Where to look when it is over budget, as a sentence without its full stop.
    pub look_at: &'static str,
}

/// How people read a value.
#[derive(Debug, Clone, Copy)]
pub struct Unit {
    pub symbol: &'static str,
    /// How many stored units make one.
    pub size: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A run that is over its budget fails.
    Check,
    /// It describes the evidence and not the game, so a run that is over its budget is invalid.
    EvidenceCheck,
    /// No budget limits it.
    Trend,
}

/// What a metric is computed from, and so what a run needs to have it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Frames(PerFrame, Statistic),
    HitchRate,
    LongestCluster,
    UntimedFrames,
    MissingGpuSamples,
    /// The runner's record has it, and the frames do not.
    LoadTime,
}

/// A value that each frame of a capture can have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PerFrame {
    Interval,
    Cpu,
    Gpu,
    UploadBytes,
    AssetWork,
    /// One of the capture's named counts.
    Count(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Statistic {
    Percentile(usize),
    Max,
    Sum,
}

impl Source {
    /// Whether frame intervals are all that it takes.
    pub fn needs_intervals_only(self) -> bool {
        match self {
            Self::Frames(per_frame, _) => per_frame == PerFrame::Interval,
            Self::HitchRate | Self::LongestCluster | Self::UntimedFrames => true,
            Self::MissingGpuSamples | Self::LoadTime => false,
        }
    }

    /// If it counts rare events, what one more adds in a run of this length. Otherwise 0.
    pub fn step(self, seconds: f64) -> f64 {
        match self {
            Self::HitchRate => 60.0 / seconds.max(1e-3),
            Self::Frames(_, Statistic::Sum) | Self::LongestCluster | Self::UntimedFrames => 1.0,
            Self::Frames(_, Statistic::Percentile(_) | Statistic::Max)
            | Self::MissingGpuSamples
            | Self::LoadTime => 0.0,
        }
    }
}
