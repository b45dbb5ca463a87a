use std::path::PathBuf;

use pacegate_frames::budget::Budget;
use pacegate_frames::capture::Capture;
use pacegate_frames::gate::{Terms, judge};
use pacegate_plan::config::Config;
use pacegate_plan::criteria::Criteria;
use pacegate_soi::{ActionFixture, Expectation, frame_pacing, read_report};
use serde_json::{Value, json};

/// What the game would report of a minute of smooth frames, in which `hitches` are 45 ms long.
fn report(hitches: &[usize]) -> Value {
    let mut capture = Capture::default();
    for frame in 0..3750 {
        capture.interval_ms.push(if hitches.contains(&frame) { 45.0 } else { 16.0 });
        capture.gpu_ms.set(frame, 5.0);
    }
    json!({
        "valid": true, "frame_pacing": frame_pacing(&capture, "high"), "visible_soldiers_average": 176.5,
        "asset_counters": {"load_barrier_marked": true}, "presentation_coverage": {"fog_reveal": 2, "melee_contact": 0},
        "action_fixture": {"actions_executed": 9, "required_coverage": []}, "renderer_to_first_playable_frame_seconds": 10.5,
    })
}

fn edited(mut report: Value, edits: &[(&str, Value)]) -> Value {
    edits.iter().for_each(|(pointer, value)| *report.pointer_mut(pointer).unwrap() = value.clone());
    report
}

fn expecting<'a>(preset: &'a str, budget: &'a Budget) -> Expectation<'a> {
    Expectation {
        preset,
        budget,
        seconds: 60.0,
        overrules_game: false,
        camera_cycle: false,
        required_coverage: None,
    }
}

fn failures(expectation: &Expectation, report: &Value) -> Vec<String> {
    expectation.assess(report).failures.into_iter().map(|(_, failure)| failure).collect()
}

#[test]
fn a_report_that_claims_a_pass_is_rechecked() {
    let high = Budget::preset_or_high("high");
    let found = |report: Value, pointer: &str, value: Value| {
        let claims =
            [("/frame_pacing/passed", json!(true)), ("/frame_pacing/failures", json!([])), (pointer, value)];
        failures(&expecting("high", &high), &edited(report, &claims))
            .join("; ")
            .replace("frame-pacing budget failed; ", "")
    };
    assert_eq!(found(report(&[]), "/valid", json!(true)), "");
    assert_eq!(
        found(report(&[]), "/frame_pacing/checks/interval_p95_ms/measured", json!(99)),
        "interval_p95_ms exceeded budget"
    );
    assert_eq!(
        found(report(&[]), "/frame_pacing/checks/cpu_p95_ms/measured", json!(-1)),
        "cpu_p95_ms has a budget but was not measured"
    );
    assert_eq!(
        found(report(&[]), "/frame_pacing/elapsed_seconds", json!(3)),
        "requires at least 120 frames and 30 seconds"
    );
    assert_eq!(
        found(report(&[]), "/frame_pacing/checks/post_playable_asset_work/measured", json!(3)),
        "post_playable_asset_work exceeded budget; post-playable asset work failed or was not measured"
    );
    assert_eq!(
        found(report(&[7, 8]), "/frame_pacing/checks/longest_cluster_frames/measured", json!(1)),
        "longest_cluster_frames exceeded budget"
    );
    assert_eq!(
        found(report(&[]), "/frame_pacing/hitch_threshold_ms", json!(99)),
        "the game counts hitches above 99 ms, and the budget above 33.34 ms"
    );
    assert_eq!(
        found(report(&[]), "/frame_pacing/failures", json!(["invalid frame sample"])),
        "invalid frame sample"
    );
    assert_eq!(
        found(report(&[7]), "/frame_pacing/clusters/0/max_ms", Value::Null),
        "a cluster of the report cannot be read"
    );
    assert_eq!(found(report(&[]), "/valid", json!(1)), "runtime report is invalid");
    assert_eq!(found(report(&[]), "/frame_pacing", json!([])), "frame pacing was not measured");
    assert_eq!(failures(&expecting("high", &high), &json!([1])), ["runtime report is invalid"]);
}

