//! The metrics that a project has.

use pacegate_frames::metric::{Better, Definition, Metric, ProjectMetric};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One that the project's runs have measured, or that its default branch defines.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MetricSummary {
    pub metric: Metric,
    pub title: String,
    /// People read a value, divided by `unit_size`, in this unit.
    pub unit: String,
    pub unit_size: f64,
    pub better: Better,
    /// Its `[metric.NAME]` table. Null for a built-in metric.
    pub defined_as: Option<ProjectMetric>,
    /// It is not built in, and the branch does not define it.
    pub is_retired: bool,
    /// It is still being computed for the stored captures.
    pub is_catching_up: bool,
    /// Its worst value in the jobs that say where the default branch stands.
    pub latest: Option<f64>,
}

impl MetricSummary {
    pub fn definition(&self) -> Definition {
        self.metric.defined_by(self.defined_as.as_ref())
    }
}
