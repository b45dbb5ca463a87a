//! Standard of Iron's view of the gate: its `frame_pacing` object, key for key.

use pacegate_frames::budget::Budget;
use pacegate_frames::capture::{Capture, Column};
use pacegate_frames::gate::{Absent, check, measure};
use pacegate_frames::measurements::HitchRun;
use pacegate_frames::reason::Reason;
use pacegate_plan::standard_of_iron::INTERVAL_SOURCE;
use serde_json::{Map, Value, json};

/// The game's phases in its own order, less `sim` and `present`, which it never blames.
const CPU_PHASES: [&str; 10] = [
    "frame",
    "snapshot",
    "collect",
    "submit",
    "sort",
    "shadow",
    "play",
    "portrait_prewarm",
    "presentation_lock_wait",
    "effects_lock_wait",
];

/// What the game's own gate reports for these frames under `preset`.
pub fn frame_pacing(capture: &Capture, preset: &str) -> Value {
    let budget = Budget::preset_or_high(preset);
    let measured = measure(capture, 0..usize::MAX, &budget, Absent::IsZero);
    let (checks, broken) = check(&measured, &budget);

    let mut failures = vec!["invalid frame sample".to_owned(); measured.invalid_frames.len()];
    failures.extend(broken.iter().map(ToString::to_string));
    if Budget::built_in(preset).is_none() {
        failures.push(Reason::UnknownPreset.to_string());
    }
    json!({
        "passed": failures.is_empty(),
        "failures": failures,
        "checks": checks,
        "clusters": measured.clusters.iter().map(|hitches| cluster(capture, hitches)).collect::<Value>(),
        "ten_second_windows": measured.windows,
        "preset": preset,
        "frames": measured.frames,
        "elapsed_seconds": measured.elapsed_ms / 1000.0,
        "interval_p50_ms": measured.interval_p50_ms,
        "hitch_threshold_ms": budget.hitch_ms,
        "hitch_frames": measured.hitch_frames,
        "interval_source": INTERVAL_SOURCE,
    })
}

fn cluster(capture: &Capture, hitches: &HitchRun) -> Value {
    let frame = hitches.worst.frame;
    let value = |column: &Column| column.get(frame).unwrap_or(0.0);
    let mut phase_ms = Map::new();
    let mut largest = ("unattributed", 0.0);
    for phase in CPU_PHASES {
        let given = capture.phases.of_frame(frame).find(|&(name, _)| name == phase).map_or(0.0, |(_, ms)| ms);
        // The game counts whole microseconds.
        let ms = (given * 1000.0).round().max(0.0) / 1000.0;
        phase_ms.insert(phase.to_owned(), ms.into());
        if ms > largest.1 {
            largest = (phase, ms);
        }
    }
    json!({
        "first_frame": hitches.first_frame,
        "frames": hitches.frames,
        "max_ms": hitches.worst.interval_ms,
        "worst_frame_evidence": {
            "frame": frame,
            "cpu_ms": value(&capture.cpu_ms),
            "render_elapsed_ms": value(&capture.render_elapsed_ms),
            "gpu_ms_delayed": value(&capture.gpu_ms),
            "upload_bytes": value(&capture.upload_bytes),
            "asset_work": value(&capture.asset_work),
            "phase_ms": phase_ms,
            "largest_cpu_phase": largest.0,
        },
    })
}
