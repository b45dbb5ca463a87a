//! Whether a commit may merge. A project can excuse being over budget, and never a lack of evidence.

#[cfg(test)]
mod tests;

use chrono::NaiveDate;
use pacegate_frames::metric::Metric;
use pacegate_frames::outcome::JobOutcome;
use pacegate_frames::reason::Reason;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

/// In GitHub's words. `success`, `neutral` and `skipped` let a merge through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Conclusion {
    Success,
    Failure,
    Neutral,
    Skipped,
    Cancelled,
    ActionRequired,
}

/// What can fail a check run.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text", rename_all = "snake_case"))]
pub enum Gate {
    #[default]
    Budgets,
    /// A pull request that is confirmed to be worse than its merge base.
    Regressions,
    Both,
}

/// Lets one check be over its budget for a while.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Waiver {
    pub check: Metric,
    /// Null for every scenario.
    pub scenario: Option<String>,
    /// Null for every target.
    pub target: Option<String>,
    /// The tracked branch under whose gate it holds. Null for the default branch's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The last day on which it holds, in UTC.
    pub until: NaiveDate,
    pub reason: String,
}

/// The waivers that hold on one target, on one day.
#[derive(Default)]
pub struct Waivers<'a>(Vec<&'a Waiver>);

/// What a project asks of a commit.
pub struct Policy<'a> {
    pub gate: Gate,
    pub report_only: bool,
    pub waivers: Waivers<'a>,
}

/// What a job has shown so far.
#[derive(Clone)]
pub struct Measured<'a> {
    pub kind: JobKind,
    /// Nothing until its end.
    pub outcome: Option<JobOutcome>,
    /// Why its failed runs failed, each with its scenario.
    pub reasons: Vec<(&'a str, &'a Reason)>,
    /// Every planned run passed or failed.
    pub has_every_run: bool,
    pub workload: WorkloadState,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum JobKind {
    /// It says where its commit stands.
    Check,
    /// It is itself a comparison of two commits.
    Comparison,
    Other,
}

/// How what a commit plays differs from the default branch's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WorkloadState {
    Unchanged,
    Accepted,
    AwaitsAcceptance,
}

