//! What a readiness report is decided from.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use pacegate_analysis::diff::Figures;
use pacegate_frames::gate::Check;
use pacegate_frames::metric::Metric;
use pacegate_frames::outcome::{JobOutcome, RunOutcome};
use pacegate_frames::reason::Reason;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_plan::git::Sha;
use pacegate_plan::plan::Slot;

use super::report::{Cause, Landmark, Move, Part, Span};
use crate::ids::{JobId, RegressionId};
use crate::merge::Waiver;

pub struct Facts {
    pub project: String,
    pub span: Span,
    /// The end's first-parent line, newest first. It goes on beyond the span.
    pub line: Vec<Landmark>,
    /// What the configuration asks for. It is empty if that cannot be read.
    pub required: Vec<Part>,
    /// Of the line: each target's newest full check, and its newest of each part since. Newest first.
    pub checks: Vec<CheckJob>,
    /// For each target, the full check that is nearest to the span's start.
    pub baselines: Vec<CheckJob>,
    /// The targets that have an open check of the span's end.
    pub measuring: Vec<String>,
    /// How many of the span's commits each target has passed or failed.
    pub measured_commits: BTreeMap<String, usize>,
    pub steps: Vec<Step>,
    pub has_more_steps: bool,
    /// Those of the span's gate.
    pub waivers: Vec<Waiver>,
    pub now: DateTime<Utc>,
}

/// A check that has ended, and was not cancelled.
#[derive(Clone)]
pub struct CheckJob {
    pub id: JobId,
    pub commit: Landmark,
    /// Nothing if its configuration was in error, which goes for every target.
    pub target: Option<String>,
    pub is_partial: bool,
    pub outcome: JobOutcome,
    pub awaits_acceptance: bool,
    /// Some of its runs were, whatever came of them.
    pub is_on_software: bool,
    pub finished_at: Option<DateTime<Utc>>,
    pub slots: Vec<Slot>,
    /// Those that passed or failed, oldest first. Those of earlier jobs that count in it are among them.
    pub runs: Vec<CheckedRun>,
}

#[derive(Clone)]
pub struct CheckedRun {
    pub scenario: String,
    pub preset: String,
    pub is_of_earlier_job: bool,
    pub outcome: RunOutcome,
    pub reasons: Vec<Reason>,
    pub checks: BTreeMap<Metric, Check>,
    pub figures: Figures,
    pub setting: Setting,
}

/// All but the code that can move a run's figures.
#[derive(Clone, PartialEq)]
pub struct Setting {
    pub host: String,
    pub epoch: i32,
    pub fingerprint: Fingerprint,
    pub tools: Fingerprint,
    /// Its workload, its interval source, and the frame times by which hitches and headroom are counted.
    pub manner: String,
}

/// A change that the search of the series has found.
#[derive(Clone)]
pub struct Step {
    /// Only a change for the worse has one.
    pub regression_id: Option<RegressionId>,
    pub is_expected: bool,
    /// The measured commits on either side of it.
    pub between: [Sha; 2],
    /// The first and last commits that a bisection has left.
    pub narrowed: Option<[Sha; 2]>,
    pub is_proven: bool,
    pub has_new_tools: bool,
    /// Each with the commit at which it was back.
    pub moves: Vec<(Move, Option<Sha>)>,
}

impl Facts {
    /// How many commits it lies before the span's end.
    pub(super) fn place(&self, sha: &Sha) -> Option<usize> {
        self.line.iter().position(|commit| commit.sha == *sha)
    }
}

impl CheckJob {
    pub(super) fn planned_runs(&self, part: &Part) -> usize {
        let is_of_part = |slot: &&Slot| (&slot.scenario, &slot.preset) == (&part.scenario, &part.preset);
        let is_its_target = self.target.as_ref() == Some(&part.target);
        if is_its_target { self.slots.iter().filter(is_of_part).count() } else { 0 }
    }

    pub(super) fn runs_of(&self, part: &Part) -> Vec<&CheckedRun> {
        let is_of_part = |run: &&CheckedRun| (&run.scenario, &run.preset) == (&part.scenario, &part.preset);
        let is_its_target = self.target.as_ref() == Some(&part.target);
        self.runs.iter().filter(|run| is_its_target && is_of_part(run)).collect()
    }
}

impl Setting {
    /// What a difference between a run in this setting and one in an earlier can be put down to.
    pub(super) fn cause_since(&self, earlier: &Self) -> Cause {
        if self.manner != earlier.manner {
            Cause::Workload
        } else if self.host != earlier.host {
            Cause::Host { changes: vec![format!("host: {} → {}", earlier.host, self.host)] }
        } else if self.epoch != earlier.epoch {
            Cause::Host { changes: self.fingerprint.changes_since(&earlier.fingerprint) }
        } else if !self.tools.changes_since(&earlier.tools).is_empty() {
            Cause::Tools
        } else {
            Cause::Code
        }
    }
}

/// One part's runs at the span's start and at its end. Each side has only those that share its last run's setting.
pub(super) struct Ends<'a> {
    pub commits: [&'a Landmark; 2],
    pub figures: [Vec<Figures>; 2],
    pub host: &'a str,
    pub cause: Cause,
}

impl<'a> Ends<'a> {
    /// Nothing unless the start was measured at a commit before that of `job`, or on another branch.
    pub(super) fn of(facts: &'a Facts, job: &'a CheckJob, part: &Part) -> Option<Self> {
        let baseline = facts.baselines.iter().find(|it| it.target == job.target)?;
        let [from, to] = [baseline, job].map(|it| facts.place(&it.commit.sha));
        if from.zip(to).is_some_and(|(from, to)| from <= to) {
            return None;
        }
        let side = |job: &'a CheckJob| {
            let runs = job.runs_of(part);
            let last: &'a CheckedRun = runs.last()?;
            let alike = runs.iter().filter(|run| run.setting == last.setting);
            Some((&last.setting, alike.map(|run| run.figures.clone()).collect()))
        };
        let ((earlier, before), (later, after)) = (side(baseline)?, side(job)?);
        Some(Self {
            commits: [&baseline.commit, &job.commit],
            figures: [before, after],
            host: &later.host,
            cause: later.cause_since(earlier),
        })
    }
}
