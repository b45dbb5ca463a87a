//! Metrics that are no frame times: counts, memory, headroom, a project's own and a section's.

use pacegate_analysis::changes::{Change, Reading, of_metric};
use pacegate_analysis::diff::{self, Figures, Method, Row};
use pacegate_analysis::shift::Direction::{self, Inconclusive, Same, Worse};
use pacegate_frames::metric::ProjectMetrics;
use serde_json::json;

const SECONDS: f64 = 6.0;

fn definitions() -> ProjectMetrics {
    let all = json!({
        "spawned": { "count": "spawned", "statistic": "sum", "least_change": 1 },
        "collections": { "count": "collections", "statistic": "max" },
        "agents": { "count": "agents", "statistic": "mean", "unit": "agents", "better": "higher" },
    });
    serde_json::from_value(all).unwrap()
}

fn runs(metrics: &[(&str, &[f64])]) -> Vec<Figures> {
    let run = |run: usize| Figures {
        metrics: metrics.iter().map(|(name, values)| (name.parse().unwrap(), values[run])).collect(),
        seconds: SECONDS,
        definitions: definitions(),
        section_seconds: [("breach".parse().unwrap(), 1.0)].into(),
    };
    (0..metrics[0].1.len()).map(run).collect()
}

/// As in a comparison of 30 scenarios, which is as strict as one of 30 metrics.
#[track_caller]
fn compare(metric: &str, before: &[f64], after: &[f64], expected: Direction) -> Row {
    let [before, after] = [before, after].map(|values| runs(&[(metric, values)]));
    let row = diff::metric_rows(&before, &after, Method::Sequential { parts: 30 }).remove(0);
    assert_eq!(row.shift.direction, expected, "{row:?}");
    row
}

/// Commits apart by spaces, with a bar at each change. `5*3` repeats a commit, and `4/5/6` gives its three runs.
#[track_caller]
fn search(metric: &str, script: &str) {
    let (mut readings, mut expected) = (Vec::new(), Vec::new());
    for word in script.split(' ') {
        let (commit, times) = word.split_once('*').unwrap_or((word, "1"));
        if commit == "|" {
            expected.push(readings.len());
            continue;
        }
        let values: Vec<f64> = commit.split('/').map(|it| it.parse().unwrap()).collect();
        let [low, median, high] = [0, 1, 2].map(|run| values[run % values.len()]);
        readings.extend(vec![Reading { median, low, high, runs: 3 }; times.parse().unwrap()]);
    }
    let history = of_metric(&readings, &definitions().definition(metric.parse().unwrap()), SECONDS);
    assert_eq!(history.changes.iter().map(|it| it.index).collect::<Vec<_>>(), expected, "{script}");
    assert!(
        expected.is_empty() || history.segments.iter().flat_map(|it| it.points.clone()).eq(0..readings.len())
    );
}

#[test]
fn a_count_that_is_the_same_in_every_run_has_changed_once_it_reaches_its_least_change() {
    let row = compare("spawned", &[1000.0; 4], &[1002.0; 4], Worse);
    assert_eq!(row.shift.band, Some([2.0; 2]));
    compare("draws_p95", &[100.0; 4], &[105.0; 4], Worse);
    compare("draws_p95", &[100.0; 4], &[104.0; 4], Same);
    compare("shader_compiles", &[1000.0; 4], &[1090.0; 4], Same);
    search("spawned", "1000*2 | 1002");
    search("spawned", "1000*20 | 1002 | 1004 | 1000*3");
    search("draws_p95", "100*4 | 105");
    search("draws_p95", "100*4 104");
}

#[test]
fn rare_events_that_happen_to_agree_in_a_few_runs_are_no_steady_count() {
    for metric in ["spawned", "collections"] {
        compare(metric, &[0.0; 4], &[1.0; 4], Inconclusive);
        compare(metric, &[0.0; 9], &[1.0; 9], Worse);
        compare(metric, &[3.0; 4], &[4.0; 4], Inconclusive);
        search(metric, "0*3 1");
        search(metric, "0*12 | 1*2");
        search(metric, "0*4 0/0/1 0*7 1*2");
    }
}

#[test]
fn medians_that_agree_by_luck_are_too_faint_among_many_series() {
    let is_told = |[low, high]: [f64; 2]| {
        let reading = |median: f64| Reading { median, low: low.min(median), high: high.max(median), runs: 3 };
        let readings = [1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 2.0].map(reading);
        let history = of_metric(&readings, &definitions().definition("spawned".parse().unwrap()), SECONDS);
        history.changes[0].strength >= Change::least_strength(30)
    };
    assert_eq!([[2.0, 1.0], [1.0, 2.0]].map(is_told), [true, false]);
}