/// The commit's comparison with its merge base.
#[derive(Debug, Clone, Copy)]
pub struct Compared {
    /// Nothing until its end.
    pub outcome: Option<JobOutcome>,
    /// Each part has enough valid runs, so only noise can have left it without an answer.
    pub has_enough_runs: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MergeDecision {
    /// What the job's own runs come to.
    pub on_runs: Ruling,
    /// What the comparison puts in place of that, if it is stricter.
    pub on_comparison: Option<Ruling>,
    /// Whether there is a comparison that says anything about this commit.
    pub is_compared: bool,
    /// Why being over budget is forgiven, even if something else holds the merge up.
    pub excuse: Option<Excuse>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ruling {
    Measuring,
    WithinBudget,
    OverBudget,
    Excused(Excuse),
    /// Being over budget is excused, but runs are missing or invalid.
    Incomplete,
    AwaitsAcceptance,
    NotEnoughEvidence,
    Error,
    Cancelled,
    Comparing,
    NoRegression,
    Worse,
    TooNoisy,
    NoAnswer,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Excuse {
    ReportOnly,
    Waived,
}

/// The one place that decides what a job's check run concludes.
pub fn decide(policy: &Policy, job: &Measured, comparison: Option<Compared>) -> MergeDecision {
    let comparison = comparison.filter(|it| job.heeds_comparison(it.outcome));
    let is_compared = comparison.is_some();
    let rests_on_comparison = policy.gate == Gate::Regressions && is_compared;
    let is_waived = |&(scenario, reason): &(&str, &Reason)| {
        reason.exceeded_check().is_some_and(|check| policy.waivers.find(scenario, check).is_some())
    };
    let excuse = match job.outcome {
        Some(JobOutcome::Fail)
            if job.kind == JobKind::Check && (policy.report_only || rests_on_comparison) =>
        {
            Some(Excuse::ReportOnly)
        }
        Some(JobOutcome::Fail) if !job.reasons.is_empty() && job.reasons.iter().all(is_waived) => {
            Some(Excuse::Waived)
        }
        _ => None,
    };
    let (on_runs, comparison_gates) = match job.kind {
        JobKind::Comparison if is_compared => (Ruling::NoRegression, true),
        _ => (rule_on_runs(job, excuse), policy.gate != Gate::Budgets && !policy.report_only),
    };
    // A comparison can only make a check that would let a merge through stricter.
    let on_comparison =
        comparison.filter(|_| comparison_gates && on_runs.lets_through()).and_then(rule_on_comparison);
    MergeDecision { on_runs, on_comparison, is_compared, excuse }
}

fn rule_on_runs(job: &Measured, excuse: Option<Excuse>) -> Ruling {
    let Some(outcome) = job.outcome else { return Ruling::Measuring };
    match (outcome, excuse) {
        (JobOutcome::Pass, _) => Ruling::WithinBudget,
        (JobOutcome::Fail, None) => Ruling::OverBudget,
        (JobOutcome::Fail | JobOutcome::Inconclusive, _)
            if job.workload == WorkloadState::AwaitsAcceptance =>
        {
            Ruling::AwaitsAcceptance
        }
        (JobOutcome::Fail, Some(excuse)) if job.has_every_run => Ruling::Excused(excuse),
        (JobOutcome::Fail, Some(_)) => Ruling::Incomplete,
        (JobOutcome::Inconclusive, _) => Ruling::NotEnoughEvidence,
        (JobOutcome::Error, _) => Ruling::Error,
        (JobOutcome::Cancelled, _) => Ruling::Cancelled,
    }
}

fn rule_on_comparison(comparison: Compared) -> Option<Ruling> {
    match comparison.outcome {
        None => Some(Ruling::Comparing),
        Some(JobOutcome::Pass) => None,
        Some(JobOutcome::Fail) => Some(Ruling::Worse),
        Some(JobOutcome::Inconclusive) if comparison.has_enough_runs => Some(Ruling::TooNoisy),
        Some(JobOutcome::Inconclusive | JobOutcome::Error | JobOutcome::Cancelled) => Some(Ruling::NoAnswer),
    }
}

impl Measured<'_> {
    /// Two workloads allow no comparison, and then the budgets are all the evidence that there is.
    pub fn heeds_comparison(&self, its_outcome: Option<JobOutcome>) -> bool {
        self.workload != WorkloadState::Accepted || its_outcome != Some(JobOutcome::Inconclusive)
    }
}

impl MergeDecision {
    /// Nothing while the answer is still to come.
    pub fn conclusion(&self) -> Option<Conclusion> {
        self.on_comparison.unwrap_or(self.on_runs).conclusion()
    }
}

impl Ruling {
    pub fn conclusion(self) -> Option<Conclusion> {
        Some(match self {
            Self::Measuring | Self::Comparing => return None,
            Self::WithinBudget | Self::NoRegression => Conclusion::Success,
            Self::OverBudget | Self::Worse => Conclusion::Failure,
            Self::Excused(_) | Self::TooNoisy => Conclusion::Neutral,
            Self::Cancelled => Conclusion::Cancelled,
            Self::Incomplete
            | Self::AwaitsAcceptance
            | Self::NotEnoughEvidence
            | Self::Error
            | Self::NoAnswer => Conclusion::ActionRequired,
        })
    }

    pub fn lets_through(self) -> bool {
        matches!(self.conclusion(), Some(Conclusion::Success | Conclusion::Neutral))
    }
}

impl<'a> Waivers<'a> {
    pub fn holding(all: impl Iterator<Item = &'a Waiver>, target: &str, today: NaiveDate) -> Self {
        Self(
            all.filter(|it| today <= it.until && it.target.as_ref().is_none_or(|own| own == target))
                .collect(),
        )
    }

    /// The one that lasts longest, of those that cover this check.
    pub fn find(&self, scenario: &str, check: Metric) -> Option<&'a Waiver> {
        let covers = |waiver: &&Waiver| {
            waiver.check == check && waiver.scenario.as_ref().is_none_or(|own| own == scenario)
        };
        self.0.iter().copied().filter(covers).max_by_key(|waiver| waiver.until)
    }
}
