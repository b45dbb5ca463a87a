use pacegate_hardware::timeline::{Cause, Disturbance, Timeline};

use pacegate_frames::outcome::RunOutcome;

use super::*;
use crate::config::Config;
use crate::plan::{Selection, resolve};

const CONFIG: &str = "[budget.b]\nmin_seconds = 4\n\
                          [scenario.s]\ncommand = ['g']\npresets = ['b']\nseconds = 4\nwarmup_seconds = 1";

fn steady(frames: usize) -> Capture {
    let interval_ms = [vec![1000.0], vec![16.0; frames]].concat();
    Capture { interval_ms, ..Capture::default() }
}

fn judged(
    config: &str,
    capture: Option<Result<Capture, String>>,
    change: impl FnOnce(&mut RunRecord),
) -> Verdict {
    let plan = resolve(None, &Config::parse(config).unwrap(), &Selection::default()).unwrap().plan;
    let mut record = RunRecord { lived_seconds: Some(6.0), ..RunRecord::begun(plan.slots().remove(0)) };
    change(&mut record);
    let (scenario, budget) = plan.find(&record.slot).unwrap();
    Circumstances { record: &record, scenario, budget, profile: Profile::Software }.judge(capture.as_ref())
}

fn tell(verdict: &Verdict) -> String {
    format!("{}: {}", verdict.outcome, verdict.headline())
}

fn told(config: &str, ending: Ending, capture: Option<Result<Capture, String>>) -> String {
    tell(&judged(config, capture, |record| record.ending = ending))
}

/// A load of a second and then 250 frames, whose game printed these texts so many milliseconds in.
fn with_log(keys: &str, clock_origin_ns: Option<f64>, lines: &[(&str, u64)]) -> Verdict {
    let config = format!(
        "[budget.b]\nmin_seconds = 1\nmin_frames = 1\n[scenario.s]\ncommand = ['g']\npresets = ['b']\n{keys}"
    );
    judged(&config, Some(Ok(Capture { clock_origin_ns, ..steady(250) })), |record| {
        record.ending = Ending::Exited { code: 0 };
        for &(text, ms) in lines {
            record.observed.log_times.entry(text.to_owned()).or_default().push(ms * 1_000_000);
        }
    })
}

fn after_clean_exit(capture: Capture) -> String {
    told(CONFIG, Ending::Exited { code: 0 }, Some(Ok(capture)))
}

#[test]
fn the_capture_must_fit_the_scenario_and_the_process() {
    assert_eq!(after_clean_exit(steady(250)), "pass: Within budget");
    assert_eq!(
        after_clean_exit(steady(200)),
        "invalid: the capture covers 4.20 s, shorter than the scenario's 5 s"
    );
    assert_eq!(
        after_clean_exit(steady(2000)),
        "invalid: the capture covers 33.00 s, longer than the 6.00 s that the game lived"
    );
    let low = Capture { preset: Some("low".into()), ..steady(250) };
    assert_eq!(after_clean_exit(low), "invalid: the game ran preset `low`, not `b`");
}

#[test]
fn good_frames_do_not_excuse_a_bad_ending() {
    let ended = |ending| told(CONFIG, ending, Some(Ok(steady(250))));
    assert_eq!(ended(Ending::Signalled { signal: 11 }), "invalid: the game crashed with signal 11 (SIGSEGV)");
    assert_eq!(ended(Ending::TimedOut { seconds: 9.0 }), "invalid: the game timed out after 9 s");
    assert!(ended(Ending::Interrupted).starts_with("spoiled"));
}

#[test]
fn no_capture_is_no_pass() {
    assert!(told(CONFIG, Ending::Stopped, None).starts_with("invalid: the game wrote no capture"));
    let unreadable = told(CONFIG, Ending::Stopped, Some(Err("it is empty".into())));
    assert_eq!(unreadable, "invalid: the capture cannot be read: it is empty");
}

#[test]
fn a_software_host_never_certifies_a_gpu_budget() {
    let mut capture = steady(250);
    (0..=250).for_each(|frame| capture.gpu_ms.set(frame, 1.0));
    let config = CONFIG.replace("min_seconds", "gpu_p95_ms = 12\nmin_seconds");
    assert!(told(&config, Ending::Stopped, Some(Ok(capture))).starts_with("invalid: the software profile"));
}

const MARKERS: &str = "start = { log = 'go' }\nend = { log = 'done' }";

#[test]
fn log_lines_choose_the_frames_of_a_games_own_trace() {
    let lines = [("done", 500), ("go", 1170), ("done", 4205)];
    let verdict = with_log(MARKERS, Some(0.0), &lines);
    assert_eq!(tell(&verdict), "pass: Within budget");
    let summary = verdict.summary;
    assert_eq!((summary.warmup_frames, summary.frames, summary.end_frame), (12, 189, Some(201)));
    let warmed = with_log(&format!("{MARKERS}\nwarmup_seconds = 1"), Some(0.0), &lines).summary;
    assert_eq!((warmed.warmup_frames, warmed.end_frame), (74, Some(201)));
    assert_eq!(
        tell(&with_log(&format!("{MARKERS}\nseconds = 4"), Some(0.0), &lines)),
        "invalid: the capture covers 3.02 s, shorter than the scenario's 4 s"
    );
}

