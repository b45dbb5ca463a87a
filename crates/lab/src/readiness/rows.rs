//! Where each scenario stands on each target. It is judged as a check run would judge it, and then held to more:
//! only a full check of the very commit, on real hardware, is a pass.

use std::collections::{BTreeMap, BTreeSet};

use pacegate_analysis::diff;
use pacegate_frames::gate::Check;
use pacegate_frames::metric::{Better, Metric, ProjectMetrics};
use pacegate_frames::outcome::{JobOutcome, RunOutcome};
use pacegate_frames::reason::Reason;

use super::facts::{CheckJob, CheckedRun, Ends, Facts};
use super::report::{Before, Cause, Doubt, Part, Row, Status};
use crate::branch_status;
use crate::headroom::{self, HEADROOMS};
use crate::merge::{self, Gate, JobKind, Measured, Policy, Ruling, Waivers, WorkloadState};

pub(super) fn decide(facts: &Facts) -> Vec<Row> {
    let row = |part: Part| match job_for(facts, &part) {
        Some(job) => measured(facts, job, part),
        None => unmeasured(facts, part),
    };
    parts(facts).into_iter().map(row).collect()
}

/// What is required, and what else the span's end was checked for. An optional scenario counts only if it failed.
fn parts(facts: &Facts) -> Vec<Part> {
    let mut parts = facts.required.clone();
    for job in
        facts.checks.iter().filter(|it| facts.required.is_empty() || it.commit.sha == facts.span.end.sha)
    {
        let Some(target) = &job.target else { continue };
        for slot in &job.slots {
            let part =
                Part { target: target.clone(), scenario: slot.scenario.clone(), preset: slot.preset.clone() };
            if !parts.contains(&part)
                && (!job.is_partial || facts.required.is_empty() || outcome(job, &part) == JobOutcome::Fail)
            {
                parts.push(part);
            }
        }
    }
    parts
}

fn job_for<'a>(facts: &'a Facts, part: &Part) -> Option<&'a CheckJob> {
    let jobs =
        Vec::from_iter(facts.checks.iter().filter(|it| it.target.is_none() || it.planned_runs(part) > 0));
    let checks = jobs.iter().map(|job| branch_status::Check {
        target: &part.target,
        is_unconfigured: job.target.is_none(),
        is_partial_pass: job.is_partial && outcome(job, part) == JobOutcome::Pass,
    });
    branch_status::choose(&Vec::from_iter(checks)).first().map(|&place| jobs[place])
}

/// How the job would have ended, had it been of this part alone.
fn outcome(job: &CheckJob, part: &Part) -> JobOutcome {
    if job.runs_of(part).iter().any(|run| run.outcome == RunOutcome::Fail) {
        JobOutcome::Fail
    } else if job.outcome == JobOutcome::Error {
        JobOutcome::Error
    } else if job.awaits_acceptance || !has_every_run(job, part) {
        JobOutcome::Inconclusive
    } else {
        JobOutcome::Pass
    }
}

fn has_every_run(job: &CheckJob, part: &Part) -> bool {
    job.runs_of(part).iter().filter(|run| !run.is_of_earlier_job).count() >= job.planned_runs(part).max(1)
}

fn unmeasured(facts: &Facts, part: Part) -> Row {
    Row {
        status: Status::Unknown,
        doubts: vec![Doubt::NotMeasured],
        job_id: None,
        measured_at: None,
        is_measuring: facts.measuring.contains(&part.target),
        checks: BTreeMap::new(),
        own_metrics: ProjectMetrics::default(),
        exceeded: Vec::new(),
        waived_until: BTreeMap::new(),
        tightest: None,
        other_failure: None,
        headroom: BTreeMap::new(),
        before: None,
        part,
    }
}

