use std::io::Read;

use pacegate_capture::{read_with_spans, write};
use pacegate_frames::budget::Budget;
use pacegate_frames::envelope::Envelope;
use pacegate_frames::gate::{Terms, Verdict, judge};
use proptest::collection::{btree_map, vec};
use proptest::option::of as maybe;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::*;

const REPORT: &str = r#"{"valid":true,"graphics_preset":"low","frame_pacing":{"frames":9,"elapsed_seconds":1,"clusters":[
{"first_frame":1,"frames":2,"max_ms":50,"worst_frame_evidence":{"frame":2,"cpu_ms":4,"phase_ms":{"sort":1}}}],
"ten_second_windows":[{"start_seconds":0,"hitch_frames":2,"worst_ms":50,"asset_work":1}],"checks":{"interval_max_ms":{"measured":9}}}}"#;
const FILES: [&str; 10] = [
    native::TRACE,
    mangohud::LOG,
    presentmon::V1,
    unreal::PROFILE,
    any_csv::TABLE,
    documents::GODOT,
    documents::CAPFRAMEX,
    chrome::WHOLE_SPANS,
    chrome::PAIRS,
    REPORT,
];
const SPLINTERS: [&[u8]; 20] = [
    b"", b"\"", b"\n", b"\r", b",", b";", b"{", b"}", b"[", b"]", b"-", b".", b"0", b"e99", b"e-320", b"nan",
    b"inf", b"\\", b"\0", b"\xff",
];

/// Hands out one byte at a time, so that every value lies across the end of a buffer.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = buffer.len().min(1);
        self.0.read(&mut buffer[..length])
    }
}

fn written(text: &[u8]) -> String {
    let (capture, spans) = read_with_spans(text, &Choices::default()).unwrap();
    let mut trace = Vec::new();
    write(&capture, spans, &mut trace).unwrap();
    String::from_utf8(trace).unwrap()
}

fn frame() -> impl Strategy<Value = Value> {
    let (number, table) = (|| maybe(0.0..1e9), || btree_map("[^\\p{C}]{1,8}", 0.001..99.0, 0..3));
    (0.001..500.0, [number(), number(), number(), number(), number()], any::<bool>(), [table(), table(), table()], maybe(0.0..9.0)).prop_map(
        |(interval, [cpu, gpu, render, upload, assets], timed, [phases, events, counts], span)| {
            let mut frame = json!({
                "interval_ms": interval, "cpu_ms": cpu, "gpu_ms": gpu, "render_elapsed_ms": render, "upload_bytes": upload,
                "asset_work": assets, "timed": (!timed).then_some(false), "phases": phases, "events": events, "counts": counts,
                "spans": span.map(|ms| json!([{"name": "a", "track": "b", "duration_ms": ms, "entity": 7}])),
            });
            frame.as_object_mut().unwrap().retain(|_, value| !value.is_null() && *value != json!({}));
            frame
        },
    )
}

#[test]
fn a_converted_capture_gets_the_same_verdict() {
    let cut = format!("{}{{\"na", chrome::PAIRS);
    for file in [mangohud::LOG, presentmon::V1, unreal::PROFILE, documents::GODOT, chrome::WHOLE_SPANS, &cut]
    {
        let [direct, converted] = [file.to_owned(), written(file.as_bytes())].map(|text| Verdict {
            format: None,
            notes: Vec::new(),
            ..judge(&capture(text), Terms::new(&Budget::preset_or_high("high")))
        });
        assert_eq!(direct, converted);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_corrupted_file_is_refused_or_gives_a_storable_verdict(
        text in select(&FILES[..]),
        edits in vec((any::<Index>(), 0..3usize, select(&SPLINTERS[..])), 0..5),
        cut in maybe(any::<Index>()),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        for (place, length, splinter) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), splinter.iter().copied());
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len() * 2)));
        let given = choices(json!({"column": "Frame Time", "unit": "ms"}));
        let whole = read_all(&bytes[..], &given);
        prop_assert_eq!(format!("{whole:?}"), format!("{:?}", read_all(Trickle(&bytes), &given)));
        for capture in whole.into_iter().flatten() {
            let stored = (judge(&capture, Terms::new(&Budget::preset_or_high("high"))), Envelope::of(&capture, 0));
            prop_assert_eq!(&serde_json::from_value::<(Verdict, Envelope)>(json!(stored)).unwrap(), &stored);
        }
    }

    #[test]
    fn no_bytes_panic_a_reader(start in select(vec![&b""[..], b"{", b"[{", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xff\xfe"]), rest in vec(any::<u8>(), 0..60)) {
        prop_assert!(read_all(&[start, &rest].concat()[..], &Choices::default()).is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_native_trace_round_trips(mut frames in vec(frame(), 1..12), origin in 0..1u64 << 52) {
        let mut clock_ms = 0.0;
        for frame in &mut frames {
            frame.get_mut("spans").into_iter().for_each(|spans| spans[0]["start_ms"] = json!(clock_ms));
            clock_ms += frame["interval_ms"].as_f64().unwrap();
        }
        let header = json!({"format": "pacegate-trace/1", "preset": "low", "interval_source": "swap", "clock_origin_ns": origin as f64});
        let text: String = [&header].into_iter().chain(&frames).map(|line| format!("{line}\n")).collect();
        let trace = written(text.as_bytes());
        let mut lines: Vec<Value> = trace.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        lines[0].as_object_mut().unwrap().remove("measures");
        prop_assert_eq!((&lines[0], &lines[1..]), (&header, &frames[..]));
        prop_assert_eq!(written(trace.as_bytes()), trace);
    }
}
