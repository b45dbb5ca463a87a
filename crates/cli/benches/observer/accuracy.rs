//! The figures of a program that uses known amounts.

use pacegate_testkit::figures::verdict;
use pacegate_testkit::known_usage::KnownUsage;

const MAX_ERROR_PERCENT: f64 = 5.0;
const METRICS: [&str; 4] =
    ["load_seconds", "process_cpu_ms", "memory_peak_mib", "memory_growth_mib_per_minute"];
/// Each loads on two cores.
const PROGRAMS: [(&str, &str); 3] = [
    ("One process, for 2 s", "frames=100 load_ms=600 clock=1 heap=50 spike=200 leak=128 main_us=1000"),
    (
        "Three children that share and copy pages, and others that come and go, for 5 s",
        "frames=250 load_ms=2300 clock=1 heap=200 shared=100 children=3 copied=40 leak=256 main_us=2000 \
         thread_us=1000 child_us=1000 brief_us=2000",
    ),
    (
        "A capture that states no clock, for 5 s",
        "frames=250 load_ms=1400 heap=100 children=1 copied=100 leak=1024 main_us=4000 child_us=2000",
    ),
];

pub(crate) fn run() -> Vec<bool> {
    let mut met = Vec::new();
    for (title, options) in PROGRAMS {
        println!("{title}:");
        let usage = KnownUsage::measure(options);
        met.extend(METRICS.map(|name| verdict(name, usage.error_percent(name), "% off", MAX_ERROR_PERCENT)));
    }
    met
}
