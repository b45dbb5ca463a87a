use pacegate_frames::gate::Verdict;
use pacegate_hardware::profile::Profile;
use pacegate_hardware::timeline::{Observation, Sample};

use super::*;
use crate::config::Config;
use crate::plan::{Selection, resolve};
use crate::run::{Circumstances, Ending};

const LAUNCH_NS: f64 = 7e9;
const LOAD_SECONDS: f64 = 2.3;

fn ns(seconds: f64) -> f64 {
    LAUNCH_NS + seconds * 1e9
}

/// Six seconds of frames at 50 fps, after the load.
fn frames() -> Capture {
    Capture { interval_ms: vec![20.0; 300], clock_origin_ns: Some(ns(LOAD_SECONDS)), ..Capture::default() }
}

/// It loads on 16 cores with a spike of memory, takes 4 ms a frame, and shuts down on 16 cores.
fn game(seconds: f64) -> Usage {
    let played = (seconds - LOAD_SECONDS).clamp(0.0, 6.0);
    Usage {
        seconds,
        cpu_seconds: (seconds - played) * 16.0 + played * 0.2,
        memory_mib: Some(100.0 + played * 2.0),
        file_mib: Some(60.0),
        spike_mib: (seconds == 3.0).then_some(900.0),
        video_memory_mib: None,
    }
}

/// With one reading a second.
fn judged(keys: &str, capture: Capture, change: impl FnOnce(&mut RunRecord)) -> Verdict {
    let config = format!(
        "[budget.b]\nfps = 1\nmin_seconds = 1\nmin_frames = 1\n\
         [scenario.s]\ncommand = ['g']\npresets = ['b']\nseconds = 1\n{keys}"
    );
    let plan = resolve(None, &Config::parse(&config).unwrap(), &Selection::default()).unwrap().plan;
    let life =
        Observation { sample: Sample { to_seconds: 9.0, ..Sample::default() }, ..Observation::default() };
    let timeline = Timeline {
        usage: (1..=9).map(f64::from).map(game).collect(),
        ..Timeline::of(&[life], LAUNCH_NS as u64, &Profile::Software.into())
    };
    let mut record = RunRecord {
        timeline: Some(timeline),
        lived_seconds: Some(9.0),
        ending: Ending::Exited { code: 0 },
        ..RunRecord::begun(plan.slots().remove(0))
    };
    change(&mut record);
    let capture = Ok(capture);
    record.align(Some(&capture));
    let (scenario, budget) = plan.find(&record.slot).unwrap();
    Circumstances { record: &record, scenario, budget, profile: Profile::Software }.judge(Some(&capture))
}

/// The load, CPU time, peak and growth.
fn figures_in(verdict: &Verdict, section: &str) -> [Option<f64>; 4] {
    ["load_seconds", "process_cpu_ms", "memory_peak_mib", "memory_growth_mib_per_minute"]
        .map(|name| verdict.metrics.get(&format!("{section}{name}").parse().unwrap()).copied())
}

fn change_usage(record: &mut RunRecord, change: impl Fn(&mut Usage)) {
    record.timeline.as_mut().unwrap().usage.iter_mut().for_each(change);
}

const KNOWN: [Option<f64>; 4] = [Some(LOAD_SECONDS), Some(4.0), Some(900.0), Some(120.0)];

#[test]
fn the_load_and_the_shutdown_leak_into_no_figure_but_the_peak() {
    assert_eq!(figures_in(&judged("", frames(), |_| {}), ""), KNOWN);
}

#[test]
fn a_capture_without_a_clock_ends_when_it_was_last_written() {
    let verdict = |written: Option<f64>| {
        let capture = Capture { clock_origin_ns: None, ..frames() };
        judged("", capture, |record| record.observed.last_write_ns = written.map(|at| ns(at) as u64))
    };
    let figures = |written| figures_in(&verdict(written), "");
    assert_eq!(figures(Some(8.3)), KNOWN);
    assert!(verdict(Some(8.3)).notes[0].starts_with("load_seconds is an estimate"));
    assert_eq!(figures(None), [None, None, Some(900.0), None]);
    assert_eq!(
        figures(Some(0.1)),
        [None, None, Some(900.0), None],
        "it was written before it could be played"
    );
}

