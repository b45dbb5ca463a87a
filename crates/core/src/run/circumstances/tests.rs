use super::*;
use crate::config::Config;
use crate::plan::{Selection, resolve};

const CONFIG: &str = "[budget.b]\nmin_seconds = 4\n\
                          [scenario.s]\ncommand = ['g']\npresets = ['b']\nseconds = 4\nwarmup_seconds = 1";

fn steady(frames: usize) -> Capture {
    let interval_ms = [vec![1000.0], vec![16.0; frames]].concat();
    Capture { interval_ms, ..Capture::default() }
}

fn told(config: &str, ending: Ending, capture: Option<Result<Capture, String>>) -> String {
    let plan = resolve(None, &Config::parse(config).unwrap(), &Selection::default()).unwrap().plan;
    let record = RunRecord { lived_seconds: Some(6.0), ending, ..RunRecord::begun(plan.slots().remove(0)) };
    let (scenario, budget) = plan.find(&record.slot).unwrap();
    let run = Circumstances { record: &record, scenario, budget, profile: Profile::Software };
    let verdict = run.judge(capture.as_ref());
    format!("{}: {}", verdict.outcome, verdict.headline())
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
