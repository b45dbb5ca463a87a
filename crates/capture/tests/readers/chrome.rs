use pacegate_capture::read_with_spans;

use crate::*;

/// As Hazel writes it: each span when it ends, on a clock that needs 64 bits.
pub(crate) const WHOLE_SPANS: &str = r#"{"otherData": {"a": [1]}, "traceEvents": [{},
{"name":"physics","ph":"X","pid":0,"tid":4123312373,"ts":514621400000,"dur":2000},
{"name":"RunLoop","ph":"X","pid":0,"tid":4123312373,"ts":514621400000,"dur":10000},
{"name":"step","ph":"X","pid":0,"tid":4123312373,"ts":514621418000,"dur":29000},
{"name":"physics","ph":"X","pid":0,"tid":4123312373,"ts":514621417000,"dur":31000},
{"name":"RunLoop","ph":"X","pid":0,"tid":4123312373,"ts":514621416500,"dur":35000},
{"name":"RunLoop","ph":"X","pid":0,"tid":4123312373,"ts":514621456500,"dur":9000},
{"name":"load","ph":"X","pid":0,"tid":"io","ts":514621415500,"dur":3000},
{"name":"shadows","ph":"X","pid":0,"tid":9,"ts":"514621420000","dur":7000},
{"name":"volley","ph":"i","pid":0,"tid":9,"ts":514621420000},
{"name":"soldiers","ph":"C","pid":0,"tid":9,"ts":514621420000,"args":{"value":176}},
{"name":"RunLoop","ph":"b","pid":0,"tid":9,"ts":514621430000,"id":1},
{"name":"thread_name","ph":"M","pid":0,"tid":9,"args":{"name":"GPU queue"}}
], "samples": [{"ts": 1}]}"#;

/// As Bevy writes it.
pub(crate) const PAIRS: &str = r#"[
{"name":"app: ","ph":"B","tid":0,"ts":0},
{"name":"update: ","ph":"B","tid":0,"ts":1000},
{"ph":"E","tid":0,"ts":5000},
{"name":"update: ","ph":"B","tid":0,"ts":17500},
{"name":"system: name=\"path\"","ph":"B","tid":0,"ts":18000},
{"ph":"E","tid":0,"ts":48000},
{"ph":"E","tid":0,"ts":48500},
{"name":"update: ","ph":"B","tid":0,"ts":57500},
{"ph":"E","tid":0,"ts":60000},
"#;

#[test]
fn frames_run_from_marker_to_marker_and_jobs_get_their_self_time() {
    let (read, spans) = read_with_spans(WHOLE_SPANS.as_bytes(), &Choices::default()).unwrap();
    assert_eq!((&read.interval_ms[..], read.flaws.len()), (&[16.5, 40.0][..], 0));
    assert_eq!(named(&read.phases, 0), json!({"RunLoop": 8.0, "physics": 2.0, "load": 1.0}));
    assert_eq!(named(&read.phases, 1), json!({"RunLoop": 4.0, "physics": 2.0, "step": 29.0, "load": 2.0}));
    assert_eq!(
        (values(&read.cpu_ms, 2), values(&read.gpu_ms, 2)),
        (vec![Some(10.0), Some(35.0)], vec![None, Some(7.0)])
    );
    assert_eq!(
        (named(&read.events, 1), named(&read.counts, 1)),
        (json!({"volley": 1.0}), json!({"soldiers": 176.0}))
    );
    let shadows = spans.iter().find(|span| span.name == "shadows").unwrap();
    assert_eq!(
        (spans.len(), shadows.track.as_str(), shadows.start_ms, shadows.duration_ms),
        (8, "GPU queue", 20.0, 7.0)
    );
}

#[test]
fn pairs_are_matched_by_time_and_an_open_array_is_whole() {
    let mut lines: Vec<&str> = PAIRS.lines().collect();
    lines[1..].reverse();
    let unclosed_marker = format!(r#"{PAIRS}{{"name":"update: ","ph":"B","tid":0,"ts":99000}}]"#);
    for text in [PAIRS, &format!("{PAIRS}]"), &lines.join("\n"), &unclosed_marker] {
        let read = chosen(text, json!({"frame_marker": "Update"}));
        assert_eq!((&read.interval_ms[..], read.flaws.len()), (&[16.5, 40.0][..], 0), "{text}");
        assert_eq!(named(&read.phases, 1), json!({"update": 1.0, "system: name=\"path\"": 30.0}));
        assert_eq!((read.cpu_ms.get(1), named(&read.phases, 2)), (Some(31.0), json!({})));
    }
}

#[test]
fn damage_keeps_the_whole_events() {
    let flawed = |text: &str| {
        let read = capture(text);
        assert_eq!(read.interval_ms, [16.5, 40.0]);
        read.flaws.join("; ")
    };
    assert_eq!(flawed(&format!("{PAIRS}{{\"na")), "the capture is cut at line 11, column 4");
    assert_has(&flawed(WHOLE_SPANS.split("\n], ").next().unwrap()), "cut at line 13");
    assert_has(&flawed(&format!("{PAIRS}{{\"ph\":\"B\",\"ts\":1,5}}")), "line 11, column 19 cannot be read");
    assert_has(&flawed(&WHOLE_SPANS.replace(":7000", ":-999881")), "a wrapped clock");
}

#[test]
fn without_one_clear_marker_the_choices_are_listed() {
    let unnamed = WHOLE_SPANS.replace("RunLoop", "tick");
    assert_has(&refusal(&unnamed), "--frame-marker:\n        4 times: tick\n        2 times: physics");
    assert_eq!(chosen(&unnamed, json!({"frame_marker": "physics"})).interval_ms, [17.0]);

    let more =
        r#"{"name":"update","ph":"i","tid":5,"ts":70000},{"name":"update","ph":"i","tid":5,"ts":90000}"#;
    let two_tracks = format!("{PAIRS}{more}");
    assert_has(&refusal(&two_tracks), "--pid 0 --track 0  3 times \n  --pid 0 --track 5  2 times");
    assert_eq!(chosen(&two_tracks, json!({"track": "5"})).interval_ms, [20.0]);
    assert_eq!(chosen(&two_tracks, json!({"track": "all"})).interval_ms, [16.5, 40.0, 12.5, 20.0]);
}
