use Conclusion::{ActionRequired, Failure, Neutral, Success};
use JobOutcome::{Error, Fail, Inconclusive, Pass};

use super::*;

fn day(number: u32) -> NaiveDate {
    NaiveDate::from_ymd_opt(2030, 1, number).unwrap()
}

fn over(metric: Metric) -> Reason {
    Reason::OverBudget { metric, measured: 99.0, limit: 1.0, definition: None }
}

fn check(outcome: JobOutcome) -> Measured<'static> {
    Measured {
        kind: JobKind::Check,
        outcome: Some(outcome),
        reasons: Vec::new(),
        has_every_run: true,
        workload: WorkloadState::Unchanged,
    }
}

fn policy(gate: Gate, report_only: bool) -> Policy<'static> {
    Policy { gate, report_only, waivers: Waivers::default() }
}

#[test]
fn a_waiver_covers_its_own_check_scenario_target_and_days() {
    let (scenario, target) = (Some("walk".to_owned()), Some("pc".to_owned()));
    let waivers = [Waiver {
        check: Metric::INTERVAL_P99_MS,
        scenario,
        target,
        branch: None,
        until: day(9),
        reason: String::new(),
    }];
    let conclude = |target, today, reasons: &[(&str, &Reason)]| {
        let waivers = Waivers::holding(waivers.iter(), target, day(today));
        let job = Measured { reasons: reasons.to_vec(), ..check(Fail) };
        decide(&Policy { waivers, ..policy(Gate::Budgets, false) }, &job, None).conclusion()
    };
    let waived = ("walk", &over(Metric::INTERVAL_P99_MS));
    assert_eq!(conclude("pc", 9, &[waived]), Some(Neutral));
    assert_eq!(
        conclude(
            "pc",
            9,
            &[("walk", &Reason::UnevenDisplay { metric: Metric::INTERVAL_P99_MS, detail: String::new() })]
        ),
        Some(Neutral)
    );
    let others = [
        conclude("pc", 10, &[waived]),
        conclude("console", 9, &[waived]),
        conclude("pc", 9, &[waived, ("swim", &over(Metric::INTERVAL_P99_MS))]),
        conclude("pc", 9, &[waived, ("walk", &over(Metric::INTERVAL_MAX_MS))]),
        conclude("pc", 9, &[waived, ("walk", &Reason::Froze { detail: String::new() })]),
        conclude("pc", 9, &[]),
    ];
    assert_eq!(others, [Some(Failure); 6]);
}

#[test]
fn missing_evidence_is_never_excused() {
    let conclude = |job| decide(&policy(Gate::Budgets, true), &job, None).conclusion();
    assert_eq!(conclude(check(Fail)), Some(Neutral));
    let lacking = [
        Measured { has_every_run: false, ..check(Fail) },
        Measured { workload: WorkloadState::AwaitsAcceptance, ..check(Fail) },
        check(Inconclusive),
        check(Error),
    ];
    assert_eq!(lacking.map(conclude), [Some(ActionRequired); 4]);
}

#[test]
fn a_comparison_counts_as_the_gate_says() {
    let ended = |outcome, has_enough_runs| Some(Compared { outcome: Some(outcome), has_enough_runs });
    let cases = [
        (Gate::Budgets, Pass, ended(Fail, true), Some(Success)),
        (Gate::Both, Pass, ended(Fail, true), Some(Failure)),
        (Gate::Both, Fail, ended(Pass, true), Some(Failure)),
        (Gate::Both, Pass, Some(Compared { outcome: None, has_enough_runs: false }), None),
        (Gate::Both, Pass, ended(Inconclusive, true), Some(Neutral)),
        (Gate::Both, Pass, ended(Inconclusive, false), Some(ActionRequired)),
        (Gate::Regressions, Fail, ended(Pass, true), Some(Neutral)),
        (Gate::Regressions, Fail, None, Some(Failure)),
        (Gate::Regressions, Inconclusive, ended(Pass, true), Some(ActionRequired)),
    ];
    for (gate, outcome, comparison, expected) in cases {
        let decision = decide(&policy(gate, false), &check(outcome), comparison);
        assert_eq!(decision.conclusion(), expected, "{gate}, {outcome}, {comparison:?}");
    }
    let new_workload = Measured { workload: WorkloadState::Accepted, ..check(Fail) };
    let decision = decide(&policy(Gate::Regressions, false), &new_workload, ended(Inconclusive, false));
    assert_eq!((decision.conclusion(), decision.is_compared), (Some(Failure), false));
}
