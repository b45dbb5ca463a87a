use chrono::{DateTime, NaiveDate};
use pacegate_analysis::diff::Figures;
use pacegate_frames::gate::Check;
use pacegate_frames::metric::{Better, Metric, ProjectMetrics};
use pacegate_frames::outcome::{JobOutcome, RunOutcome};
use pacegate_frames::reason::Reason;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_plan::git::Sha;
use pacegate_plan::plan::Slot;

use super::facts::{CheckJob, CheckedRun, Setting, Step};
use super::*;
use crate::ids::{JobId, RegressionId};

const P95: Metric = Metric::INTERVAL_P95_MS;
const LIMIT: f64 = 18.0;
const SPAN: usize = 10;

/// The commit that lies so many before the end. The line has 20, so any other is on another branch.
fn commit(behind: usize) -> Landmark {
    let sha = format!("{behind:02}").repeat(20).parse().unwrap();
    Landmark { sha, subject: format!("Commit {behind}"), committed_at: DateTime::UNIX_EPOCH }
}

fn sha(behind: usize) -> Sha {
    commit(behind).sha
}

fn fingerprint(name: &str, value: &str) -> Fingerprint {
    let mut fingerprint = Fingerprint::default();
    fingerprint.set(name, Ok(value.to_owned()));
    fingerprint
}

fn run(ms: f64) -> CheckedRun {
    let check = Check::new(Some(ms), Some(LIMIT), Better::Lower);
    let metrics = [(P95, ms), (Metric::CPU_HEADROOM, 0.5)].into();
    CheckedRun {
        scenario: "walk".into(),
        preset: "high".into(),
        is_of_earlier_job: false,
        outcome: if ms > LIMIT { RunOutcome::Fail } else { RunOutcome::Pass },
        reasons: Vec::from_iter(check.reason(P95, &ProjectMetrics::default())),
        checks: [(P95, check)].into(),
        figures: Figures { metrics, seconds: 60.0, ..Figures::default() },
        setting: Setting {
            host: "rig".into(),
            epoch: 1,
            fingerprint: fingerprint("driver", "Mesa 24"),
            tools: fingerprint("cc", "12"),
            manner: String::new(),
        },
    }
}

/// Three runs on `pc`, of which the worst has `ms`.
fn job(behind: usize, ms: f64) -> CheckJob {
    let slot = |repeat| Slot { scenario: "walk".into(), preset: "high".into(), repeat };
    CheckJob {
        id: JobId(behind as i64),
        commit: commit(behind),
        target: Some("pc".into()),
        is_partial: false,
        outcome: if ms > LIMIT { JobOutcome::Fail } else { JobOutcome::Pass },
        awaits_acceptance: false,
        is_on_software: false,
        finished_at: None,
        slots: (1..=3).map(slot).collect(),
        runs: [ms - 0.02, ms, ms - 0.01].map(run).into(),
    }
}

fn with<T>(mut value: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut value);
    value
}

fn each_run(job: CheckJob, change: impl Fn(&mut CheckedRun)) -> CheckJob {
    with(job, |job| job.runs.iter_mut().for_each(change))
}

fn part(target: &str) -> Part {
    Part { target: target.into(), scenario: "walk".into(), preset: "high".into() }
}

/// It is noon on 10 January 2027.
fn facts(checks: &[CheckJob]) -> Facts {
    Facts {
        project: "game".into(),
        span: Span {
            to: "main".into(),
            end: commit(0),
            from: None,
            days: Some(7),
            start: Some(commit(SPAN)),
            commits: SPAN,
            parted_at: None,
            gate: "main".into(),
            is_fetched: true,
        },
        line: (0..20).map(commit).collect(),
        required: vec![part("pc")],
        checks: checks.to_vec(),
        baselines: Vec::new(),
        measuring: Vec::new(),
        measured_commits: Default::default(),
        steps: Vec::new(),
        has_more_steps: false,
        waivers: Vec::new(),
        now: "2027-01-10T12:00:00Z".parse().unwrap(),
    }
}

fn waiver(last_day: u32) -> Waiver {
    let until = NaiveDate::from_ymd_opt(2027, 1, last_day).unwrap();
    Waiver { check: P95, scenario: None, target: None, branch: None, until, reason: "Known".into() }
}

/// A regression from 14 to 17 ms.
fn step(good: usize, bad: usize) -> Step {
    let moved = Move {
        scenario: "walk".into(),
        preset: "high".into(),
        host: "rig".into(),
        targets: Vec::new(),
        metric: P95,
        defined_as: None,
        before: 14.0,
        after: 17.0,
    };
    Step {
        regression_id: Some(RegressionId(1)),
        is_expected: false,
        between: [good, bad].map(sha),
        narrowed: None,
        is_proven: false,
        has_new_tools: false,
        moves: vec![(moved, None)],
    }
}

