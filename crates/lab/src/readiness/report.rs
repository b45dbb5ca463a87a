//! What a readiness report says.

use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use pacegate_frames::gate::Check;
use pacegate_frames::metric::{Definition, Metric, ProjectMetric, ProjectMetrics};
use pacegate_plan::git::Sha;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::{JobId, RegressionId};
use crate::merge::Waiver;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Readiness {
    pub project: String,
    /// That of its worst row.
    pub status: Status,
    /// The answer in one sentence, with the project's names in backticks.
    pub headline: String,
    pub span: Span,
    /// The worst first.
    pub rows: Vec<Row>,
    /// The newest first.
    pub changes: Vec<Change>,
    /// There were too many to list them all.
    pub has_more_changes: bool,
    pub waivers: Vec<ListedWaiver>,
    pub made_at: DateTime<Utc>,
}

/// The worst is declared first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ReadinessStatus)]
pub enum Status {
    OverBudget,
    /// No failure counts against it, but the evidence is too weak for a pass.
    Unknown,
    Waived,
    WithinBudget,
}

/// The commits that a report is about.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ReadinessSpan)]
pub struct Span {
    /// The branch or ref that is judged.
    pub to: String,
    pub end: Landmark,
    /// The ref that it is compared with. Null for a period.
    pub from: Option<String>,
    pub days: Option<u32>,
    /// Null if the period holds the whole history.
    pub start: Option<Landmark>,
    /// How many commits the end's first-parent line has that the start lacks.
    pub commits: usize,
    /// Where the two parted, if the start lies on another branch.
    pub parted_at: Option<Sha>,
    /// The branch whose budgets and waivers apply.
    pub gate: String,
    /// False if the repository did not answer in time, or the reader is not signed in. It may then have newer commits.
    pub is_fetched: bool,
}

/// A commit, as a reader would know it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ReadinessCommit)]
pub struct Landmark {
    pub sha: Sha,
    pub subject: String,
    pub committed_at: DateTime<Utc>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = ReadinessPart)]
pub struct Part {
    pub target: String,
    pub scenario: String,
    pub preset: String,
}

/// One scenario and preset on one target.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ReadinessRow)]
pub struct Row {
    #[serde(flatten)]
    pub part: Part,
    pub status: Status,
    /// Any one of them rules out a pass. The gravest comes first.
    pub doubts: Vec<Doubt>,
    /// The job that the row rests on.
    pub job_id: Option<JobId>,
    pub measured_at: Option<DateTime<Utc>>,
    /// A job of the span's end is queued or running for its target.
    pub is_measuring: bool,
    /// Each as it was in its worst run.
    pub checks: BTreeMap<Metric, Check>,
    pub own_metrics: ProjectMetrics,
    /// The checks that some run failed.
    pub exceeded: Vec<Metric>,
    pub waived_until: BTreeMap<Metric, NaiveDate>,
    /// The check that is nearest to its limit.
    pub tightest: Option<Metric>,
    /// A failure that `checks` does not show, such as a freeze.
    pub other_failure: Option<String>,
    /// The least share of a frame's time that a run left free, where that was measured.
    pub headroom: BTreeMap<Metric, f64>,
    /// Null if nothing earlier was measured.
    pub before: Option<Before>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = ReadinessDoubt)]
pub enum Doubt {
    NotMeasured,
    /// The configuration, the checkout or the build failed.
    Error,
    Software,
    /// Runs are missing, invalid or spoiled.
    NotEnoughEvidence,
    /// It played another workload than the gate's.
    AwaitsAcceptance,
    /// It is the result of an earlier commit.
    Stale {
        commits_behind: usize,
    },
    Partial,
}

/// A row's figures at the start of the span, or at the measured commit that is nearest to it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ReadinessBefore)]
pub struct Before {
    pub commit: Landmark,
    /// Each as it was in its worst run.
    pub values: BTreeMap<Metric, f64>,
    /// What a difference from now can be put down to.
    pub cause: Cause,
    /// The headrooms of which more than half has gone since.
    pub lost_headroom: Vec<Metric>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = ReadinessCause)]
pub enum Cause {
    /// Nothing but the commits changed.
    Code,
    Host {
        changes: Vec<String>,
    },
    Tools,
    /// What is played, or how it is counted.
    Workload,
}

/// Figures that got worse together, or better together.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ReadinessChange)]
pub struct Change {
    pub is_worse: bool,
    pub cause: Cause,
    /// The last commit that it can be.
    pub commit: Landmark,
    /// The last commit that is known to be without it.
    pub since: Sha,
    /// How many commits it can be. Null if `since` is on another branch, or very far back.
    pub suspects: Option<usize>,
    /// A bisection has proven it.
    pub is_proven: bool,
    pub regression_id: Option<RegressionId>,
    /// Someone has called it expected.
    pub is_expected: bool,
    /// Where all of it was back to what it had been, if that is within the span.
    pub undone_at: Option<Landmark>,
    /// The one that tells most comes first.
    pub moves: Vec<Move>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ReadinessMove)]
pub struct Move {
    pub scenario: String,
    pub preset: String,
    pub host: String,
    /// Those that the host measured in the report's jobs.
    pub targets: Vec<String>,
    pub metric: Metric,
    /// Null for a built-in metric.
    pub defined_as: Option<ProjectMetric>,
    pub before: f64,
    pub after: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ListedWaiver {
    pub waiver: Waiver,
    pub has_run_out: bool,
    /// A check that it covers is over its limit.
    pub is_needed: bool,
}

impl Move {
    pub fn definition(&self) -> Definition {
        self.metric.defined_by(self.defined_as.as_ref())
    }
}

impl Change {
    /// Whether the commits did it, and it is still there.
    pub fn stands_against_code(&self) -> bool {
        self.is_worse && self.cause == Cause::Code && self.undone_at.is_none()
    }

    /// Whether the commits made it better.
    pub fn stands_for_code(&self) -> bool {
        !self.is_worse && self.cause == Cause::Code
    }
}
