//! Why a run is not a pass. Code decides by the variant, and only people read the words.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::metric::{Better, Metric, ProjectMetric};
use crate::outcome::RunOutcome;

/// Reasons are stored, so a variant keeps its name. The first four are worded as Standard of Iron words them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reason {
    /// Or under it, where higher is better.
    #[error("{metric} {} budget", missed(.measured, .limit))]
    OverBudget {
        metric: Metric,
        measured: f64,
        limit: f64,
        /// Only a project's own metric has one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        definition: Option<Box<ProjectMetric>>,
    },
    #[error("{metric} has a budget but was not measured{}", .why.as_ref().map_or(String::new(), |why| format!(": {why}")))]
    Unmeasured {
        metric: Metric,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        why: Option<String>,
    },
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
        self.in_figures_at("").unwrap_or_else(|| self.to_string())
    }

    /// The same excess, where it was the display's intervals that were measured.
    pub(crate) fn on_display(&self) -> Option<Self> {
        Some(Self::UnevenDisplay {
            metric: self.exceeded_check()?,
            detail: self.in_figures_at(" on the display")?,
        })
    }

    /// Whether it is an exceeded limit on the intervals themselves.
    pub(crate) fn is_about_pacing(&self) -> bool {
        self.outcome() == RunOutcome::Fail
            && self.exceeded_check().is_some_and(|it| it.defined_by(None).source.needs_intervals_only())
    }

    fn in_figures_at(&self, place: &str) -> Option<String> {
        let Self::OverBudget { metric, measured, limit, definition } = self else { return None };
        let definition = metric.defined_by(definition.as_deref());
        let shown = definition.format_against(*measured, Some(*limit));
        let side = if definition.better == Better::Higher { "under" } else { "over" };
        Some(format!(
            "{}{place} is {shown}, {side} its budget of {}",
            definition.title,
            definition.format(*limit)
        ))
    }
}

fn missed(measured: &f64, limit: &f64) -> &'static str {
    if measured < limit { "fell short of" } else { "exceeded" }
}