fn told(facts: Facts) -> Vec<String> {
    decide(facts).changes.iter().map(Change::tell).collect()
}

#[test]
fn only_a_full_check_of_the_commit_itself_on_real_hardware_is_a_pass() {
    let good = || job(0, 16.0);
    let partial = |job| with(job, |it: &mut CheckJob| it.is_partial = true);
    let unconfigured = with(good(), |it| (it.target, it.outcome) = (None, JobOutcome::Error));
    let earlier_failure = CheckedRun { is_of_earlier_job: true, ..run(20.0) };
    let cases = [
        (vec![good()], "within budget"),
        (vec![], "not measured"),
        (vec![job(2, 16.0)], "out of date"),
        (vec![partial(good())], "partly measured"),
        (vec![with(good(), |it| it.is_on_software = true)], "on software rendering only"),
        (vec![with(good(), |it| it.runs.truncate(2))], "short of valid runs"),
        (vec![with(good(), |it| it.awaits_acceptance = true)], "awaiting acceptance"),
        (vec![with(good(), |it| it.outcome = JobOutcome::Error)], "not built"),
        (vec![unconfigured, job(1, 16.0)], "not built"),
        (vec![job(0, 18.01)], "over budget"),
        (vec![job(2, 20.0)], "over budget"),
        (vec![partial(good()), job(2, 20.0)], "over budget"),
        (vec![partial(job(0, 20.0)), job(2, 16.0)], "over budget"),
        (vec![with(good(), |it| it.runs.insert(0, earlier_failure))], "over budget"),
    ];
    for (place, (checks, label)) in cases.into_iter().enumerate() {
        let report = decide(facts(&checks));
        assert_eq!(report.rows[0].label(), label, "case {place}");
        assert_eq!(report.status == Status::WithinBudget, place == 0, "case {place}");
    }
}

#[test]
fn the_answer_is_that_of_the_worst_row_in_one_sentence() {
    let deck = |job| with(job, |it: &mut CheckJob| it.target = Some("deck".into()));
    let answer = |checks: &[CheckJob]| {
        let facts = with(facts(checks), |it| it.required.push(part("deck")));
        decide(facts).headline
    };
    assert_eq!(
        answer(&[job(0, 16.0), deck(job(0, 16.0))]),
        "`main` is ready to ship: all 2 results are within budget."
    );
    assert_eq!(
        answer(&[job(3, 16.0)]),
        "It is not known whether `main` can ship: of 2 results, 1 is not measured, and 1 is out of date."
    );
    assert_eq!(
        answer(&[deck(job(1, 20.0))]),
        "`main` is not ready to ship: `walk / high` on `deck` is over budget, as last measured."
    );
    assert_eq!(
        decide(with(facts(&[]), |it| (it.required, it.span.is_fetched) = (Vec::new(), false))).headline,
        "It is not known whether `main`, as it was last fetched, can ship: nothing has been measured."
    );
}

#[test]
fn an_optional_scenario_counts_only_when_it_fails() {
    let optional = |ms| {
        with(each_run(job(0, ms), |it| it.scenario = "extra".into()), |it| {
            it.slots.iter_mut().for_each(|slot| slot.scenario = "extra".into());
            it.is_partial = true;
        })
    };
    let statuses = [16.0, 20.0].map(|ms| decide(facts(&[optional(ms), job(0, 16.0)])).status);
    assert_eq!(statuses, [Status::WithinBudget, Status::OverBudget]);
}

#[test]
fn a_waiver_excuses_a_limit_until_its_last_day_and_never_a_lack_of_evidence() {
    let under = |job: CheckJob, last_day| decide(with(facts(&[job]), |it| it.waivers.push(waiver(last_day))));
    let report = under(job(0, 20.0), 10);
    assert_eq!(
        report.headline,
        "`main` can ship only under a waiver: `walk / high` on `pc` is over budget, which is allowed until 10 Jan 2027."
    );
    assert_eq!((report.rows[0].checks[&P95].measured, report.waivers[0].is_needed), (Some(20.0), true));

    let report = under(job(0, 20.0), 9);
    assert_eq!((report.status, report.waivers[0].has_run_out), (Status::OverBudget, true));
    assert!(under(job(0, 16.0), 9).waivers.is_empty());
    assert!(!under(job(0, 16.0), 10).waivers[0].is_needed);

    assert_eq!(under(job(1, 20.0), 10).status, Status::Unknown);
    assert_eq!(under(with(job(0, 20.0), |it| it.runs.truncate(2)), 10).status, Status::Unknown);
    let frozen = each_run(job(0, 20.0), |it| it.reasons.push(Reason::Froze { detail: "it froze".into() }));
    let row = under(frozen, 10).rows.remove(0);
    assert_eq!((row.status, row.other_failure.as_deref()), (Status::OverBudget, Some("it froze")));
}

