//! What the findings make of a real program's stacks, where no other test takes its CPU.

use pacegate_testkit::games::game;
use pacegate_testkit::*;
use serde_json::{Value, json};

use crate::alone;

/// Returns the run's record of its sampling, its first finding that has a function, and the job's files.
fn play(how: &str) -> (Value, Value, Vec<String>) {
    let (lab, _machine) = (Lab::stopped(), alone());
    let config = format!(
        "[budget.sixty]\nfps = 60\nmin_seconds = 0\nmin_frames = 1\n[scenario.s]\ncommand = ['{}', '{how}']\n\
         presets = ['sixty']\nseconds = 0.1\nrepeats = 1\ncache = 'cold'",
        game("stutter")
    );
    std::fs::write(lab.path("pacegate.toml"), config).unwrap();
    let summary = Ran::of(&mut lab.command("run --output out --json --allow-disturbance")).json();
    assert_eq!(summary["outcome"], "fail", "{summary:#}");
    let record: Value = serde_json::from_str(&read(lab.path("out/runs/s/sixty-1/run.json"))).unwrap();
    let explanation =
        Ran::of(&mut lab.command("explain out/runs/s/sixty-1 --json --allow-disturbance")).json();
    let finding = explanation["findings"].as_array().unwrap().iter().find(|it| it["function"].is_string());
    let files = walkdir::WalkDir::new(lab.path("out")).sort_by_file_name().into_iter().flatten();
    let names = files.filter(|it| it.file_type().is_file()).map(|it| it.file_name().display().to_string());
    (
        record["observed"]["sampling"].clone(),
        finding.unwrap_or_else(|| panic!("{explanation:#}")).clone(),
        names.collect(),
    )
}

#[test]
#[ignore = "needs root and perf events"]
fn a_function_that_ends_in_a_tail_call_is_named() {
    let (sampling, finding, _) = play("tail");
    assert_eq!(
        json!([sampling["gaps"], finding["function"], finding["stacks"]["cause"], finding["is_estimate"]]),
        json!([[], "retry_later", "sleeping", false])
    );
}

#[test]
#[ignore = "needs perf events"]
fn a_game_that_sampling_would_slow_gets_its_function_from_an_unjudged_launch() {
    let (sampling, finding, files) = play("restless");
    assert_eq!(each(&sampling["gaps"], "kind").as_array().unwrap().last().unwrap(), "other_launch");
    assert_eq!(
        json!([finding["file"].as_str().unwrap().ends_with("stutter.c"), finding["frames"]]),
        json!([true, []])
    );
    assert_has(finding["evidence"].as_str().unwrap(), "In one more launch, which was not judged");
    assert_eq!(files.iter().filter(|name| *name == "capture.jsonl" || *name == "run.json").count(), 2);
}
