//! The memory of real processes. Timed figures are left to `scripts/bench observer`.

use pacegate_testkit::known_usage::KnownUsage;

#[track_caller]
fn check(options: &str) {
    let error = KnownUsage::measure(options).error_percent("memory_peak_mib");
    assert!(error <= 5.0, "the peak is off by {error}%");
}

#[test]
fn pages_that_children_share_count_once_and_their_copies_count_too() {
    check("frames=100 heap=80 shared=40 children=3 copied=20 brief_us=1");
}

#[test]
fn a_spike_in_the_load_is_the_peak() {
    check("frames=60 spike=120 heap=10");
}

#[test]
fn a_leak_counts_up_to_the_games_last_moment() {
    check("frames=60 leak=2048");
}
