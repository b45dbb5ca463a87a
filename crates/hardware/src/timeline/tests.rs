use super::*;
use crate::profile::Profile;

fn rules() -> Rules {
    Profile::Reference.into()
}

/// One observation a second. A number is foreign cores, `m` a mode change, `t` throttling, and `?` a GPU
/// that could not be seen.
fn observed(script: &str) -> Vec<Observation> {
    let observe = |(second, word): (usize, &str)| {
        let cores = word.parse().unwrap_or(0.0);
        let user = |pid, executable: &str, busy_seconds| ForeignProgram {
            pid,
            executable: executable.into(),
            uid: None,
            busy_seconds,
            through_children: false,
            child: None,
        };
        let (from_seconds, to_seconds) = (second as f64, second as f64 + 1.0);
        Observation {
            sample: Sample {
                from_seconds,
                to_seconds,
                foreign_cores: Some(cores),
                foreign_gpu_percent: (word != "?").then_some(0.0),
                ..Sample::default()
            },
            cpu_users: vec![user(7, "/bin/hog", cores), user(8, "/bin/bystander", 0.01)],
            gpu_users: Vec::new(),
            conditions: match word {
                "m" => vec![Condition::new(Cause::ModeChange, "mode")],
                "t" => vec![Condition::new(Cause::Throttling, "hot")],
                _ => Vec::new(),
            },
        }
    };
    script.split(' ').enumerate().map(observe).collect()
}

fn spans(observations: &[Observation]) -> Vec<(f64, f64)> {
    Timeline::of(observations, 0, &rules()).spoilers().map(|it| (it.from_seconds, it.to_seconds)).collect()
}

#[test]
fn a_burst_disturbs_and_so_does_half_the_limit_for_five_seconds() {
    let cases: [(&str, &[(f64, f64)]); 5] = [
        ("0.1 0.4 0 0.3 0.3 0.3 0.3 0", &[]),
        ("0 0.3 1 0.6 0", &[(1.0, 4.0)]),
        ("0.3 0.3 0.3 0.3 0.3", &[(0.0, 5.0)]),
        ("1 0 0 1", &[(0.0, 1.0), (3.0, 4.0)]),
        ("0 t t 0 t", &[(1.0, 3.0), (4.0, 5.0)]),
    ];
    for (script, expected) in cases {
        assert_eq!(spans(&observed(script)), expected, "{script}");
    }
}

#[test]
fn a_gpu_that_is_not_seen_for_five_seconds_is_no_evidence_of_quiet() {
    assert_eq!(spans(&observed("? ? 0 ? 0")), []);
    let blind = observed("0 ? ? ? ? ? 0");
    assert_eq!(spans(&blind), [(1.0, 6.0)]);
    assert_eq!(Timeline::of(&blind, 0, &Profile::Software.into()).disturbances, []);
}

#[test]
fn rounding_in_a_short_last_sample_and_pressure_spoil_nothing() {
    let mut observations = observed("0 1");
    observations[0].sample.io_pressure_percent = Some(100.0);
    observations[1].sample.to_seconds = 1.02;
    assert_eq!(spans(&observations), []);
    observations[0].sample.steal_cores = Some(0.5);
    assert_eq!(spans(&observations), [(0.0, 1.0)]);
}

#[test]
fn the_culprit_and_the_seconds_are_told_on_the_captures_clock() {
    let told = |clock_origin_ns| {
        let mut timeline = Timeline::of(&observed("0 0 0 0 1 1 0 0"), 5_000_000_000, &rules());
        let capture = Capture { interval_ms: vec![1000.0; 5], clock_origin_ns, ..Capture::default() };
        timeline.align(&capture, capture.clock_origin_ns);
        timeline.align(&capture, capture.clock_origin_ns);
        (timeline.clock, timeline.tell(&timeline.disturbances[0]))
    };
    let (clock, text) = told(Some(6.5e9));
    assert_eq!(clock, Clock::Capture);
    assert_eq!(
        text,
        "other programs used up to 1.00 CPU cores, from 2.5 s to 4.5 s on the capture's clock: \
         /bin/hog (pid 7, busy for 2.00 s)"
    );
    assert!(told(Some(9.02e9)).1.contains("from 0.0 s"));
    for (clock, text) in [told(None), told(Some(1.7e18))] {
        assert!(clock == Clock::CaptureApproximately && text.contains("from 1.0 s to 3.0 s"), "{text}");
    }
}

#[test]
fn a_long_run_keeps_its_peak_in_few_samples() {
    let timeline = Timeline::of(&observed(&format!("{}1 0", "0 ".repeat(5000))), 0, &rules());
    assert!(timeline.samples.len() <= MAX_SAMPLES);
    assert_eq!(timeline.samples.iter().filter(|sample| sample.foreign_cores == Some(1.0)).count(), 1);
    assert_eq!(timeline.disturbances[0].from_seconds, 5000.0);
}

#[test]
fn a_game_may_go_full_screen_and_back() {
    let left = |script| {
        let mut observations = observed(script);
        excuse_own_mode_changes(&mut observations, 6.0);
        spans(&observations)
    };
    assert_eq!(left("m 0 0 0 0 0 0 m"), []);
    assert_eq!(left("m 0 0 0 m 0 0 m"), [(4.0, 5.0)]);
    assert_eq!(left("0 0 0 0 m 0 0 0"), [(4.0, 5.0)]);
}

#[test]
fn a_start_waits_for_load_and_after_a_build_for_heat() {
    let after = |start, celsius: &[f64]| {
        let mut observations = observed("0 ".repeat(celsius.len()).trim_end());
        observations.iter_mut().zip(celsius).for_each(|(seen, &celsius)| seen.sample.celsius = Some(celsius));
        obstacles(&observations, &rules(), start).concat()
    };
    let falling: Vec<f64> = (0..11).map(|second| 65.0 - f64::from(second)).collect();
    assert_eq!(after(Start::AfterBuild, &falling), "the host is cooling down");
    assert!(after(Start::AfterBuild, &[80.0; 11]).starts_with("the host is at 80 °C"));
    assert_eq!([after(Start::AfterBuild, &[50.0; 11]), after(Start::BetweenRuns, &[80.0])], ["", ""]);
    assert!(obstacles(&observed("0 0.3"), &rules(), Start::BetweenRuns)[0].contains("/bin/hog"));
    assert!(obstacles(&observed("1 0.1"), &rules(), Start::AfterBuild).is_empty());
}
