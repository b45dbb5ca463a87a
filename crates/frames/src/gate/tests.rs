use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Intervals from text such as "16*100 50", where `*` repeats.
fn frames(script: &str) -> Capture {
    let expand = |word: &str| {
        let (interval, times) = word.split_once('*').unwrap_or((word, "1"));
        vec![interval.parse::<f64>().unwrap(); times.parse().unwrap()]
    };
    Capture { interval_ms: script.split_whitespace().flat_map(expand).collect(), ..Capture::default() }
}

fn at_60_fps(capture: &Capture) -> Verdict {
    judge(capture, Terms::new(&Budget::for_fps("60", 60.0)))
}

fn told(verdict: &Verdict) -> String {
    format!("{}: {}", verdict.outcome, verdict.failures.join("; "))
}

#[track_caller]
fn expect(script: &str, expected: &str) {
    assert_eq!(told(&at_60_fps(&frames(script))), expected);
}

/// 32 s of steady frames with everything that `high` has a budget for, and GPU times as given.
fn instrumented(gpu_ms: impl Fn(usize) -> Option<f64>) -> Capture {
    let mut capture = frames("16*2000");
    for frame in 0..2000 {
        capture.cpu_ms.set(frame, 5.0);
        if let Some(ms) = gpu_ms(frame) {
            capture.gpu_ms.set(frame, ms);
        }
    }
    capture.upload_bytes.declare();
    capture.asset_work.declare();
    capture
}

fn on_high(capture: &Capture) -> String {
    told(&judge(capture, Terms::new(&Budget::preset_or_high("high"))))
}

#[test]
fn a_debug_build_can_pass_and_is_not_blamed_for_being_slow() {
    let outcome = |script| at_60_fps(&Capture { is_debug_build: true, ..frames(script) }).outcome;
    assert_eq!(["16*2000", "24*2000"].map(outcome), [RunOutcome::Pass, RunOutcome::Invalid]);
}

#[test]
fn limits_are_inclusive_and_have_no_tolerance() {
    expect("18*2000", "pass: ");
    expect("18.000001*2000", "fail: interval_p95_ms exceeded budget");
    expect("16*1900 19*100", "pass: ");
    expect("16*1899 19*101", "fail: interval_p95_ms exceeded budget");
    expect("16*1979 26*21", "fail: interval_p99_ms exceeded budget");
    expect("16*2000 50", "pass: ");
    expect("16*2000 50.001", "fail: interval_max_ms exceeded budget");
}

#[test]
fn hitches_count_by_rate_and_by_cluster() {
    expect("16*2000 33.34 33.34", "pass: ");
    expect("16*2000 34 16 34", "fail: hitches_per_minute exceeded budget");
    expect("16*4000 34 16 34", "pass: ");
    expect("16*4000 34 34", "fail: longest_cluster_frames exceeded budget");
}

#[test]
fn too_little_evidence_is_invalid_even_when_over_budget() {
    expect("", "invalid: the capture has no frames to judge");
    expect("16*1875", "pass: ");
    expect("20*100", "invalid: requires at least 120 frames and 30 seconds; interval_p95_ms exceeded budget");
    expect("16*2000 0 -1 NaN inf", "invalid: invalid frame sample at frame 2000 (4 in all)");
}

#[test]
fn untimed_frames_and_reader_flaws_are_invalid() {
    let capture = Capture { untimed_frames: vec![7], flaws: vec!["cut".into()], ..frames("16*2000") };
    assert_eq!(told(&at_60_fps(&capture)), "invalid: cut; untimed_presentation_frames exceeded budget");
}

#[test]
fn an_unmeasured_metric_is_null_and_cannot_pass() {
    let verdict = judge(&frames("16*2000"), Terms::new(&Budget::preset_or_high("high")));
    assert_eq!(verdict.outcome, RunOutcome::Invalid);
    let expected = Check { measured: None, budget: Some(0.0), passed: Some(false) };
    assert_eq!(verdict.checks[&Metric::POST_PLAYABLE_ASSET_WORK], expected);
    assert_eq!(on_high(&instrumented(|_| Some(5.0))), "pass: ");
}

#[test]
fn missing_gpu_samples_do_not_lower_the_percentile() {
    // With 200 zeros among them, 95 slow samples would sit just above the 95th percentile.
    let gpu_ms = |frame| (frame >= 200).then_some(if frame < 295 { 20.0 } else { 5.0 });
    let capture = instrumented(gpu_ms);
    assert_eq!(on_high(&capture), "fail: gpu_p95_ms exceeded budget");
    assert_eq!(
        measure(&capture, 0..usize::MAX, &Budget::for_fps("", 60.0), Absent::IsZero).metrics
            [&Metric::GPU_P95_MS],
        5.0
    );
    let sparse = instrumented(|frame| (frame > 200).then_some(5.0));
    assert_eq!(on_high(&sparse), "invalid: missing_gpu_sample_fraction exceeded budget");
}

