//! Godot's and CapFrameX's JSON.

use crate::*;

pub(crate) const GODOT: &str = r#"{
  "engine": "4.6", "format": "frame-trace-1", "frames": 3, "gap_ms": {"count": 3}, "reason": "stopped by key",
  "samples": [
    {"delta_ms": 16.667, "gap_ms": 16.5, "jobs": {}, "t_ms": 16.5},
    {"delta_ms": 16.667, "gap_ms": 100, "jobs": {"path\"finding]": 28}, "t_ms": 116.5},
    {"delta_ms": 16.667, "gap_ms": 17.5, "t_ms": 134}
  ],
  "worst_frames": [{"gap_ms": 100}]
}"#;

pub(crate) const CAPFRAMEX: &str = r#"{"Runs": [
  {"CaptureData": {"TimeInSeconds": [0, 0.1, 0.1175], "MsBetweenPresents": [16.5, 100, 17.5], "PcLatency": ["NaN", NaN],
     "MsBetweenDisplayChange": [17, 0, 117], "Dropped": [false, true, false], "CpuActive": [0, 0, 0], "GpuActive": [4, "NaN", 6]},
   "SensorData2": {"a": [{"MsBetweenPresents": [1]}]}},
  {"CaptureData": {"MsBetweenPresents": [20, 0.0, 21], "GpuActive": null}}
], "Info": {"GPU": "Radeon", "OS": null, "ProcessName": "game.exe"}}"#;

#[test]
fn godots_samples_are_frames_with_jobs() {
    let read = capture(format!("\u{feff}{}", GODOT.replace('\n', "\r\n")));
    assert_eq!((read.interval_ms, read.flaws), (vec![16.5, 100.0, 17.5], vec![]));
    assert_eq!(
        (named(&read.phases, 1), json!(read.details)),
        (json!({"path\"finding]": 28.0}), json!({"engine": "4.6"}))
    );
    assert_has(&read.notes[0], "stopped by key");

    let cut = capture(&GODOT[..GODOT.find("7.5").unwrap()]);
    assert_eq!(
        (cut.interval_ms.len(), cut.flaws[0].as_str()),
        (2, "the capture is cut at line 6, column 36")
    );
    assert_has(
        &capture(GODOT.replace("\"frames\": 3", "\"frames\": 4")).flaws[0],
        "has 3 frames, and should have 4",
    );
    assert_has(&capture(GODOT.replace("134", "934")).flaws[0], "lost rows");
}

#[test]
fn capframexs_runs_are_kept_apart() {
    let runs = read_all(CAPFRAMEX.as_bytes(), &Choices::default()).unwrap();
    assert_eq!(
        runs.iter().map(|run| &run.interval_ms[..]).collect::<Vec<_>>(),
        [&[16.5, 100.0, 17.5][..], &[20.0, 21.0]]
    );
    assert_eq!(
        (values(&runs[0].gpu_ms, 3), runs[0].cpu_ms.is_measured()),
        (vec![Some(4.0), None, Some(6.0)], false)
    );
    assert_eq!(json!(runs[1].details), json!({"gpu": "Radeon", "application": "game.exe", "run": "2"}));
    assert!(runs.iter().all(|run| run.flaws.is_empty()));

    assert_eq!(refusal(CAPFRAMEX), "it holds 2 runs; choose one with --run");
    assert_eq!(refusal_of(CAPFRAMEX, json!({"run": 3})), "it holds 2 runs, counted from 1");
    assert_eq!(chosen(CAPFRAMEX, json!({"run": 1, "interval": "display"})).interval_ms, [17.0, 117.0]);
    let cut = capture(&CAPFRAMEX[..CAPFRAMEX.find("7.5]").unwrap()]);
    assert_eq!((cut.interval_ms, &cut.flaws[0][..18]), (vec![16.5, 100.0], "the capture is cut"));
    assert_has(&chosen(CAPFRAMEX.replace("100,", "1.8e15,"), json!({"run": 1})).flaws[0], "wrapped counter");
}

#[test]
fn other_json_is_refused() {
    assert_has(&refusal(r#"{"name": "x", "samples": [{"ts": 1}]}"#), "no frames or events");
    assert_has(&refusal("{\"interval_ms\": 16}\n{\"interval_ms\": 16}"), "must be the header");
    assert_has(&refusal(crate::native::TRACE.replace("trace/1", "trace/2")), r#"is "pacegate-trace/2""#);
    assert_has(&refusal("{\"format\": \n oops oops}"), "line 2");
    assert_eq!(refusal(r#"{"traceEvents": [{}]}"#), "it is empty");
}