#[test]
fn coverage_is_the_fixtures_and_counts_are_whole_numbers() {
    let (high, required) =
        (Budget::preset_or_high("high"), ["melee_contact", "fog_reveal"].map(String::from));
    let expectation = Expectation { required_coverage: Some(&required), ..expecting("high", &high) };
    assert_eq!(
        failures(&expectation, &report(&[])),
        ["required behaviour was never observed: melee_contact"]
    );
    let inexact = [("/action_fixture/actions_executed", json!(3.0)), ("/presentation_coverage", Value::Null)];
    assert_eq!(
        failures(&expectation, &edited(report(&[]), &inexact)),
        ["the action fixture executed no actions", "presentation coverage was not measured"]
    );
}

#[test]
fn a_budget_of_ones_own_overrules_the_games_limits_and_says_so() {
    let budget = Config::parse("[budget.high]\nlongest_cluster_frames = 2").unwrap().budget("high").unwrap();
    let (clustered, usual) = (report(&[7, 8]), expecting("high", &budget));
    assert_eq!(
        failures(&usual, &clustered),
        ["frame-pacing budget failed", "longest_cluster_frames exceeded budget"]
    );
    let found = Expectation { overrules_game: true, ..usual }.assess(&clustered);
    assert_eq!(
        (found.failures, found.notes),
        (vec![], vec!["the game's own limit on longest_cluster_frames is 1, and ours is 2".to_owned()])
    );
}

#[test]
fn what_we_cannot_recheck_is_no_pass() {
    let headline = |edits: &[(&str, Value)]| {
        let (verdict, _) =
            Criteria::default().judge(&Config::default(), &read_report(&edited(report(&[]), edits)).unwrap());
        format!("{}: {}", verdict.outcome, verdict.headline())
    };
    assert_eq!(headline(&[]), "pass: Within budget");
    assert_eq!(
        headline(&[("/action_fixture/required_coverage", json!(["melee_contact"]))]),
        "invalid: required behaviour was never observed: melee_contact"
    );
    assert_eq!(
        headline(&[("/visible_soldiers_average", json!(0))]),
        "invalid: no visible soldiers were measured"
    );
    assert_eq!(
        headline(&[("/frame_pacing/failures", json!(["invalid frame sample"]))]),
        "invalid: the game reports: invalid frame sample"
    );
    assert_eq!(
        headline(&[("/frame_pacing/passed", json!(false))]),
        "invalid: the game reports a failure, and gives no reason"
    );
}

#[test]
#[ignore = "needs PACEGATE_TEST_DATA"]
fn published_reports_fail_as_in_the_games_runner_and_are_judged_as_their_frames_are() {
    let data = PathBuf::from(std::env::var_os("PACEGATE_TEST_DATA").unwrap()).join("standard-of-iron");
    let read = |name: String| std::fs::read(data.join(name)).unwrap();
    let fixture = ActionFixture::parse(&read("benchmarks/battle_coverage.action.json".into())).unwrap();
    for name in ["camera-pass", "actions-pass", "hitches-traced", "empty-scene", "refused"] {
        let [report, cases]: [Value; 2] = ["report", "failures"]
            .map(|kind| serde_json::from_slice(&read(format!("reports/{name}.{kind}.json"))).unwrap());
        assert_eq!(cases.as_array().unwrap().len(), 4);
        for case in cases.as_array().unwrap() {
            let preset = case["requested_preset"].as_str().unwrap();
            let budget = Budget::preset_or_high(preset);
            let expectation = Expectation {
                camera_cycle: case["camera_cycle"] == true,
                required_coverage: (case["action_fixture"] == true).then_some(&fixture.required_coverage),
                ..expecting(preset, &budget)
            };
            assert_eq!(json!(failures(&expectation, &report)), case["failures"], "{name} {case}");
        }
        let Ok(reported) = read_report(&report) else { continue };
        let mut frames =
            pacegate_capture::read(&read(format!("reports/{name}.jsonl.gz"))[..], &Default::default())
                .unwrap();
        // These traces leave out a counter that stays at 0.
        frames.asset_work.declare();
        let budget = Budget::preset_or_high(frames.preset.as_deref().unwrap());
        let [of_report, of_frames] = [reported, frames].map(|capture| {
            let verdict = judge(&capture, Terms::new(&budget));
            let evidence = verdict.clusters.iter().map(|it| &it.worst_frame_evidence);
            let evidence: Vec<_> =
                evidence.map(|it| (it.frame, it.cpu_ms, it.largest_phase.clone())).collect();
            (
                verdict.checks.values().map(|check| check.passed).collect::<Vec<_>>(),
                verdict.ten_second_windows,
                evidence,
            )
        });
        assert_eq!(of_report, of_frames, "{name}");
    }
}
