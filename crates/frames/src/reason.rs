//! Why a run is not a pass. Code decides by the variant, and only people read the words.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::metric::Metric;
use crate::outcome::RunOutcome;

/// Reasons are stored, so a variant keeps its name. The first four are worded as Standard of Iron words them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reason {
    #[error("{metric} exceeded budget")]
    OverBudget { metric: Metric, measured: f64, limit: f64 },
    #[error("{metric} has a budget but was not measured")]
    Unmeasured { metric: Metric },
    #[error("requires at least {frames} frames and {seconds} seconds")]
    TooShort { frames: usize, seconds: f64 },
    #[error("unknown graphics preset")]
    UnknownPreset,
    /// The presents are within budget, and the images that reached the display are not.
    #[error("{detail}")]
    UnevenDisplay { metric: Metric, detail: String },
    /// The game stopped drawing. That is no check, so no waiver covers it.
    #[error("{detail}")]
    Froze { detail: String },
    /// The game did not play what the scenario asks for.
    #[error("{detail}")]
    WrongScene { detail: String },
    /// The game ended badly, or its capture is missing, damaged or cannot be trusted.
    #[error("{detail}")]
    BadEvidence { detail: String },
    /// The host got in the way.
    #[error("{detail}")]
    Host { detail: String },
}

impl Reason {
    pub fn wrong_scene(detail: impl Into<String>) -> Self {
        Self::WrongScene { detail: detail.into() }
    }

    pub fn bad_evidence(detail: impl Into<String>) -> Self {
        Self::BadEvidence { detail: detail.into() }
    }

    /// What it makes of a run.
    pub fn outcome(&self) -> RunOutcome {
        match self {
            Self::Host { .. } => RunOutcome::Spoiled,
            Self::OverBudget { metric, .. } if metric.judges_evidence() => RunOutcome::Invalid,
            Self::OverBudget { .. } | Self::UnevenDisplay { .. } | Self::Froze { .. } => RunOutcome::Fail,
            Self::Unmeasured { .. }
            | Self::TooShort { .. }
            | Self::UnknownPreset
            | Self::WrongScene { .. }
            | Self::BadEvidence { .. } => RunOutcome::Invalid,
        }
    }

    /// The check whose limit was exceeded, if that is the reason.
    pub fn exceeded_check(&self) -> Option<Metric> {
        match *self {
            Self::OverBudget { metric, .. } | Self::UnevenDisplay { metric, .. } => Some(metric),
            _ => None,
        }
    }

    /// Describes the reason, with the value and the limit if it is over budget.
    pub fn in_figures(&self) -> String {
        match *self {
            Self::OverBudget { metric, measured, limit } => over_budget(metric, "", measured, limit),
            _ => self.to_string(),
        }
    }

    /// The same excess, where it was the display's intervals that were measured.
    pub(crate) fn on_display(&self) -> Option<Self> {
        let Self::OverBudget { metric, measured, limit } = *self else { return None };
        Some(Self::UnevenDisplay { metric, detail: over_budget(metric, " on the display", measured, limit) })
    }

    /// Whether it is an exceeded limit on the intervals themselves.
    pub(crate) fn is_about_pacing(&self) -> bool {
        self.outcome() == RunOutcome::Fail
            && self.exceeded_check().is_some_and(|it| it.source().needs_intervals_only())
    }
}

fn over_budget(metric: Metric, place: &str, measured: f64, limit: f64) -> String {
    let shown = metric.format_against(measured, Some(limit));
    format!("{}{place} is {shown}, over its budget of {}", metric.title(), metric.format(limit))
}
