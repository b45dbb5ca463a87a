//! Whether a branch or a tag can ship.

use chrono::{DateTime, Utc};
pub use pacegate_lab::readiness::Readiness;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

pub const DEFAULT_READINESS_DAYS: u32 = 7;
pub const MAX_READINESS_DAYS: u32 = 366;

/// An empty text counts as none, since that is what a form sends.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReadinessQuery {
    /// The default branch by default. With `to`, it only says whose budgets and waivers apply.
    pub branch: Option<String>,
    /// A tag or any other ref to judge, instead of the branch's tip.
    pub to: Option<String>,
    /// A ref to compare with, instead of a period. It may lie on another branch.
    pub from: Option<String>,
    /// The period: 7 by default, and at most 366. It ends now, or with `to` at that commit.
    pub days: Option<u32>,
}

/// Where the sending of a project's weekly report stands.
#[derive(Debug, Clone)]
pub struct WeeklyReport {
    pub due_at: DateTime<Utc>,
    /// Why the last try failed.
    pub problem: Option<String>,
}