#[test]
fn the_time_that_we_take_to_start_a_game_is_not_its_load() {
    let verdict = judged("", frames(), |record| record.observed.started_ns = Some(ns(0.3) as u64));
    assert_eq!(verdict.metrics[&Metric::LOAD_SECONDS], 2.0);
}

#[test]
fn a_load_behind_a_splash_screen_is_load_and_a_later_stall_is_not() {
    let splashed = [vec![20.0, 2000.0], vec![20.0; 299]].concat();
    let capture = Capture { interval_ms: splashed, clock_origin_ns: Some(ns(0.3)), ..Capture::default() };
    let [load, rest @ ..] = figures_in(&judged("", capture, |_| {}), "");
    assert_eq!((load, &rest[..]), (Some(2.28), &KNOWN[1..]));

    let mut capture = frames();
    capture.interval_ms[30] = 500.0;
    assert_eq!(judged("", capture, |_| {}).metrics[&Metric::LOAD_SECONDS], LOAD_SECONDS);
}

#[test]
fn a_burst_of_work_counts_in_full_and_a_passing_spike_is_no_growth() {
    let verdict = judged("", frames(), |record| {
        change_usage(record, |it| {
            it.cpu_seconds += if it.seconds >= 5.0 { 1.2 } else { 0.0 };
            it.memory_mib = Some(if it.seconds == 8.0 { 500.0 } else { 100.0 - it.seconds });
        });
    });
    assert_eq!(figures_in(&verdict, "")[1..], [Some(8.0), Some(900.0), Some(-60.0)]);
}

#[test]
fn the_pages_of_files_are_no_growth() {
    let verdict = judged("", frames(), |record| {
        change_usage(record, |it| it.file_mib = it.memory_mib.map(|mib| mib - 40.0))
    });
    assert_eq!(verdict.metrics[&Metric::MEMORY_GROWTH_MIB_PER_MINUTE], 0.0);
}

#[test]
fn a_game_that_ends_between_two_readings_loses_no_time_to_the_kernels_rounding() {
    let verdict = judged("", frames(), |record| {
        change_usage(record, |it| it.cpu_seconds = if it.seconds == 9.0 { 0.07 } else { it.seconds * 0.01 });
    });
    assert_eq!(verdict.metrics[&Metric::PROCESS_CPU_MS], 0.2);
}

#[test]
fn a_section_has_only_what_was_surely_its_own() {
    let figures = |end_frame| {
        let mut capture = frames();
        capture.events.push(10, "go", 1.0);
        capture.events.push(end_frame, "stop", 1.0);
        let section = "[scenario.s.section.fight]\nstart = { event = 'go' }\nend = { event = 'stop' }";
        figures_in(&judged(section, capture, |_| {}), "fight.")
    };
    assert_eq!(figures(200), [None, Some(4.0), Some(107.4), Some(120.0)]);
    assert_eq!(figures(20), [None; 4], "no reading fell within it");
}

#[test]
fn what_was_not_read_has_no_figure() {
    let verdict = judged("", frames(), |record| {
        change_usage(record, |it| (it.memory_mib, it.spike_mib) = (None, None))
    });
    assert_eq!(figures_in(&verdict, ""), [Some(LOAD_SECONDS), Some(4.0), None, None]);
    assert!(!verdict.metrics.contains_key(&Metric::VIDEO_MEMORY_PEAK_MIB));
}

#[test]
fn shaders_count_only_after_the_warm_up() {
    let mut capture = frames();
    [(0, 40.0), (49, 5.0), (50, 2.0), (299, 1.0)]
        .into_iter()
        .for_each(|(frame, count)| capture.counts.push(frame, "shader_compiles", count));
    assert_eq!(judged("warmup_seconds = 1", capture, |_| {}).metrics[&Metric::SHADER_COMPILES], 3.0);
}