#[test]
fn a_metric_of_which_more_is_better_is_worse_when_it_falls_and_keeps_its_unit_in_json() {
    let (many, few) = ([500.0, 502.0, 300.0, 499.0], [400.0, 401.0, 399.0, 402.0]);
    compare("agents", &[500.0, 502.0, 501.0, 499.0], &many, Same);
    let row = compare("breach.agents", &[500.0; 4], &few, Worse);
    let row: Row = serde_json::from_value(json!(row)).unwrap();
    assert_eq!(row.tell(), "agents in breach fell from 500 agents to 400.5 agents");
    let row = compare("cpu_headroom", &[0.11, 0.1, 0.09, 0.1], &[-0.31, -0.3, -0.29, -0.3], Worse);
    assert_eq!(row.tell(), "CPU headroom fell from 10 % to -30 %");
    assert!(row.shift.band.is_some_and(|[low, high]| low < -0.4 && -0.4 < high && high < 0.0));
}

#[test]
fn growth_around_zero_is_noise_and_a_leak_is_not() {
    let (metric, calm) = ("memory_growth_mib_per_minute", [-3.0, 0.001, 4.0, -1.0]);
    compare(metric, &calm, &[2.0, 0.0, 5.0, -4.0], Same);
    compare(metric, &[-90.0, -92.0, -91.0, -89.0], &calm, Worse);
    compare(metric, &calm, &[7200.0, 7100.0, 7150.0, 7230.0], Worse);
    search(metric, "0.001 2 -1 0.5 3 0 -2 1 | 7100/7200/7250");
}

#[test]
fn one_hitch_counts_for_more_in_a_short_section() {
    let (before, after) = ([0.0; 4], [120.0, 120.0, 180.0, 120.0]);
    compare("breach.hitches_per_minute", &before, &after, Inconclusive);
    compare("hitches_per_minute", &before, &after, Worse);
}

#[test]
fn a_name_that_was_redefined_is_not_compared() {
    let mut before = runs(&[("spawned", &[10.0; 4])]);
    let other = json!({ "spawned": { "count": "spawned", "statistic": "max" } });
    before.iter_mut().for_each(|run| run.definitions = serde_json::from_value(other.clone()).unwrap());
    assert_eq!(diff::metric_rows(&before, &runs(&[("spawned", &[900.0; 4])]), Method::Once), []);
}

#[test]
fn the_cause_is_told_before_its_echoes() {
    let side = |[interval, cpu, draws]: [f64; 3]| {
        runs(&[("interval_p95_ms", &[interval; 4]), ("cpu_p95_ms", &[cpu; 4]), ("draws_p95", &[draws; 4])])
    };
    let rows = diff::metric_rows(&side([17.0, 6.0, 50.0]), &side([19.0, 18.0, 1000.0]), Method::Once);
    assert_eq!(
        diff::tell(&rows, None),
        "Draws p95 rose from 50 to 1000; CPU p95 rose from 6 ms to 18 ms; Interval p95 rose from 17 ms to 19 ms"
    );
}

#[test]
fn a_leap_in_all_the_runs_of_one_commit_is_a_change_unless_a_host_could_have_made_it() {
    search("load_seconds", "0.2 0.21 0.19 | 2.9/3/3.1");
    search("load_seconds", "0.2 0.21 0.19 0.2 | 2.9/3/3.1 | 0.2 0.21 0.2");
    search("load_seconds", "0.2 0.21 0.19 0.2 0.2 0.21 0.2/3/3.1");
    search("interval_max_ms", "17 17.2 17.1 17 17.3 17.1 290/300/310");
    search("cpu_p95_ms", "6 6.1 5.9 6 6.1 6 30/31/32");
}

#[test]
fn large_steps_that_follow_each_other_closely_are_told_apart_and_spikes_are_not_steps() {
    search("cpu_p95_ms", "4 4.1 3.9 4 | 6 | 9.1 9 8.9 9.1");
    search("cpu_p95_ms", "4 4.1 | 6 6.1 | 8 8.1 | 12 11.9 12.1");
    search("cpu_headroom", "0.7 0.71 0.69 | 0.4 0.41 | -0.2 -0.21 -0.19");
    search("cpu_p95_ms", "4 4.1 3.9 4 9 9.1 4 4.1 3.9");
    search("cpu_p95_ms", "4 4.1 3.9 4 | 6 12 6.1 6 5.9 6");
}

#[test]
fn only_a_time_is_put_down_to_the_job_that_grew() {
    let has_owner = |metric| {
        let row = compare(metric, &[100.0, 101.0, 100.5, 100.2], &[900.0, 901.0, 903.0, 902.0], Worse);
        diff::tell(&[row], Some("glClear")).ends_with(", in `glClear`")
    };
    let metrics =
        ["cpu_p95_ms", "process_cpu_ms", "draws_p95", "memory_peak_mib", "load_seconds", "collections"];
    assert_eq!(metrics.map(has_owner), [true, true, false, false, false, false]);
}
