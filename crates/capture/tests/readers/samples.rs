//! Other people's files, with figures that another reader worked out.

use std::fs::File;
use std::path::PathBuf;

use pacegate_frames::budget::Budget;
use pacegate_frames::gate::{Terms, judge};

use crate::*;

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn every_sample_gives_its_published_figures() {
    let data = PathBuf::from(std::env::var_os("PACEGATE_TEST_DATA").unwrap()).join("captures");
    let samples: Vec<Value> =
        serde_json::from_reader(File::open(data.join("expected.json")).unwrap()).unwrap();
    assert_eq!(samples.len(), 21);
    for sample in samples {
        let (file, select) = (sample["file"].as_str().unwrap(), &sample["select"]);
        let given = json!({"pid": select["process_id"], "swap_chain": select["swap_chain"], "frame_marker": select["frame_marker"]});
        let read = chosen(std::fs::read(data.join(file)).unwrap(), given);
        assert_eq!(read.format.unwrap(), sample["format"]);
        let is_cut = file.contains("cut-mid-event") || file.contains("no-footer");
        assert_eq!(!read.flaws.is_empty(), is_cut || sample["sampled"] == true, "{file}: {:?}", read.flaws);
        if sample["sampled"] != true {
            let summary = json!(judge(&read, Terms::new(&Budget::for_fps("60", 60.0))).summary);
            let agrees = |(key, ours): &(&String, &Value)| {
                ours.as_f64()
                    .zip(sample[key.as_str()].as_f64())
                    .is_some_and(|(ours, theirs)| (ours - theirs).abs() < 1e-6)
            };
            assert_eq!(summary.as_object().unwrap().iter().filter(agrees).count(), 7, "{sample} {summary}");
        }
    }
    let summaries = data
        .join("not-captures")
        .read_dir()
        .unwrap()
        .map(|entry| refusal(std::fs::read(entry.unwrap().path()).unwrap()));
    assert_eq!(summaries.filter(|refusal| refusal.contains("summary")).count(), 2);
}
