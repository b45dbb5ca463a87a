//! Spans of any shape.

use pacegate_analysis::view::ViewQuery;
use pacegate_analysis::{BlameQuery, By, blame};
use pacegate_frames::detail::MAX_NAMES;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::*;

#[test]
fn tangled_spans_never_add_up_to_more_than_their_frames() {
    for seed in 0..300 {
        let mut random = StdRng::seed_from_u64(seed);
        let times = [0.0f64, 1e-7, 0.5, 3.0, 16.0, 16.67, 70.0, 1e5, -4.0];
        let game = Game::of(random.random_range(1..12), |_| {
            let time = |random: &mut StdRng| *times.choose(random).unwrap();
            let spans: Vec<Value> = (0..random.random_range(0..12)).map(|_| {
                let track = ["main", "main", "GPU", "worker"].choose(&mut random);
                let name = ["a", "b", "wait", ""].choose(&mut random);
                json!({"name": name, "track": track, "entity": random.random_range(0..3), "start_ms": time(&mut random), "duration_ms": time(&mut random)})
            }).collect();
            (
                String::new(),
                json!({"interval_ms": time(&mut random).abs(), "gpu_ms": time(&mut random).abs(), "spans": spans}),
            )
        });
        let loaded = game.loaded();
        let said = format!("{:?}", loaded.explanation());
        assert!(!said.contains("NaN") && !said.contains("inf"), "seed {seed}: {said}");
        for frame in 0..loaded.trace.frames() {
            let view = loaded.view(&ViewQuery { frame: Some(frame), ..Default::default() }).unwrap();
            // It is stored as JSON, which has no NaN.
            serde_json::from_value::<pacegate_analysis::view::View>(json!(view)).unwrap();
            assert!(
                view.blame.rows.iter().map(|row| row.self_ms).sum::<f64>()
                    <= view.blame.elapsed_ms * 1.0001 + 1e-5,
                "seed {seed}"
            );
        }
        for by in [By::Span, By::Entity] {
            blame(&loaded.trace, &BlameQuery { by: Some(by), ..Default::default() }).unwrap();
        }
    }
}

#[test]
fn broken_spans_are_counted_and_cost_no_frame() {
    let spans = json!([{"name": "open", "start_ms": 1}, {"name": "late", "start_ms": 1, "duration_ms": 4}]);
    let loaded = Game::of(5, |_| ("a:script:3".into(), json!({"interval_ms": 16, "spans": spans}))).loaded();
    assert_eq!(loaded.trace.frames(), 5);
    assert_has(
        &loaded.explanation().notes.concat(),
        "a start or an end: 5 spans.Cut to fit, for overlapping",
    );
}

#[test]
fn names_past_the_limit_count_as_one() {
    let frame = |frame: usize| {
        let span = |index: usize| {
            format!(
                r#"{{"name":"n{frame}-{index}","start_ms":{},"duration_ms":0.01}}"#,
                frame as f64 * 20.0 + index as f64 * 0.01
            )
        };
        format!("{{\"interval_ms\":20,\"spans\":[{}]}}\n", (0..1000).map(span).collect::<Vec<_>>().join(","))
    };
    let text = "{\"format\":\"pacegate-trace/1\"}\n".to_owned()
        + &(0..MAX_NAMES / 1000 + 5).map(frame).collect::<String>();
    let findings = load_with(text.as_bytes(), &Choices::default(), |_| ()).findings();
    assert_has(&findings.explanation.notes.concat(), "the rest count as `(other names)`");
    assert!(json!(findings.view).to_string().len() < 100_000);
}
