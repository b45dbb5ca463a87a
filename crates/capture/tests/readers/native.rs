use crate::*;

pub(crate) const TRACE: &str = r#"{"format":"pacegate-trace/1","preset":"high","measures":["asset_work"],"later":1}
{"interval_ms":16.5,"cpu_ms":4,"gpu_ms":null,"spans":[{"name":"x"}]}
{"interval_ms":40,"cpu_ms":9,"timed":false,"phases":{"ai":30},"events":{"volley":2}}
"#;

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
    let after_a_skipped_frame = [&b"\x50\x2a\x4d\x18\x01\0\0\0x"[..], &zstd].concat();
    for bytes in
        [gzip(TRACE), zstd, after_a_skipped_frame, utf16, windows.into_bytes(), TRACE.trim_end().into()]
    {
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
