use std::io::Write;
use std::path::PathBuf;

use pacegate_capture::{read, read_file};
use pacegate_core::budget::Budget;
use pacegate_core::frames::Capture;
use pacegate_core::gate::{Terms, judge};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const TRACE: &str = r#"{"format":"pacegate-trace/1","preset":"high","measures":["asset_work"],"later":1}
{"interval_ms":16.5,"cpu_ms":4,"gpu_ms":null,"spans":[{"name":"x"}]}
{"interval_ms":40,"cpu_ms":9,"timed":false,"phases":{"ai":30},"events":{"volley":2}}
"#;

const LOG: &str = "os,cpu,gpu,ram,kernel,driver
Linux,CPU,,1024,6.1,
fps,frametime,cpu_load,elapsed
60.6,16.5,10,16500000
25,40,10,56500000
57.1,17.5,10,74000000
";

fn capture(text: impl AsRef<[u8]>) -> Capture {
    read(text.as_ref()).unwrap()
}

fn refusal(text: impl AsRef<[u8]>) -> String {
    read(text.as_ref()).unwrap_err().to_string()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_trace_keeps_unmeasured_apart_from_zero() {
    let trace = capture(TRACE);
    assert_eq!((trace.preset.as_deref(), &trace.interval_ms[..]), (Some("high"), &[16.5, 40.0][..]));
    assert_eq!(
        (trace.asset_work.count(0), trace.upload_bytes.count(0), trace.gpu_ms.get(0)),
        (Some(0.0), None, None)
    );
    assert_eq!(trace.untimed_frames, [1]);
    assert_eq!(trace.phases.of_frame(1).collect::<Vec<_>>(), [("ai", 30.0)]);
    assert_eq!(trace.events.named("volley", 0).sum::<f64>(), 2.0);
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", TRACE.replace('\n', "\r\n\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let zstd = zstd::encode_all(TRACE.as_bytes(), 1).unwrap();
    for bytes in [gzip(TRACE), zstd, utf16, windows.into_bytes(), TRACE.trim_end().into()] {
        let trace = capture(bytes);
        assert_eq!((trace.interval_ms, trace.flaws), (vec![16.5, 40.0], vec![]));
    }
}

#[test]
fn damage_to_a_trace_is_a_flaw_and_the_rest_is_kept() {
    let flawed = |extra: &str| {
        let trace = capture(format!("{TRACE}{extra}"));
        (trace.interval_ms.len(), trace.flaws.join("; "))
    };
    assert_eq!(flawed(r#"{"interval_ms":1"#), (2, "the capture is cut in the middle of line 4".into()));
    assert_eq!(flawed("{}\n"), (2, "line 4 cannot be read: missing field `interval_ms` at column 2".into()));
    assert_eq!(
        flawed("{\"interval_ms\":9,\"lost_records\":3}\n"),
        (3, "the game's recorder lost 3 records".into())
    );
    assert!(flawed("{\"interval_ms\":1e300}\n").1.contains("too large"));

    let compressed = gzip(TRACE);
    assert!(capture(&compressed[..compressed.len() - 4]).flaws[0].contains("cut or corrupt"));
}

#[test]
fn what_is_not_a_capture_is_refused_with_its_cause() {
    assert_eq!(refusal(" \n"), "it is empty");
    assert!(refusal("hello").contains("neither"));
    assert!(refusal(TRACE.replace("trace/1", "trace/2")).contains(r#"is "pacegate-trace/2""#));
    assert!(refusal("0.1% Min FPS,Average FPS\n9,60").contains("summary"));
    assert!(refusal("fps,cpu_load,elapsed\n60,1,1").contains("no `frametime`"));
    assert!(refusal("fps,frametime,elapsed\n60,0.016,1").contains("agree neither"));
    assert!(refusal(format!("{TRACE}{{\"interval_ms\":1e12}}")).contains("48 hours"));
    assert!(refusal(vec![b'x'; 17 << 20]).contains("16 MiB a line"));
}

#[test]
fn a_mangohud_log_reads_the_same_however_it_was_saved() {
    let quoted = LOG.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    for text in [
        LOG.to_owned(),
        LOG.replace(",16.5,", ",16500,").replace(",40,", ",40000,").replace(",17.5,", ",17500,"),
        LOG.replace(',', ";").replace('.', ","),
        LOG.replace(',', "\t"),
        LOG.replace(',', " , ").to_uppercase(),
        LOG.replace('\n', ",,\r\n,,,\r\n"),
        format!("v1\nv0.8.0\n-----SYSTEM INFO-----\n{}", LOG.trim_end()),
        quoted,
        LOG.replace('\n', "\r"),
        LOG.replace("elapsed\n", "elapsed\n-,ms,%,ns\n"),
    ] {
        let log = capture(&text);
        assert_eq!((log.interval_ms, log.flaws), (vec![16.5, 40.0, 17.5], vec![]), "{text}");
    }
}

#[test]
fn a_mangohud_log_that_misses_frames_is_flawed() {
    let flaws = |extra: &str| capture(format!("{LOG}{extra}")).flaws.join("; ");
    assert!(flaws("60,16.6,10,174000000\n").starts_with("the log is sampled"));
    assert_eq!(flaws("60,16"), "the capture is cut in the middle of line 7");
    assert_eq!(flaws("60,16.6,10,906"), "the capture is cut in the middle of line 7");
    assert!(flaws("60,16,6,10,90600000\n").contains("decimal comma"));
    let windows = capture(format!("{LOG}60,?,10,1\n").replace('\n', "\r\n"));
    assert_eq!(windows.flaws, ["line 7 cannot be read: `frametime` is `?`, not a plain number"]);
}

#[test]
fn a_first_row_that_is_the_uptime_is_left_out() {
    let log = capture(LOG.replace("60.6,16.5", "0.001,1000000"));
    assert_eq!((log.interval_ms, log.flaws.len(), log.notes.len()), (vec![40.0, 17.5], 0, 1));
}

#[test]
fn mangohud_samples_give_their_published_figures() {
    let Some(data) = std::env::var_os("PACEGATE_TEST_DATA").map(PathBuf::from) else {
        return eprintln!("skipped: PACEGATE_TEST_DATA is not set");
    };
    let expected = std::fs::read(data.join("captures/expected.json")).unwrap();
    let mut samples: Vec<serde_json::Value> = serde_json::from_slice(&expected).unwrap();
    samples.retain(|sample| sample["format"] == "mangohud");
    assert_eq!(samples.len(), 4);
    for sample in samples {
        let log = read_file(&data.join("captures").join(sample["file"].as_str().unwrap())).unwrap();
        assert_eq!(!log.flaws.is_empty(), sample["sampled"], "{sample}");
        if log.flaws.is_empty() {
            let summary = serde_json::json!(judge(&log, Terms::new(&Budget::for_fps("60", 60.0))).summary);
            let published = summary.as_object().unwrap().iter().filter(|(key, _)| sample.get(key).is_some());
            let agree = |(key, ours): &(&String, &serde_json::Value)| {
                (ours.as_f64().unwrap() - sample[key.as_str()].as_f64().unwrap()).abs() < 1e-6
            };
            assert_eq!(published.filter(agree).count(), 7, "{sample} {summary}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_corrupted_file_is_refused_or_gives_a_storable_verdict(
        text in prop::sample::select(vec![TRACE, LOG]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\"\n\r,;{}-e09\0\xff"[..])), 1..6),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Ok(capture) = read(&bytes[..]) {
            let verdict = judge(&capture, Terms::new(&Budget::preset_or_high("high")));
            prop_assert_eq!(&serde_json::from_value::<pacegate_core::gate::Verdict>(serde_json::json!(verdict)).unwrap(), &verdict);
        }
    }
}
