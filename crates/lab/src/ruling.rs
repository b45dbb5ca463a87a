//! What a verdict means for a merge. A project can excuse being over budget, and never a lack of evidence.

use chrono::NaiveDate;
use pacegate_frames::metric::Metric;
use pacegate_frames::outcome::JobOutcome;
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
    /// The last day on which it holds, in UTC.
    pub until: NaiveDate,
    pub reason: String,
}

/// What a project excuses on one target, on one day.
pub struct Leniency<'a> {
    report_only: bool,
    waivers: Vec<&'a Waiver>,
}

/// What an ended job showed.
pub struct Findings<'a> {
    pub outcome: JobOutcome,
    /// Each check that was over budget, with its scenario.
    pub exceeded: Vec<(&'a str, Metric)>,
    /// Some run stopped drawing. That is no check, so no waiver covers it.
    pub has_frozen: bool,
    /// Every planned run passed or failed, and played what it should.
    pub is_whole: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Excuse {
    ReportOnly,
    Waived,
}

impl<'a> Leniency<'a> {
    pub fn new(
        report_only: bool,
        waivers: impl Iterator<Item = &'a Waiver>,
        target: &str,
        today: NaiveDate,
    ) -> Self {
        let holds = |waiver: &&Waiver| {
            today <= waiver.until && waiver.target.as_ref().is_none_or(|own| own == target)
        };
        Self { report_only, waivers: waivers.filter(holds).collect() }
    }

    pub fn waiver_of(&self, scenario: &str, check: Metric) -> Option<&'a Waiver> {
        let covers = |waiver: &&Waiver| {
            waiver.check == check && waiver.scenario.as_ref().is_none_or(|own| own == scenario)
        };
        self.waivers.iter().copied().filter(covers).max_by_key(|waiver| waiver.until)
    }

    pub fn rule(&self, findings: &Findings) -> (Conclusion, Option<Excuse>) {
        let is_waived = |&(scenario, check): &(&str, Metric)| self.waiver_of(scenario, check).is_some();
        let excuse = match &findings.exceeded[..] {
            _ if findings.outcome != JobOutcome::Fail => None,
            _ if self.report_only => Some(Excuse::ReportOnly),
            _ if findings.has_frozen => None,
            exceeded => (!exceeded.is_empty() && exceeded.iter().all(is_waived)).then_some(Excuse::Waived),
        };
        let conclusion = match findings.outcome {
            JobOutcome::Pass => Conclusion::Success,
            JobOutcome::Fail if excuse.is_none() => Conclusion::Failure,
            JobOutcome::Fail if findings.is_whole => Conclusion::Neutral,
            JobOutcome::Cancelled => Conclusion::Cancelled,
            _ => Conclusion::ActionRequired,
        };
        (conclusion, excuse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use pacegate_frames::metric::Metric::{IntervalMaxMs, IntervalP99Ms};

    fn day(number: u32) -> NaiveDate {
        NaiveDate::from_ymd_opt(2030, 1, number).unwrap()
    }

    #[test]
    fn a_waiver_covers_its_own_check_scenario_target_and_days() {
        let (scenario, target) = (Some("walk".to_owned()), Some("pc".to_owned()));
        let waivers =
            [Waiver { check: IntervalP99Ms, scenario, target, until: day(9), reason: String::new() }];
        let rule = |target, today, exceeded: &[(&str, Metric)]| {
            let findings = Findings {
                outcome: JobOutcome::Fail,
                exceeded: exceeded.to_vec(),
                has_frozen: false,
                is_whole: true,
            };
            Leniency::new(false, waivers.iter(), target, day(today)).rule(&findings).0
        };
        let waived = ("walk", IntervalP99Ms);
        assert_eq!(rule("pc", 9, &[waived]), Conclusion::Neutral);
        let frozen =
            Findings { outcome: JobOutcome::Fail, exceeded: vec![waived], has_frozen: true, is_whole: true };
        assert_eq!(Leniency::new(false, waivers.iter(), "pc", day(9)).rule(&frozen).0, Conclusion::Failure);
        let others = [
            rule("pc", 10, &[waived]),
            rule("console", 9, &[waived]),
            rule("pc", 9, &[waived, ("swim", IntervalP99Ms)]),
            rule("pc", 9, &[waived, ("walk", IntervalMaxMs)]),
            rule("pc", 9, &[]),
        ];
        assert_eq!(others, [Conclusion::Failure; 5]);
    }

    #[test]
    fn missing_evidence_is_never_neutral() {
        let report_only = Leniency::new(true, [].iter(), "pc", day(1));
        let rule = |outcome, is_whole| {
            report_only.rule(&Findings { outcome, exceeded: Vec::new(), has_frozen: false, is_whole }).0
        };
        assert_eq!(rule(JobOutcome::Fail, true), Conclusion::Neutral);
        let lacking = [JobOutcome::Fail, JobOutcome::Inconclusive, JobOutcome::Error];
        assert_eq!(lacking.map(|outcome| rule(outcome, false)), [Conclusion::ActionRequired; 3]);
    }
}
