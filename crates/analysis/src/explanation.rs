//! What is said of a capture. Fields are only ever added, and a game's names stand in backticks.

use pacegate_frames::metric::Metric;
use serde::{Deserialize, Serialize};
use strum::Display;
use utoipa::ToSchema;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub headline: String,
    /// What to look at first comes first.
    pub findings: Vec<Finding>,
    /// What is not worth optimising.
    pub not_bound_by: Vec<String>,
    /// For each check that failed.
    pub where_to_look: Vec<Pointer>,
    /// What was not measured, and what to doubt.
    pub notes: Vec<String>,
    /// The median interval.
    pub frame_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    /// The mean of the frames that are not slow. Null when it was not measured.
    pub cpu_ms: Option<f64>,
    /// Likewise, over the frames that were timed.
    pub gpu_ms: Option<f64>,
    pub slow_frames: usize,
    /// Up to ten, the longest first.
    pub worst_frames: Vec<WorstFrame>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub id: FindingId,
    /// The job, pass or program concerned. Null when the capture names none.
    pub subject: Option<String>,
    pub summary: String,
    pub evidence: String,
    /// Up to ten frames that show it.
    pub frames: Vec<usize>,
    pub saving: String,
    /// At most, in each frame that the finding concerns.
    pub saving_ms: Option<f64>,
    /// For a stutter, what it costs the whole capture.
    pub lost_ms: Option<f64>,
    pub confirm: String,
    /// The finding itself is inferred, and not measured. A saving is always an estimate.
    pub is_estimate: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period_frames: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period_ms: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum FindingId {
    ScriptHot,
    ScriptMany,
    RenderCpu,
    DrawBound,
    PhysicsHeavy,
    GpuPassHot,
    Vsync,
    SpikeOwner,
    Rhythm,
    AssetWork,
    UploadBurst,
    HostContention,
    Unexplained,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pointer {
    /// Null for the scene's validity.
    pub check: Option<Metric>,
    pub look_at: String,
    pub frames: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorstFrame {
    pub frame: usize,
    pub interval_ms: f64,
    pub cpu_ms: Option<f64>,
    pub gpu_ms: Option<f64>,
    /// Whether or not it grew. A wait counts only in a slow frame, and if it is longer than a frame of the budget.
    pub largest_job: Option<String>,
}

impl Finding {
    pub(crate) fn new(
        id: FindingId,
        subject: Option<&str>,
        summary: &str,
        evidence: &str,
        confirm: &str,
    ) -> Self {
        Self {
            id,
            subject: subject.map(String::from),
            summary: summary.to_owned(),
            evidence: evidence.to_owned(),
            frames: Vec::new(),
            saving: "Unknown until its owner is.".to_owned(),
            saving_ms: None,
            lost_ms: None,
            confirm: confirm.to_owned(),
            is_estimate: false,
            period_frames: None,
            period_ms: None,
        }
    }
}

impl Pointer {
    pub fn title(&self) -> String {
        self.check.map_or("Scene validity".to_owned(), |metric| metric.defined_by(None).title)
    }
}
