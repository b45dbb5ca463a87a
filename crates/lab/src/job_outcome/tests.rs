use pacegate_analysis::diff::Figures;
use pacegate_frames::metric::Metric;
use pacegate_plan::config::Config;
use pacegate_plan::plan::workload::WorkloadChange;
use pacegate_plan::plan::{Pairing, Selection, resolve};

use super::AttemptEnding::*;
use super::*;

/// A job that plans two runs. Each word is a run's outcome, with `!` if the run was over budget all the same, and
/// with `~` if it was superseded. A run's headline is its place in the list.
fn job(runs: &str) -> Evidence {
    let config = "[budget.b]\n[scenario.s]\ncommand = ['game']\npresets = ['b']\nrepeats = 2\nseconds = 30";
    let plan = resolve(None, &Config::parse(config).unwrap(), &Selection::default()).unwrap().plan;
    let runs = runs.split_whitespace().zip(1..).map(|(word, id)| JudgedRun {
        id: RunId(id),
        scenario: "s".into(),
        preset: "b".into(),
        repeat: 1,
        is_baseline: false,
        superseded: word.contains('~'),
        crashed: false,
        outcome: match word.trim_matches(['!', '~']) {
            "pass" => RunOutcome::Pass,
            "fail" => RunOutcome::Fail,
            "invalid" => RunOutcome::Invalid,
            "spoiled" => RunOutcome::Spoiled,
            other => panic!("`{other}` is no outcome"),
        },
        headline: format!("#{id}"),
        is_over_budget: word.contains('!') || word.contains("fail"),
        manner: String::new(),
        figures: Figures { seconds: 30.0, ..Figures::default() },
    });
    Evidence { job_id: JobId(7), ..Evidence::new(plan, runs.collect()) }
}

fn attempts(endings: &[AttemptEnding]) -> Attempts<'_> {
    Attempts { endings, reason: "it broke", cancelled_by: None, other_host: Some("spare") }
}

fn decided(attempts: Attempts, evidence: &Evidence) -> String {
    let JobEnd { outcome, message } = match decide(&attempts) {
        Decision::Retry { on } => return format!("retry on {}", on.unwrap_or("any host")),
        Decision::Cancel { by } => JobEnd::cancelled(by),
        Decision::Conclude { error } => evidence.conclude(error.as_deref()),
    };
    format!("{outcome}: {message}")
}

#[test]
fn a_job_passes_only_when_every_planned_run_passed() {
    const DOUBTED: &str =
        "pass: 2 runs within budget, after a spoiled or superseded run that was over budget";
    for (runs, expected) in [
        ("pass pass", "pass: 2 runs within budget"),
        ("pass spoiled pass", "pass: 2 runs within budget"),
        ("pass spoiled! pass", DOUBTED),
        ("fail~ pass pass", DOUBTED),
        ("", "inconclusive: some runs are missing"),
        ("pass pass~", "inconclusive: some runs are missing"),
        ("spoiled pass spoiled", "inconclusive: s / b / repeat 1: #3"),
        ("pass pass invalid spoiled", "inconclusive: s / b / repeat 1: #3"),
        ("invalid fail fail", "fail: s / b / repeat 1: #2"),
    ] {
        assert_eq!(decided(attempts(&[Completed]), &job(runs)), expected, "{runs}");
    }
}

#[test]
fn a_job_is_retried_for_what_its_hosts_did_and_never_for_its_frames() {
    for (endings, runs, expected) in [
        (&[Error][..], "pass", "error: it broke"),
        (&[Error], "fail", "fail: s / b / repeat 1: #1"),
        (&[Lost], "fail", "retry on any host"),
        (&[Lost, Interrupted], "", "retry on any host"),
        (&[Lost, Lost], "pass", "error: its host was lost 2 times"),
        (&[Lost, Lost], "fail", "fail: s / b / repeat 1: #1"),
        (&[Interrupted; 4], "", "retry on any host"),
        (
            &[Interrupted, Cancelled, Interrupted, Interrupted, Interrupted],
            "",
            "error: it was interrupted 5 times, last because it broke",
        ),
        (&[Declined; 9], "", "retry on any host"),
        (&[Disturbed], "spoiled", "retry on spare"),
        (&[Disturbed, Disturbed], "spoiled", "inconclusive: s / b / repeat 1: #1"),
    ] {
        assert_eq!(decided(attempts(endings), &job(runs)), expected, "{endings:?} {runs}");
    }
    let alone = Attempts { other_host: None, ..attempts(&[Disturbed]) };
    assert_eq!(decided(alone, &job("")), "inconclusive: some runs are missing");
    let cancelled = Attempts { cancelled_by: Some("ops"), ..attempts(&[Lost]) };
    assert_eq!(decided(cancelled, &job("fail")), "cancelled: Cancelled by ops");
}

#[test]
fn an_earlier_failure_of_the_commit_outranks_passes_and_errors() {
    let earlier = |has_failed| EarlierRun {
        id: RunId(1),
        job_id: JobId(3),
        has_failed,
        scenario: "s".into(),
        preset: "b".into(),
        headline: "slow".into(),
    };
    let flaky = "fail: This commit is flaky: 1 of its 4 runs failed, first in job 3, s / b: slow";
    for (ending, has_failed, expected) in
        [(Completed, false, "pass: 2 runs within budget"), (Completed, true, flaky), (Error, true, flaky)]
    {
        let evidence =
            Evidence { earlier_runs: vec![earlier(has_failed), earlier(false)], ..job("pass pass") };
        assert_eq!(decided(attempts(&[ending]), &evidence), expected);
    }
}

#[test]
fn a_changed_workload_passes_only_once_it_is_accepted() {
    let mut evidence = job("pass pass");
    let (scenario, differences, digest) = ("s".into(), vec!["command".into()], "d".into());
    evidence.plan.workload_changes.push(WorkloadChange {
        scenario,
        differences,
        digest,
        branch: None,
        accepted_by: None,
    });
    let end = evidence.conclude(None);
    assert_eq!(end.outcome, JobOutcome::Inconclusive);
    assert!(end.message.ends_with("`pacegate job accept 7`"), "{}", end.message);
    evidence.accepted_workloads.push("d".into());
    assert_eq!(evidence.conclude(None).outcome, JobOutcome::Pass);
}

#[test]
fn a_comparison_fails_for_being_worse_and_not_for_its_budgets() {
    for (pairs, commit_ms, error, expected) in [
        (6, 30.0, None, JobOutcome::Pass),
        (6, 20.0, None, JobOutcome::Pass),
        (6, 40.0, None, JobOutcome::Fail),
        (1, 30.0, None, JobOutcome::Inconclusive),
        (6, 30.0, Some("it broke"), JobOutcome::Error),
        (6, 40.0, Some("it broke"), JobOutcome::Fail),
    ] {
        let mut evidence = job(&"fail ".repeat(2 * pairs));
        let Plan { build, scenarios, .. } = evidence.plan.clone();
        evidence.plan.pairing = Some(Pairing {
            build,
            scenarios,
            saves_kept: false,
            supplied_build: None,
            scenario_files: Vec::new(),
            is_clean: false,
            stops_early: true,
        });
        for run in &mut evidence.runs {
            run.is_baseline = run.id.0 % 2 == 0;
            let ms = if run.is_baseline { 30.0 } else { commit_ms } + 0.01 * run.id.0 as f64;
            run.figures.metrics.insert(Metric::CPU_P95_MS, ms);
        }
        assert_eq!(evidence.conclude(error).outcome, expected, "{pairs} pairs at {commit_ms} ms");
    }
}
