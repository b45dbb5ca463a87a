//! The thirty metrics of a simulated run.

use std::sync::LazyLock;

use pacegate_analysis::Traits;
use pacegate_frames::metric::{Definition, ProjectMetrics};
use serde_json::json;

pub(crate) const METRICS: usize = 30;
/// The mean time of work, which vsync does not hide.
pub(crate) const WORK: usize = 0;
pub(crate) const SECONDS: f64 = 5.0;

/// In the order of a run's values. Five frame figures that the gate lacks borrow the name of one like them.
const NAMES: [&str; METRICS] = [
    "work",
    "interval_p95_ms",
    "interval_p95_ms",
    "interval_p95_ms",
    "interval_p95_ms",
    "interval_p99_ms",
    "interval_max_ms",
    "interval_max_ms",
    "interval_p99_ms",
    "hitches_per_minute",
    "cpu_p95_ms",
    "gpu_p95_ms",
    "cpu_headroom",
    "gpu_headroom",
    "fight.interval_p95_ms",
    "fight.interval_max_ms",
    "process_cpu_ms",
    "load_seconds",
    "memory_peak_mib",
    "memory_growth_mib_per_minute",
    "video_memory_peak_mib",
    "draws_p95",
    "shader_compiles",
    "triangles",
    "spawned",
    "particles",
    "allocations",
    "collections",
    "ai",
    "paths",
];

pub(crate) static DEFINITIONS: LazyLock<[Definition; METRICS]> = LazyLock::new(|| {
    let own = json!({
        "work": { "job": "work", "statistic": "mean" },
        "triangles": { "count": "triangles", "statistic": "max" },
        "spawned": { "count": "spawned", "statistic": "sum" },
        "particles": { "count": "particles", "statistic": "max" },
        "allocations": { "count": "allocations", "statistic": "sum" },
        "collections": { "count": "collections", "statistic": "sum" },
        "ai": { "job": "ai", "statistic": "p95" },
        "paths": { "count": "paths", "statistic": "mean", "better": "higher" },
    });
    let own: ProjectMetrics = serde_json::from_value(own).unwrap();
    NAMES.map(|name| own.definition(name.parse().unwrap()))
});

/// With no least change, nothing but the test holds back false alarms.
pub(crate) fn bare_traits(metric: usize) -> Traits {
    Traits { least_change: 0.0, ..Traits::of(&DEFINITIONS[metric], 0.0, SECONDS) }
}