#[test]
fn a_few_cpu_samples_cannot_speak_for_the_run() {
    let mut capture = Capture { cpu_ms: Default::default(), ..instrumented(|_| Some(5.0)) };
    (0..500).for_each(|frame| capture.cpu_ms.set(frame, 1.0));
    assert_eq!(on_high(&capture), "invalid: cpu_ms is missing from 75.0% of the frames");
}

#[test]
fn a_check_that_is_off_still_shows() {
    let mut budget = Budget::for_fps("x", 60.0);
    budget.limits.insert(Metric::INTERVAL_P95_MS, None);
    let verdict = judge(&frames("20*2000"), Terms::new(&budget));
    assert_eq!(verdict.outcome, RunOutcome::Pass);
    assert_eq!(
        verdict.checks[&Metric::INTERVAL_P95_MS],
        Check { measured: Some(20.0), budget: None, passed: None }
    );
}

#[test]
fn the_worst_frame_has_evidence_without_a_hitch() {
    let mut capture = frames("16*1000 22 16*1000 22");
    capture.phases.push(1000, "physics", 3.0);
    capture.phases.push(1000, "pathfinding", 9.0);
    let worst = at_60_fps(&capture).worst_frame.unwrap();
    assert_eq!((worst.frame, worst.start_seconds, worst.cpu_ms), (1000, Some(16.0), None));
    assert_eq!(worst.largest_phase.as_deref(), Some("pathfinding"));
}

#[test]
fn requirements_must_be_met_after_the_warm_up() {
    let mut capture = frames("500 16*2000");
    capture.events.push(0, "volley", 1.0);
    capture.events.push(9, "melee", 2.0);
    capture.counts.push(0, "soldiers", 50.0);
    capture.counts.push(9, "soldiers", 3.0);
    let require = Require {
        log: Vec::new(),
        events: vec!["volley".into(), "melee".into()],
        counts: [("soldiers".into(), 10.0), ("trees".into(), 1.0)].into(),
    };
    let budget = Budget::for_fps("60", 60.0);
    let terms = Terms { first_frame: capture.first_frame_after(0, 0.5), require, ..Terms::new(&budget) };
    assert_eq!(
        judge(&capture, terms).failures,
        [
            "required behaviour was never observed: volley",
            "the scene must have 10 soldiers, and had at most 3",
            "the scene must have 1 trees, which were not counted"
        ]
    );
}

#[test]
fn a_stall_across_the_end_of_the_warm_up_is_judged() {
    assert_eq!(frames("900 400 16").first_frame_after(0, 1.0), 1);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn figures_agree_with_a_plain_count(interval_ms in prop::collection::vec(1.0..400.0f64, 1..400)) {
        let measured = measure(&Capture { interval_ms: interval_ms.clone(), ..Capture::default() }, 0..usize::MAX, &Budget::for_fps("", 10.0), Absent::IsUnmeasured);
        let p95 = measured.metrics[&Metric::INTERVAL_P95_MS];
        let count = |keep: &dyn Fn(f64) -> bool| interval_ms.iter().filter(|&&ms| keep(ms)).count();
        prop_assert!(count(&|ms| ms <= p95) * 100 >= interval_ms.len() * 95);
        prop_assert!(count(&|ms| ms < p95) * 100 < interval_ms.len() * 95);
        let hitches = count(&|ms| ms > 200.0);
        prop_assert_eq!(measured.clusters.iter().map(|cluster| cluster.frames).sum::<usize>(), hitches);
        prop_assert_eq!(measured.windows.iter().map(|window| window.hitch_frames).sum::<usize>(), hitches);
    }
}

#[test]
fn shaders_are_counted_after_the_warm_up_where_a_capture_counts_them() {
    let budget = Budget::for_fps("60", 60.0);
    let compiled = |counts: &[(usize, f64)]| {
        let mut capture = frames("16*2000");
        counts.iter().for_each(|&(frame, count)| capture.counts.push(frame, "shader_compiles", count));
        let verdict = judge(&capture, Terms { first_frame: 10, ..Terms::new(&budget) });
        verdict.metrics.get(&Metric::SHADER_COMPILES).copied()
    };
    assert_eq!(compiled(&[(9, 40.0), (10, 2.0), (700, 1.0)]), Some(3.0));
    assert_eq!(compiled(&[(9, 40.0)]), Some(0.0));
    assert_eq!(compiled(&[]), None);
}