fn measured(facts: &Facts, job: &CheckJob, part: Part) -> Row {
    let runs = job.runs_of(&part);
    let failed = runs.iter().filter(|run| run.outcome == RunOutcome::Fail);
    let reasons = Vec::from_iter(failed.flat_map(|run| &run.reasons));
    // Report-only mode and a gate on regressions let a merge through, and do not make a game fit to ship.
    let policy = Policy {
        gate: Gate::Budgets,
        report_only: false,
        waivers: Waivers::holding(facts.waivers.iter(), &part.target, facts.now.date_naive()),
    };
    let shown = Measured {
        kind: JobKind::Check,
        outcome: Some(outcome(job, &part)),
        reasons: reasons.iter().map(|&reason| (part.scenario.as_str(), reason)).collect(),
        has_every_run: has_every_run(job, &part),
        workload: if job.awaits_acceptance {
            WorkloadState::AwaitsAcceptance
        } else {
            WorkloadState::Unchanged
        },
    };
    let ruling = merge::decide(&policy, &shown, None).on_runs;
    let doubts = doubts(facts, job, ruling);
    let own_metrics = runs.last().map(|run| run.figures.definitions.clone()).unwrap_or_default();
    let checks = worst_checks(&runs, &own_metrics);
    let exceeded = BTreeSet::from_iter(reasons.iter().filter_map(|reason| reason.exceeded_check()));
    let until = |&metric: &Metric| Some((metric, policy.waivers.find(&part.scenario, metric)?.until));
    let least = |metric| {
        let values = runs.iter().filter_map(|run| run.figures.metrics.get(&metric).copied());
        Some((metric, values.reduce(f64::min)?))
    };
    Row {
        status: match ruling {
            Ruling::OverBudget => Status::OverBudget,
            Ruling::WithinBudget if doubts.is_empty() => Status::WithinBudget,
            Ruling::Excused(_) if doubts.is_empty() => Status::Waived,
            _ => Status::Unknown,
        },
        doubts,
        job_id: Some(job.id),
        measured_at: job.finished_at,
        waived_until: exceeded.iter().filter_map(until).collect(),
        exceeded: exceeded.into_iter().collect(),
        tightest: tightest(&checks, &own_metrics),
        other_failure: reasons
            .iter()
            .find(|it| !matches!(it, Reason::OverBudget { .. }))
            .map(|it| it.in_figures()),
        headroom: HEADROOMS.into_iter().filter_map(least).collect(),
        before: Ends::of(facts, job, &part).map(before),
        checks,
        own_metrics,
        ..unmeasured(facts, part.clone())
    }
}

fn doubts(facts: &Facts, job: &CheckJob, ruling: Ruling) -> Vec<Doubt> {
    let commits_behind = facts.place(&job.commit.sha).unwrap_or(facts.line.len());
    let doubts = [
        (ruling == Ruling::Error, Doubt::Error),
        (job.is_on_software, Doubt::Software),
        (matches!(ruling, Ruling::Incomplete | Ruling::NotEnoughEvidence), Doubt::NotEnoughEvidence),
        (ruling == Ruling::AwaitsAcceptance, Doubt::AwaitsAcceptance),
        (commits_behind > 0, Doubt::Stale { commits_behind }),
        (job.is_partial, Doubt::Partial),
    ];
    doubts.into_iter().filter_map(|(applies, doubt)| applies.then_some(doubt)).collect()
}

/// Only the game's own checks that are on.
fn worst_checks(runs: &[&CheckedRun], own: &ProjectMetrics) -> BTreeMap<Metric, Check> {
    let mut worst = BTreeMap::new();
    let all = runs.iter().flat_map(|run| &run.checks);
    for (&metric, check) in all.filter(|(metric, check)| check.budget.is_some() && !metric.judges_evidence())
    {
        let sign = own.definition(metric).better.sign();
        let held: &mut Check = worst.entry(metric).or_insert(*check);
        if check.measured.map(|it| it * sign) > held.measured.map(|it| it * sign) {
            *held = *check;
        }
    }
    worst
}

fn tightest(checks: &BTreeMap<Metric, Check>, own: &ProjectMetrics) -> Option<Metric> {
    let used = |(&metric, check): (&Metric, &Check)| {
        let (value, limit) = check.measured.zip(check.budget)?;
        let (part, whole) = match own.definition(metric).better {
            Better::Lower => (value, limit),
            Better::Higher => (limit, value),
        };
        (whole > 0.0).then(|| (metric, part / whole))
    };
    checks.iter().filter_map(used).max_by(|a, b| a.1.total_cmp(&b.1)).map(|it| it.0)
}

fn before(Ends { commits: [commit, _], figures: [before, after], cause, .. }: Ends) -> Before {
    let (mut values, mut lost_headroom) = (BTreeMap::new(), Vec::new());
    for (definition, samples) in diff::shared_samples(&before, &after) {
        let (metric, sign) = (definition.metric, definition.better.sign());
        let worst = samples.before.iter().copied().max_by(|a, b| (a * sign).total_cmp(&(b * sign)));
        values.extend(worst.map(|value| (metric, value)));
        if cause == Cause::Code
            && HEADROOMS.contains(&metric)
            && headroom::loss(metric, &samples.after, &samples.before).is_some()
        {
            lost_headroom.push(metric);
        }
    }
    Before { commit: commit.clone(), values, cause, lost_headroom }
}
