//! The right frames: `start`, `end`, `require.log` and freezes.

use serde_json::json;

use super::*;
use pacegate_testkit::games::game;

const MARKERS: &str = "start = { log = 'Map loaded' }\nend = { log = 'Demo finished' }";

#[test]
fn the_load_is_left_out_however_long_and_the_game_is_stopped_for_us() {
    let script = format!("sleep 2; exec {} --frames 0", game("glx-proc"));
    let run = play(&script, "seconds = 0.5\nwarmup_seconds = 0.2\nfps_limit = 100");
    assert!(run.assert_measured().verdict["summary"]["elapsed_seconds"].as_f64().unwrap() >= 0.5);
    assert!(run.verdict["metrics"]["load_seconds"].as_f64().unwrap() >= 2.0);
    let record = run.record();
    assert_eq!(
        json!([record["ending"]["kind"], record["tools"]["capture"]["value"]]),
        json!(["stopped", "pacegate inject 0.1.0"])
    );
}

/// The stalls keep each line far from the frames on either side, and the buffer would hold both until the end.
#[test]
fn log_lines_choose_the_frames_even_when_output_is_buffered() {
    let script = format!(
        "exec {} --full-buffering --say 10 'Map loaded' --stall 10 1500 --say 40 'Demo finished' --stall 40 5000",
        game("sdl")
    );
    let run = play(&script, &format!("{MARKERS}\nrequire = {{ log = ['loaded'] }}"));
    assert_eq!(run.assert_measured().judged_frames(), 11..40);
    assert!(run.verdict["metrics"]["load_seconds"].as_f64().unwrap() >= 1.5);
}

#[test]
fn a_line_that_never_comes_is_invalid_and_shows_the_last_ones() {
    let script = format!(
        "trap 'echo Shutting down' TERM; echo 'No such demo: seige'; {} --frames 0 & wait",
        game("egl")
    );
    assert_eq!(
        play(&script, &format!("{MARKERS}\nfps_limit = 20\ntimeout = 5")).told(),
        "invalid: `start` never came: there was not a log line with `Map loaded`; its last lines were `No such demo: seige`"
    );
    assert_eq!(
        play(&script, "seconds = 0.2\nrequire = { log = ['Playing demo'] }").told(),
        "invalid: the game never printed `Playing demo`, which `require.log` demands; its last lines were `No such demo: seige`"
    );
}

#[test]
fn events_in_the_games_own_trace_choose_the_frames() {
    let event =
        |name: &str| format!(r#"echo '{{"interval_ms":1,"events":{{"{name}":1}}}}' >> $PACEGATE_CAPTURE"#);
    let script = format!(
        "{} --frames 0 --counts counts & until [ -s counts ]; do sleep 0.1; done; {}; sleep 2; {}; sleep 2; {}; wait",
        game("egl"),
        event("go"),
        event("boss"),
        event("done")
    );
    let run = play(
        &script,
        "start = { event = 'go' }\nend = { event = 'done' }\nrequire = { events = ['boss'] }\nfps_limit = 50",
    );
    let frames = run.assert_measured().frames();
    let frame_of = |name: &str| frames.iter().position(|frame| frame["events"][name] == 1.0).unwrap() as u64;
    assert_eq!(run.judged_frames(), frame_of("go") + 1..frame_of("done") + 1);
}

#[test]
fn a_game_that_freezes_fails() {
    let run = run(&[&game("vulkan"), "--freeze-at", "48"], "seconds = 8");
    assert!(run.told().starts_with("fail: the game froze: it showed no frame for "), "{}", run.told());
    assert!(run.verdict["metrics"]["interval_max_ms"].as_f64().unwrap() >= 10_000.0);
}

#[test]
fn a_game_that_leaves_early_is_told_how_to_say_so() {
    let told = run(&[&game("egl"), "--frames", "5"], "seconds = 600").told();
    assert!(
        told.ends_with("shorter than the scenario's 600 s; a game that ends by itself needs `end = 'exit'`"),
        "{told}"
    );
}
