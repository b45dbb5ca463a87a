//! A project's own metrics, sections and headroom, from `pacegate.toml` to the verdict.

use std::ops::Range;

use super::*;
use crate::config::Config;
use crate::plan::{Selection, resolve};

const FIGHT: &str = "[scenario.s.section.fight]\nstart = { event = 'horn' }\nend = { log = 'Won' }\n";

/// 1,000 frames of 16 ms, of which these take `ms`. The horn sounds in frame 500, and `Won` is printed in 530.
fn play(slow: Range<usize>, ms: f64) -> Capture {
    let interval_ms = (0..1000).map(|frame| if slow.contains(&frame) { ms } else { 16.0 }).collect();
    let mut capture = Capture { interval_ms, clock_origin_ns: Some(0.0), ..Capture::default() };
    capture.events.push(500, "horn", 1.0);
    for frame in 0..1000 {
        capture.counts.push(frame, "units", if frame < 500 { 40.0 } else { 90.0 });
        capture.cpu_ms.set(frame, 5.0);
    }
    capture
}

/// `keys` go into the run's budget, and may begin further tables.
fn judged(keys: &str, capture: Capture) -> Verdict {
    let scenario = "[scenario.s]\ncommand = ['g']\npresets = ['b']\nseconds = 15\n";
    let config = Config::parse(&format!("{scenario}[budget.b]\nmin_seconds = 1\n{keys}")).unwrap();
    let plan = resolve(None, &config, &Selection::default()).unwrap().plan;
    let mut record =
        RunRecord { ending: Ending::Exited { code: 0 }, ..RunRecord::begun(plan.slots().remove(0)) };
    record.observed.log_times.insert("Won".to_owned(), vec![((capture.start_ms(530) + 1.0) * 1e6) as u64]);
    let (scenario, budget) = plan.find(&record.slot).unwrap();
    Circumstances { record: &record, scenario, budget, profile: Profile::Software }.judge(Some(&Ok(capture)))
}

fn told(keys: &str, capture: Capture) -> String {
    let verdict = judged(keys, capture);
    format!("{}: {}", verdict.outcome, verdict.headline())
}

#[test]
fn a_limit_is_a_ceiling_or_a_floor_and_needs_its_count() {
    let with =
        |limit, keys| told(&format!("army = {limit}\n[metric.army]\nunit = 'men'\n{keys}"), play(0..0, 0.0));
    assert_eq!(with(90, "count = 'units'"), "pass: Within budget");
    assert_eq!(with(89, "count = 'units'"), "fail: army is 90 men, over its budget of 89 men");
    let floor = "count = 'units'\nstatistic = 'min'\nbetter = 'higher'";
    assert_eq!(with(40, floor), "pass: Within budget");
    assert_eq!(with(41, floor), "fail: army is 40 men, under its budget of 41 men");
    assert_eq!(
        with(90, "count = 'untis'"),
        "invalid: army has a budget but was not measured: the capture has no count `untis`; did you mean `units`?"
    );
}

#[test]
fn a_slow_fight_is_not_averaged_into_a_long_walk() {
    assert_eq!(told("", play(500..530, 24.0)), "pass: Within budget");
    let verdict =
        judged(&format!("{FIGHT}[metric.army]\ncount = 'units'\nstatistic = 'min'"), play(500..530, 24.0));
    assert_eq!(verdict.headline(), "Interval p95 in fight is 24 ms, over its budget of 18 ms");
    let section = &verdict.sections[0];
    assert_eq!((section.frames(), section.from_seconds, section.outcome), (500..530, 8.0, verdict.outcome));
    let values =
        ["army", "fight.army", "interval_p95_ms"].map(|name| verdict.metrics[&name.parse().unwrap()]);
    assert_eq!(values, [40.0, 90.0, 16.0]);
}

#[test]
fn a_sections_own_budget_holds_there_and_nowhere_else() {
    let keys = format!("{FIGHT}budget = 'thirty'\n[budget.thirty]\nfps = 30");
    assert_eq!(told("", play(500..530, 35.0)), "fail: Interval p99 is 35 ms, over its budget of 25 ms");
    assert_eq!(told(&keys, play(500..530, 35.0)), "pass: Within budget");
    assert_eq!(
        told(&keys, play(500..530, 37.0)),
        "fail: Interval p95 in fight is 37 ms, over its budget of 36 ms"
    );
    assert_eq!(told(&keys, play(500..545, 30.0)), "fail: Interval p99 is 30 ms, over its budget of 25 ms");
}

#[test]
fn a_section_that_was_not_played_is_no_evidence() {
    let with = |from, to| told(&FIGHT.replace(from, to), play(0..0, 0.0));
    assert_eq!(
        with("horn", "drum"),
        "invalid: section `fight` never started: there was not the event `drum`"
    );
    assert_eq!(
        with("Won", "Lost"),
        "invalid: section `fight` never ended: there was not a log line with `Lost`"
    );
    let mut brief = play(0..0, 0.0);
    brief.events.push(503, "over", 1.0);
    let keys = FIGHT.replace("log = 'Won'", "event = 'over'");
    assert_eq!(told(&keys, brief), "invalid: section `fight` needs 10 frames, and has 3");
}

#[test]
fn a_pass_with_little_headroom_says_so() {
    let with_cpu = |keys, ms| {
        let mut capture = play(0..0, 0.0);
        (0..1000).for_each(|frame| capture.cpu_ms.set(frame, ms));
        judged(keys, capture)
    };
    let easy = with_cpu("fps = 50\nhitch_ms = 100", 5.0);
    assert_eq!((easy.metrics[&Metric::CPU_HEADROOM], easy.metrics.get(&Metric::GPU_HEADROOM)), (0.75, None));
    assert_eq!(easy.notes, [""; 0]);
    assert_eq!(
        with_cpu("", 15.0).notes,
        ["little CPU headroom is left: the busiest twentieth of the frames use at least 90% of their time"]
    );
    assert_eq!(
        with_cpu("cpu_headroom = 0.2", 15.0).headline(),
        "CPU headroom is 10.02 %, under its budget of 20 %"
    );
}

#[test]
fn a_limit_on_cpu_time_or_headroom_needs_most_frames_times() {
    let without = |frames: Range<usize>| {
        let mut capture = play(0..0, 0.0);
        (0..1000).for_each(|frame| {
            capture.cpu_ms.set(frame, if frames.contains(&frame) { f64::NAN } else { 5.0 })
        });
        capture
    };
    assert_eq!(
        told("cpu_headroom = 0.2", without(0..500)),
        "invalid: cpu_ms is missing from 50.0% of the frames"
    );
    assert_eq!(
        told(&format!("cpu_p95_ms = 9\n{FIGHT}"), without(500..515)),
        "invalid: cpu_ms is missing from 50.0% of the frames of section `fight`"
    );
}
