use std::path::PathBuf;

use pacegate_soi::{frame_pacing, to_qt_json};
use serde_json::json;

#[test]
fn absent_values_read_as_zero_and_failures_keep_the_games_order() {
    let trace = r#"{"format":"pacegate-trace/1"}
        {"interval_ms":0}
        {"interval_ms":60,"phases":{"sim":50,"sort":2.0004,"collect":2}}"#;
    let report =
        frame_pacing(&pacegate_capture::read(trace.as_bytes(), &Default::default()).unwrap(), "High");
    assert_eq!(report["checks"]["gpu_p95_ms"], json!({"measured": 0.0, "budget": 12.0, "passed": true}));
    assert_eq!(report["clusters"][0]["worst_frame_evidence"]["largest_cpu_phase"], "collect");
    assert_eq!(
        report["failures"],
        json!([
            "invalid frame sample",
            "interval_p95_ms exceeded budget",
            "interval_p99_ms exceeded budget",
            "interval_max_ms exceeded budget",
            "hitches_per_minute exceeded budget",
            "requires at least 120 frames and 30 seconds",
            "missing_gpu_sample_fraction exceeded budget",
            "unknown graphics preset"
        ])
    );
}

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn every_gate_vector_matches_the_games_output_byte_for_byte() {
    let data = PathBuf::from(std::env::var_os("PACEGATE_TEST_DATA").unwrap());
    let mut compared = 0;
    for entry in std::fs::read_dir(data.join("gate-vectors")).unwrap() {
        let path = entry.unwrap().path();
        let Some(stem) = path.to_str().unwrap().strip_suffix(".jsonl.gz") else { continue };
        let capture =
            pacegate_capture::read(std::fs::File::open(&path).unwrap(), &Default::default()).unwrap();
        let ours = to_qt_json(&frame_pacing(&capture, capture.preset.as_deref().unwrap()));
        assert_eq!(ours, std::fs::read_to_string(format!("{stem}.expected.json")).unwrap(), "{stem}");
        compared += 1;
    }
    assert_eq!(compared, 30);
}
