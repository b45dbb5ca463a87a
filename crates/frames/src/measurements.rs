//! The numbers that a run's frames come to, before any budget is applied.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::metric::Metric;

#[derive(Debug, Clone, Default)]
pub struct Measurements {
    /// Counts the valid samples only.
    pub frames: usize,
    pub invalid_frames: Vec<usize>,
    pub elapsed_ms: f64,
    pub interval_p50_ms: Option<f64>,
    /// The mean of the slowest 1% of the intervals.
    pub slowest_percent_ms: Option<f64>,
    pub hitch_frames: usize,
    /// The share of frames that lack a CPU time.
    pub missing_cpu_fraction: f64,
    /// A metric that was not measured has no entry.
    pub metrics: BTreeMap<Metric, f64>,
    pub worst_frame: Option<TimedFrame>,
    pub clusters: Vec<HitchRun>,
    pub windows: Vec<Window>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TimedFrame {
    pub frame: usize,
    /// On the capture's clock, which includes the warm-up. A game's report does not say.
    pub start_ms: Option<f64>,
    pub interval_ms: f64,
}

/// Adjacent hitches.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct HitchRun {
    pub first_frame: usize,
    pub frames: usize,
    pub worst: TimedFrame,
}

/// Ten seconds of the judged frames. A frame belongs to the window in which it starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Window {
    pub start_seconds: usize,
    pub hitch_frames: usize,
    pub worst_ms: f64,
    pub asset_work: Option<f64>,
}
