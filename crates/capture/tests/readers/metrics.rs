//! A project's own metrics, from the counts and jobs of each format that has any.

use pacegate_plan::config::Config;
use pacegate_plan::criteria::Criteria;

use crate::*;

/// Measures one metric with these keys.
fn measured(text: &str, keys: &str) -> Option<f64> {
    let config = Config::parse(&format!("metric.it = {{ {keys} }}")).unwrap();
    let choices = config.metrics.choices(&Choices::default());
    let capture = pacegate_capture::read_for_verdict(text.as_bytes(), &choices).unwrap();
    Criteria::default().judge(&config, &capture).0.metrics.get(&"it".parse().unwrap()).copied()
}

fn trace(frames: &[Value]) -> String {
    format!("{{\"format\":\"pacegate-trace/1\"}}\n{}", rows(frames.len(), |frame| frames[frame].to_string()))
}

#[test]
fn each_statistic_is_over_the_frames_that_have_the_count() {
    let counted = (1..=100).map(|units| json!({ "interval_ms": 16, "counts": { "units": units } }));
    let text = trace(&Vec::from_iter(counted.chain([json!({ "interval_ms": 16, "events": { "save": 2 } })])));
    let statistics = ["min", "mean", "p50", "P95", "p99", "max", "sum"];
    assert_eq!(
        statistics.map(|it| measured(&text, &format!("count = 'units', statistic = '{it}'"))),
        [1.0, 50.5, 50.0, 95.0, 99.0, 100.0, 5050.0].map(Some)
    );
    assert_eq!(
        ["sum", "min"].map(|it| measured(&text, &format!("count = 'save', statistic = '{it}'"))),
        [Some(2.0), Some(0.0)]
    );
    assert_eq!(measured(&text, "count = 'tanks', statistic = 'sum'"), None);
}

#[test]
fn a_job_has_the_time_of_the_jobs_inside_it_and_of_every_thread() {
    let span = |name, track, start_ms, duration_ms| json!({ "name": name, "track": track, "start_ms": start_ms, "duration_ms": duration_ms });
    let spans = [
        span("ai", "main", 0, 6),
        span("path", "main", 1, 4),
        span("ai", "main", 2, 1),
        span("ai", "pool", 1, 3),
    ];
    let text = trace(&[
        json!({ "interval_ms": 16, "phases": { "ai": 3, "path": 3 }, "spans": spans }),
        json!({ "interval_ms": 16, "phases": { "ai": 3 } }),
        json!({ "interval_ms": 16 }),
    ]);
    let of_ai = |statistic| measured(&text, &format!("job = 'ai', statistic = '{statistic}'"));
    assert_eq!(["max", "mean", "min"].map(of_ai), [9.0, 4.0, 0.0].map(Some));
    assert_eq!(measured(&text, "job = 'audio'"), None);
}

#[test]
fn other_tools_files_give_metrics_too() {
    let of_chrome = ["job = 'physics'", "job = 'shadows'", "count = 'soldiers'"];
    assert_eq!(of_chrome.map(|keys| measured(chrome::WHOLE_SPANS, keys)), [31.0, 7.0, 176.0].map(Some));
    let unreal = unreal::PROFILE.replace("Exclusive/GameThread/Loading", "RHI/DrawCalls");
    assert_eq!(measured(&unreal, "count = 'rhi/drawcalls', statistic = 'mean'"), Some(12.5));
    assert_eq!(measured(&unreal, "job = 'GameThread/Tick', statistic = 'mean'"), Some(3.0));
}
