//! What the gate says about a run. Verdicts are stored, so new fields need a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::checks::Check;
use super::sections::SectionVerdict;
use crate::budget::Budget;
use crate::capture::Capture;
use crate::measurements::{TimedFrame, Window};
use crate::metric::{Definition, Metric};
use crate::outcome::RunOutcome;
use crate::reason::Reason;
use crate::screenshot_note::ScreenshotNote;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    pub outcome: RunOutcome,
    /// Every reason why the run is not a pass, those that decided the outcome first.
    #[serde(default)]
    pub reasons: Vec<Reason>,
    /// The same reasons, in words.
    pub failures: Vec<String>,
    /// Remarks that do not affect the outcome.
    pub notes: Vec<String>,
    /// Those of the notes that are about screenshots, as typed values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub screenshot_notes: Vec<ScreenshotNote>,
    pub checks: BTreeMap<Metric, Check>,
    pub summary: Summary,
    /// Everything that was measured, whether or not it has a budget.
    pub metrics: BTreeMap<Metric, f64>,
    /// Their figures are among `checks` and `metrics`, under names such as `breach.interval_p95_ms`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sections: Vec<SectionVerdict>,
    pub worst_frame: Option<FrameEvidence>,
    /// The hundred worst clusters, in order of time. `summary.cluster_count` counts them all.
    pub clusters: Vec<Cluster>,
    pub ten_second_windows: Vec<Window>,
    pub interval_source: Option<String>,
    /// The kind of file that was judged.
    pub format: Option<String>,
    /// What the file says of the machine and the game.
    #[serde(default)]
    pub details: BTreeMap<String, String>,
    /// The figures are the game's own, and there are no frames.
    #[serde(default)]
    pub from_report: bool,
    pub budget: Budget,
    pub engine_version: u32,
}

/// Figures over the judged frames, which leave out the warm-up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub frames: usize,
    /// Those of the load too.
    pub warmup_frames: usize,
    /// The first frame past the scenario's `end`, if the capture goes on that far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_frame: Option<usize>,
    pub elapsed_seconds: f64,
    pub interval_p50_ms: Option<f64>,
    pub interval_p95_ms: Option<f64>,
    pub interval_p99_ms: Option<f64>,
    pub interval_max_ms: Option<f64>,
    pub hitch_frames: usize,
    pub cluster_count: usize,
    /// Frames divided by elapsed time.
    pub mean_fps: Option<f64>,
    /// The frame rate over the slowest 1% of the frames, rounded up to a whole frame.
    pub one_percent_low_fps: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    pub first_frame: usize,
    pub frames: usize,
    pub max_ms: f64,
    pub worst_frame_evidence: FrameEvidence,
}

/// All that the capture knows about one frame. Null is "not measured".
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FrameEvidence {
    /// Counted from 0 at the start of the capture, warm-up included.
    pub frame: usize,
    pub start_seconds: Option<f64>,
    pub interval_ms: f64,
    pub cpu_ms: Option<f64>,
    pub gpu_ms: Option<f64>,
    pub render_elapsed_ms: Option<f64>,
    pub upload_bytes: Option<f64>,
    pub asset_work: Option<f64>,
    pub phase_ms: BTreeMap<String, f64>,
    pub largest_phase: Option<String>,
}

impl FrameEvidence {
    pub(super) fn of(capture: &Capture, timed: TimedFrame) -> Self {
        let frame = timed.frame;
        let largest = capture.phases.of_frame(frame).reduce(|a, b| if b.1 > a.1 { b } else { a });
        Self {
            frame,
            start_seconds: timed.start_ms.map(|ms| ms / 1000.0),
            interval_ms: timed.interval_ms,
            cpu_ms: capture.cpu_ms.get(frame),
            gpu_ms: capture.gpu_ms.get(frame).filter(|&ms| ms > 0.0),
            render_elapsed_ms: capture.render_elapsed_ms.get(frame),
            upload_bytes: capture.upload_bytes.count(frame),
            asset_work: capture.asset_work.count(frame),
            phase_ms: capture.phases.of_frame(frame).map(|(name, ms)| (name.to_owned(), ms)).collect(),
            largest_phase: largest.filter(|&(_, ms)| ms > 0.0).map(|(name, _)| name.to_owned()),
        }
    }
}

impl Verdict {
    /// As it was when the run was judged.
    pub fn definition(&self, metric: Metric) -> Definition {
        self.budget.metrics.definition(metric)
    }

    /// The main reason for the outcome, in one line.
    pub fn headline(&self) -> String {
        let in_figures = self.reasons.first().map(Reason::in_figures);
        in_figures.or(self.failures.first().cloned()).unwrap_or("Within budget".to_owned())
    }

    pub fn add_screenshot_notes(&mut self, notes: impl IntoIterator<Item = ScreenshotNote>) {
        for note in notes {
            self.notes.push(note.to_string());
            self.screenshot_notes.push(note);
        }
    }

    /// Whether any check is over its limit, whatever the outcome.
    pub fn is_over_budget(&self) -> bool {
        self.checks.values().any(|check| check.exceeded_limit().is_some())
    }
}
