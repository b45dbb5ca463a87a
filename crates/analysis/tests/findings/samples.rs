//! Other people's captures.

use std::path::PathBuf;

use pacegate_analysis::view::ViewQuery;

use crate::*;

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn every_sample_is_explained_and_the_known_stutters_are_found() {
    let data = PathBuf::from(std::env::var_os("PACEGATE_TEST_DATA").unwrap()).join("captures");
    let samples: Vec<Value> =
        serde_json::from_slice(&std::fs::read(data.join("expected.json")).unwrap()).unwrap();
    let mut rhythms = Vec::new();
    for sample in samples {
        let (file, select) = (sample["file"].as_str().unwrap(), &sample["select"]);
        let given = json!({"pid": select["process_id"], "swap_chain": select["swap_chain"], "frame_marker": select["frame_marker"], "run": 1});
        let loaded = load_with(
            &std::fs::read(data.join(file)).unwrap(),
            &serde_json::from_value(given).unwrap(),
            |_| (),
        );
        if loaded.trace.frames() > 0 {
            let longest = loaded.view(&ViewQuery::default()).unwrap().timeline.interval_ms;
            assert_eq!(Some(longest), loaded.trace.verdict.summary.interval_max_ms, "{file}");
        }
        let findings = &loaded.explanation().findings;
        if let Some(period) = findings.iter().find_map(|it| it.subject.as_ref().and(it.period_frames)) {
            rhythms.push(format!(
                "{file}: {} {} every {period}",
                findings[0].id,
                findings[0].subject.as_ref().unwrap()
            ));
        }
    }
    for expected in [
        "godot-frame-trace/constructed-stutter.json: spike-owner pathfinding every 40",
        "chrome-trace/bevy-headless.json.gz: spike-owner demo::pathfinding every 60",
    ] {
        assert_has(&rhythms.join("\n"), expected);
    }
}