#[test]
fn a_step_is_placed_as_closely_as_is_known_and_only_within_the_span() {
    let of = |step: Step| told(with(facts(&[job(0, 17.0)]), |it| it.steps.push(step)));
    let proven =
        |step, at| with(step, |it: &mut Step| (it.narrowed, it.is_proven) = (Some([at, at].map(sha)), true));
    let new_tools = || with(step(6, 3), |it| it.has_new_tools = true);
    assert_eq!(of(step(4, 3)), ["At `03030303 Commit 3`."]);
    assert_eq!(
        of(step(6, 3)),
        ["In one or more of the 3 commits after `06060606`, up to `03030303 Commit 3`."]
    );
    assert_eq!(
        of(with(step(9, 1), |it| it.narrowed = Some([5, 4].map(sha)))),
        ["In one or more of the 2 commits after `06060606`, up to `04040404 Commit 4`."]
    );
    assert_eq!(of(proven(new_tools(), 5)), ["Confirmed at `05050505 Commit 5`."]);
    assert_eq!(
        of(new_tools()),
        ["Between `06060606` and `03030303` the build's tools changed, so this is not put down to the code."]
    );
    assert_eq!([of(step(11, 10)), of(proven(step(12, 8), 10))], [[""; 0]; 2]);
    // The default branch found it after this one had left, in a commit that both have.
    assert_eq!(of(proven(step(6, 50), 5)), ["Confirmed at `05050505 Commit 5`."]);

    let back_at = |behind| with(step(4, 3), |it| it.moves[0].1 = Some(sha(behind)));
    assert_eq!(of(back_at(1)), ["At `03030303 Commit 3`. Fixed since, by `01010101 Commit 1`."]);
    assert_eq!(of(back_at(50)), ["At `03030303 Commit 3`."]);
}

#[test]
fn a_difference_between_the_ends_is_the_codes_only_if_nothing_else_changed() {
    let since = |baseline: CheckJob, now: CheckJob| with(facts(&[now]), |it| it.baselines.push(baseline));
    let after = |change: fn(&mut Setting)| {
        told(since(job(SPAN, 14.0), each_run(job(0, 17.0), |it| change(&mut it.setting)))).remove(0)
    };
    assert_eq!(
        after(|_| {}),
        "In one or more of the 10 commits after `10101010`, up to `00000000 Commit 0`."
    );
    type Edit = fn(&mut Setting);
    let others: [(Edit, &str); 4] = [
        (
            |it| (it.epoch, it.fingerprint) = (2, fingerprint("driver", "Mesa 25")),
            "the test machine changed (`driver: Mesa 24 → 25`)",
        ),
        (|it| it.host = "twin".into(), "the test machine changed (`host: rig → twin`)"),
        (|it| it.tools = fingerprint("cc", "13"), "the build's tools changed"),
        (|it| it.manner = "longer".into(), "what is played, or how it is counted, changed"),
    ];
    for (change, cause) in others {
        let expected =
            format!("Between `10101010` and `00000000` {cause}, so this is not put down to the code.");
        assert_eq!(after(change), expected);
    }

    let report = decide(since(job(50, 17.0), job(0, 14.0)));
    assert_eq!((report.changes[0].is_worse, report.changes[0].suspects), (false, None));
    assert_eq!(report.rows[0].before.as_ref().unwrap().values[&P95], 17.0);
    assert!(decide(since(job(3, 14.0), job(3, 17.0))).rows[0].before.is_none());

    let explained = with(since(job(SPAN, 14.0), job(0, 17.0)), |it| it.steps.push(step(4, 3)));
    assert_eq!(told(explained), ["At `03030303 Commit 3`."]);
    let count = |ms, measured| {
        let facts = since(job(SPAN, 14.0), job(0, ms));
        told(with(facts, |it| it.measured_commits = [("pc".into(), measured)].into())).len()
    };
    assert_eq!([count(14.0, 1), count(15.0, 1), count(15.0, SPAN), count(17.0, SPAN)], [0, 1, 0, 1]);
    let lone = |behind, ms| with(job(behind, ms), |it| it.runs.truncate(1));
    assert_eq!([17.0, 20.0].map(|ms| told(since(lone(SPAN, 14.0), lone(0, ms))).len()), [0, 1]);
}

#[test]
fn headroom_is_that_of_the_worst_run_and_losing_most_of_it_is_told() {
    let left =
        |share| each_run(job(0, 16.0), move |it| _ = it.figures.metrics.insert(Metric::CPU_HEADROOM, share));
    let row =
        |share| decide(with(facts(&[left(share)]), |it| it.baselines.push(job(SPAN, 16.0)))).rows.remove(0);
    assert_eq!(row(0.125).headroom, [(Metric::CPU_HEADROOM, 0.125)].into());
    assert_eq!([0.125, 0.375].map(|share| row(share).before.unwrap().lost_headroom.len()), [1, 0]);
}
