//! Frames are checked against every clock that their file has.

use pacegate_frames::budget::Budget;
use pacegate_frames::gate::{Terms, Verdict, judge};

use crate::*;

const PRESENTMON: &str =
    "Application,ProcessID,SwapChainAddress,Dropped,TimeInSeconds,msBetweenPresents,msBetweenDisplayChange\n";

fn verdict(capture: &Capture) -> Verdict {
    judge(capture, Terms::new(&Budget { min_seconds: 1.0, ..Budget::for_fps("60", 60.0) }))
}

#[test]
fn a_tables_own_clock_shows_clamped_deltas_and_samples() {
    let flaws = |name: &str, time: fn(f64) -> String, stall_ms: f64| {
        let length = |row: usize| 16.0 + (row % 3) as f64;
        let at = |row: usize| (0..=row).map(length).sum::<f64>() + if row > 100 { stall_ms } else { 0.0 };
        let table = rows(200, |row| format!("{},{}", time(at(row)), length(row)));
        chosen(format!("{name},dt\n{table}"), json!({"column": "dt", "unit": "ms"})).flaws.join("; ")
    };
    type Spelling = fn(f64) -> String;
    let clocks: [(&str, Spelling); 5] = [
        ("time_ms", |ms| ms.to_string()),
        ("Elapsed", |ms| format!("{:.2}", ms / 1000.0)),
        ("TimeStamp", |ms| (ms * 24_000.0).to_string()),
        ("Time (s)", |ms| (ms / 1000.0).floor().to_string()),
        ("date_time", |ms| format!("2024-05-01 10:00:{:06.3}", ms / 1000.0)),
    ];
    for (name, time) in clocks {
        assert_eq!(flaws(name, time, 0.0), "", "{name}");
        assert_has(&flaws(name, time, 3000.0), "its frames add up to 3.38 s while its clock shows 6.");
    }
    assert_eq!(flaws("total_gc_time", |ms| (ms / 9.0).to_string(), 3000.0), "");
    for name in ["time_s", "time"] {
        let table = format!("{name},fps\n{}", rows(40, |row| format!("{row},{}", 59 + row % 3)));
        assert_has(
            &chosen(table, json!({"column": "fps", "unit": "fps"})).flaws[0],
            "its clock shows 39.00 s",
        );
    }
}

#[test]
fn a_native_traces_spans_show_a_clamped_delta() {
    let flaws = |track: &str, later_ms: usize| {
        let frames = rows(9, |frame| {
            let start_ms = 5000 + frame * 16 + if frame > 4 { later_ms } else { 0 };
            let span = json!({"name": "a", "track": track, "start_ms": start_ms, "duration_ms": if frame == 4 { 10_000 } else { 5 }});
            json!({"interval_ms": 16, "spans": [span]}).to_string()
        });
        capture(format!("{{\"format\":\"pacegate-trace/1\"}}\n{frames}")).flaws.join("; ")
    };
    assert_has(&flaws("main", 0), "by frame 4 its spans are 9.98 s ahead of its intervals");
    assert_has(&flaws("game", 9984), "by frame 5 its spans are 9.97 s ahead");
    assert_eq!(flaws("saver", 0), "");
}

#[test]
fn mangohuds_uptime_is_no_frame_and_hides_no_freeze() {
    let log = |count: usize, odd_row: usize, late_ms: u64, gain_ns: u64| {
        let row = |row: usize| {
            let (ms, elapsed) =
                (if row == odd_row { 2e6 } else { 16.0 }, (row as u64 + 1) * (16_000_000 + gain_ns));
            format!("{},{ms},{}", 1000.0 / ms, elapsed + late_ms * 1_000_000)
        };
        capture(format!("fps,frametime,elapsed\n{}", rows(count, row)))
    };
    let in_the_middle = log(50, 20, 0, 0);
    assert_eq!(
        in_the_middle.flaws,
        ["line 22 cannot be read: its frame of 2000 s is longer than the whole log"]
    );
    assert_eq!(in_the_middle.interval_ms, [16.0; 49]);
    assert_eq!(log(50, 0, 9984, 0).interval_ms[0], 10_000.0);
    assert_eq!(log(200_000, usize::MAX, 0, 1400).flaws, [""; 0]);
}

