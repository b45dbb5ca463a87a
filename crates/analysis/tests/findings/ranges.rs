//! Blame and the view, over a range of frames.

use pacegate_analysis::view::ViewQuery;
use pacegate_analysis::{BlameQuery, By, blame};

use crate::*;

fn game() -> LoadedCapture {
    let keys = |frame: usize| {
        let spans = json!([
            {"name": "update", "start_ms": 0, "duration_ms": 7},
            {"name": "save", "track": "io", "entity": "world", "start_ms": 1, "duration_ms": if frame == 12 { 9 } else { 0 }},
        ]);
        json!({"interval_ms": 16, "spans": spans, "entity_counts": {"oak": {"triangles": 900}, "fern": {"triangles": 40}}})
    };
    Game::of(100, |frame| (if frame < 50 { "bee:script:2*3" } else { "bee:script:1" }.into(), keys(frame)))
        .loaded()
}

#[test]
fn blame_adds_up_self_times() {
    let loaded = game();
    let rows = |by, from, to| {
        let rows = blame(&loaded.trace, &BlameQuery { by: Some(by), from, to, limit: Some(3) })?.rows;
        Ok::<_, String>(
            rows.iter().map(|row| format!("{} {:.1}", row.name, row.self_ms)).collect::<Vec<_>>().join(", "),
        )
    };
    assert_eq!(rows(By::Job, Some(10), Some(19)).unwrap(), "bee 60.0, update 10.0");
    assert_eq!(rows(By::Span, Some(12), Some(12)).unwrap(), "save 9.0, bee 6.0, update 1.0");
    assert_eq!(rows(By::Entity, Some(48), Some(500)).unwrap(), "0 54.0, 1 4.0, 2 4.0");
    assert_has(&rows(By::Job, Some(100), None).unwrap_err(), "frames 0 to 99");
    assert_has(&rows(By::Job, Some(9), Some(8)).unwrap_err(), "before its start");
}

#[test]
fn the_view_follows_its_query() {
    let loaded = game();
    let query = ViewQuery {
        from: Some(10),
        to: Some(19),
        frame: Some(12),
        heat: Some("Triangles".into()),
        zoom: None,
    };
    let view = loaded.view(&query).unwrap();
    assert_eq!(
        view.timeline.lanes.iter().map(|lane| &lane.name).collect::<Vec<_>>(),
        ["main", "io", "GPU", "Host"]
    );
    assert_eq!(
        view.heat.rows.iter().map(|row| (&*row.entity, row.mean)).collect::<Vec<_>>(),
        [("oak", 900.0), ("fern", 40.0)]
    );
    assert_eq!(loaded.view(&ViewQuery { frame: Some(13), ..query.clone() }).unwrap().timeline.frame, 13);

    let bee = view.flame.boxes.iter().find(|it| it.name == "bee").unwrap();
    let zoomed = loaded.view(&ViewQuery { zoom: Some(bee.key.clone()), ..query.clone() }).unwrap().flame;
    assert_eq!(zoomed.boxes.iter().map(|it| &it.name).collect::<Vec<_>>(), ["all", "main", "update", "bee"]);
    assert_has(
        &loaded.view(&ViewQuery { heat: Some("x".into()), ..query }).unwrap_err(),
        "choose from `time`, `triangles`",
    );
}

#[test]
fn one_hitch_among_many_frames_keeps_its_bar() {
    let loaded = of_intervals((0..100_000).map(|frame| if frame == 77_777 { 40.0 } else { 4.17 }));
    let bars = loaded.view(&ViewQuery::default()).unwrap().strip.bars;
    assert!(bars.len() < 1000);
    assert_eq!(
        bars.iter().filter(|bar| bar.3).map(|bar| (bar.0, bar.1)).collect::<Vec<_>>(),
        [(77_777, 40.0)]
    );
}