#[test]
fn a_marker_that_cannot_be_placed_is_no_pass() {
    let lines = [("go", 1170), ("done", 4205)];
    assert_eq!(
        tell(&with_log(MARKERS, Some(0.0), &lines[..1])),
        "invalid: `end` never came: there was not a log line with `done`; the game printed nothing"
    );
    assert!(
        tell(&with_log(MARKERS, None, &lines)).starts_with("invalid: `start` and `end` cannot go by the log")
    );
    assert_eq!(
        tell(&with_log("start = { event = 'go' }\nend = 'exit'", None, &[])),
        "invalid: `start` never came: there was not the event `go`"
    );
}

#[test]
fn a_stall_that_runs_into_the_end_fails_unless_the_game_is_shutting_down() {
    let told = |done_ms: u64, last_frame_ms: u64| {
        let config = format!("{CONFIG}\ncapture = 'inject'\nend = {{ log = 'done' }}");
        tell(&judged(&config, Some(Ok(Capture { clock_origin_ns: Some(0.0), ..steady(250) })), |record| {
            record.ending = Ending::Stopped;
            record.observed.log_times.insert("done".into(), vec![done_ms * 1_000_000]);
            record.observed.last_frame_ns = Some(last_frame_ms * 1_000_000);
        }))
    };
    assert_eq!(told(5900, 6000), "fail: the game showed no frame for 900 ms before its `end`");
    assert_eq!(told(5900, 5000), "pass: Within budget");
    assert_eq!(told(35_000, 5000), "fail: the game showed no frame for 30000 ms before its `end`");
}

#[test]
fn a_freeze_fails_however_few_frames_came_before_it() {
    let told = told(CONFIG, Ending::Frozen { seconds: 40.0 }, Some(Ok(steady(48))));
    assert_eq!(told, "fail: the game froze: it showed no frame for 40 s");
}

#[test]
fn a_game_that_hangs_after_its_last_frame_fails() {
    let told = |frames, ending: Ending, silent_seconds| {
        tell(&judged(CONFIG, Some(Ok(steady(frames))), |record| {
            (record.ending, record.lived_seconds) = (ending, Some(50.0));
            record.observed.silent_seconds = Some(silent_seconds);
        }))
    };
    assert_eq!(told(250, Ending::Exited { code: 0 }, 3.0), "pass: Within budget");
    assert_eq!(
        told(250, Ending::Exited { code: 0 }, 30.0),
        "fail: the game froze: it showed no frame for 30 s"
    );
    assert_eq!(
        told(48, Ending::TimedOut { seconds: 50.0 }, 40.0),
        "fail: the game froze: it showed no frame for 40 s"
    );
    assert_eq!(told(0, Ending::TimedOut { seconds: 50.0 }, 40.0), "invalid: the game timed out after 50 s");
}

#[test]
fn frames_that_are_few_because_one_froze_fail() {
    let capture = Capture { interval_ms: [vec![16.0; 100], vec![4000.0]].concat(), ..Capture::default() };
    assert!(after_clean_exit(capture).starts_with("fail: "));
}

#[test]
fn mangohuds_first_row_is_judged_if_it_is_a_freeze() {
    let told = |first_ms| {
        let capture =
            Capture { interval_ms: [vec![first_ms], vec![16.0; 250]].concat(), ..Capture::default() };
        let config = CONFIG.replace("warmup_seconds = 1", "capture = 'mangohud'");
        tell(&judged(&config, Some(Ok(capture)), |record| record.ending = Ending::Stopped))
    };
    assert_eq!(told(300.0), "pass: Within budget");
    assert_eq!(told(1900.0), "fail: Longest interval is 1900 ms, over its budget of 50 ms");
}

#[test]
fn a_load_that_begins_after_the_last_frame_gives_a_failure_no_second_chance() {
    let outcome = |from_seconds| {
        let stuttering = Capture { interval_ms: vec![40.0; 125], ..Capture::default() };
        let mut is_repeated = false;
        let verdict = judged(CONFIG, Some(Ok(stuttering)), |record| {
            let (cause, detail) = (Cause::ForeignCpu, String::new());
            let hog = Disturbance { cause, detail, from_seconds, to_seconds: 9.0, culprits: Vec::new() };
            let watched = Timeline::of(&[], 0, &Profile::Reference.into());
            record.timeline = Some(Timeline { disturbances: vec![hog], ..watched });
            (record.ending, record.lived_seconds) = (Ending::Exited { code: 0 }, Some(9.0));
            record.observed.silent_seconds = Some(3.5);
            record.mark_end_of_frames(5.0);
            is_repeated = record.needs_repeating();
        });
        (verdict.outcome, is_repeated)
    };
    assert_eq!([5.0, 6.0].map(outcome), [(RunOutcome::Spoiled, true), (RunOutcome::Fail, false)]);
}

#[test]
fn an_allowed_disturbance_is_noted_without_naming_a_flag_that_the_command_may_lack() {
    let smooth = Capture { interval_ms: vec![16.0; 313], ..Capture::default() };
    let verdict = judged(CONFIG, Some(Ok(smooth)), |record| {
        let (cause, detail) = (Cause::ForeignCpu, String::new());
        let hog = Disturbance { cause, detail, from_seconds: 1.0, to_seconds: 2.0, culprits: Vec::new() };
        record.timeline =
            Some(Timeline { disturbances: vec![hog], ..Timeline::of(&[], 0, &Profile::Software.into()) });
    });
    let why = verdict.notes.last().and_then(|note| note.split(':').next());
    assert_eq!(why, Some("disturbances were allowed, or this would have spoiled the run"));
}