#[test]
fn unreals_duration_shows_lost_rows() {
    let flaws = |seconds: &str| {
        let header = "EVENTS,FrameTime,GameThreadTime\n";
        capture(format!(
            "{header}{}{header}[HasHeaderRowAtEnd],1,[captureduration],{seconds}\n",
            ",20,5\n".repeat(100)
        ))
        .flaws
    };
    assert_eq!(flaws("2.0004"), [""; 0]);
    assert_eq!(
        flaws("3.5"),
        ["the capture has lost rows: its frames add up to 2.00 s while its clock shows 3.50 s"]
    );
}

#[test]
fn a_chrome_trace_that_outlasts_its_last_frame_or_has_another_unit_is_no_pass() {
    let trace = |step_us: u64, tail: Value| {
        let frames = (0..40).map(
            |frame| json!({"name": "frame", "ph": "X", "ts": frame * step_us, "dur": step_us / 2, "tid": 1}),
        );
        capture(Value::from_iter(frames.chain([tail])).to_string())
    };
    let span = |tid: u32, at_us: u64| json!({"name": "late", "ph": "X", "ts": at_us, "dur": 1, "tid": tid});
    assert_has(
        &trace(16_000, span(2, 5_624_000)).flaws[0],
        "no other follows in the 5.00 s that the trace goes on",
    );
    for brief in [span(2, 1_000_000), span(1, 5_624_000)] {
        let shutting_down = trace(16_000, brief);
        assert_eq!((shutting_down.flaws.len(), shutting_down.notes.len()), (0, 1));
    }
    assert_has(&trace(16_000_000, span(2, 0)).flaws[0], "may be nanoseconds");
    assert_has(&trace(16, span(2, 0)).flaws[0], "may be milliseconds");
}

#[test]
fn the_display_is_judged_beside_the_presents() {
    let file = |presents: [f64; 3], displays: [f64; 3]| {
        let at = |row: usize| (0..=row).map(|row| presents[row % 3]).sum::<f64>() / 1000.0;
        PRESENTMON.to_owned()
            + &rows(150, |row| format!("g,1,0x1,0,{},{},{}", at(row), presents[row % 3], displays[row % 3]))
    };
    let (even, bursts) = ([16.0; 3], [2.0, 2.0, 44.0]);
    let uneven_display = capture(file(even, bursts));
    assert_eq!(
        verdict(&uneven_display).headline(),
        "Interval p95 on the display is 44 ms, over its budget of 18 ms"
    );
    let mut converted = Vec::new();
    pacegate_capture::write(&uneven_display, Vec::new(), &mut converted).unwrap();
    assert_eq!(capture(converted).displayed, uneven_display.displayed);
    assert_eq!(
        verdict(&chosen(file(even, bursts), json!({"interval": "present"}))).headline(),
        "Within budget"
    );
    assert_has(&verdict(&capture(file(bursts, even))).notes.concat(), "the display is even");
}

#[test]
fn swap_chains_in_turn_are_one_run_and_the_stall_between_is_a_frame() {
    let file = |address: fn(usize) -> usize| {
        let at = |row: usize| (row * 20 + if row >= 3 { 400 } else { 0 }) as f64 / 1000.0;
        PRESENTMON.to_owned() + &rows(6, |row| format!("g,1,0x{},0,{},20,20", address(row), at(row)))
    };
    let joined = capture(file(|row| 1 + row / 3));
    let rounded: Vec<f64> = joined.interval_ms.iter().map(|ms| ms.round()).collect();
    assert_eq!((rounded, joined.flaws), (vec![20.0, 20.0, 20.0, 400.0, 20.0, 20.0, 20.0], vec![]));
    assert_has(&refusal(file(|row| 1 + row % 2)), "2 streams that could be the game's");
}
