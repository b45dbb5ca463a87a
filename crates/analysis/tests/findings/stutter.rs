//! What owns the slow frames.

use pacegate_analysis::FindingId;
use pacegate_hardware::timeline::{Cause, Clock, Disturbance, Timeline};

use crate::*;

const SLOW: [usize; 3] = [50, 123, 260];
const USUAL: &str = "draw:render:4 path:script:0.5";

fn with_slow_frames(jobs: &str, keys: Value) -> Game {
    Game::of(
        300,
        |frame| if SLOW.contains(&frame) { (jobs.into(), keys.clone()) } else { (USUAL.into(), json!({})) },
    )
}

#[test]
fn each_kind_of_stutter_has_its_finding() {
    let worker = json!([{"name": "bake", "track": "worker", "start_ms": 4.2, "duration_ms": 35}]);
    let background = json!([{"name": "autosave", "track": "worker", "start_ms": -30, "duration_ms": 90}]);
    let cases = [
        ("draw:render:4 path:script:40", json!({}), "spike-owner path"),
        // The gate lets 26 ms by, and a player feels it.
        ("draw:render:4 path:script:22", json!({}), "spike-owner path"),
        ("draw:render:4 paint:other:40", json!({"asset_work": 1}), "asset-work paint"),
        ("draw:render:40", json!({"upload_bytes": 3e7, "uploads": {"texture": 3e7}}), "upload-burst texture"),
        ("draw:render:4 join:wait:36", json!({"cpu_ms": 4, "spans": worker}), "spike-owner bake"),
        (USUAL, json!({"interval_ms": 45}), "unexplained"),
        (USUAL, json!({"interval_ms": 45, "spans": background}), "unexplained"),
        // The job was open, but the thread was not running.
        ("draw:render:40 path:script:0.5", json!({"cpu_ms": 4.5}), "unexplained"),
    ];
    for (jobs, keys, expected) in cases {
        let explanation = with_slow_frames(jobs, keys).explain();
        assert_eq!(ranking(&explanation), format!("{expected}, vsync"), "{jobs}");
        assert_eq!(explanation.findings[0].frames, SLOW);
    }
}

#[test]
fn the_owner_is_the_job_that_grew_and_not_the_biggest_or_its_parent() {
    let game = Game::of(300, |frame| {
        let path_ms = if SLOW.contains(&frame) { 11.0 } else { 0.5 };
        let parent = json!([{"name": "update", "start_ms": 0, "duration_ms": 12.05 + path_ms}]);
        (
            format!("draw:render:12 path:script:{path_ms}"),
            json!({"spans": parent, "interval_ms": 16.0 + path_ms}),
        )
    });
    let explanation = game.explain();
    assert_has(&ranking(&explanation)[..16], "spike-owner path");
    assert_has(&explanation.findings[0].evidence, "`path` grows from 0.5 ms to 11.0 ms");
    assert_eq!(explanation.worst_frames[0].largest_job.as_deref(), Some("draw"));
}

#[test]
fn a_long_wait_is_a_slow_frames_largest_job_and_the_wait_for_the_display_is_not() {
    let largest = |jobs| with_slow_frames(jobs, json!({})).explain().worst_frames[0].largest_job.clone();
    assert_eq!(largest("draw:render:4 fence:wait:326").as_deref(), Some("fence"));
    assert_eq!(largest("draw:render:10 path:script:9 present:wait:14").as_deref(), Some("draw"));
}

#[test]
fn the_host_is_blamed_only_for_what_lines_up_with_it() {
    let ranked = |game: &Game, frames: &[usize]| {
        let start = |frame: usize| {
            game.frames[..frame].iter().map(|it| it["interval_ms"].as_f64().unwrap() / 1e3).sum::<f64>()
        };
        let disturbance = |&frame: &usize| Disturbance {
            cause: Cause::ForeignCpu,
            detail: "other programs used 2 cores".into(),
            from_seconds: start(frame) - 0.1,
            to_seconds: start(frame) + 0.1,
            culprits: Vec::new(),
        };
        let disturbances = frames.iter().map(disturbance).collect();
        let timeline = Timeline {
            clock: Clock::Capture,
            launched_ns: 0,
            enforced: true,
            frames_end_seconds: None,
            max_foreign_cores: 1.0,
            samples: Vec::new(),
            usage: Vec::new(),
            disturbances,
        };
        ranking(
            load_with(game.text().as_bytes(), &Choices::default(), |it| it.timeline = Some(timeline))
                .explanation(),
        )
    };
    let descheduled = with_slow_frames("draw:render:4 path:script:40", json!({"cpu_ms": 4.5}));
    assert_eq!(ranked(&descheduled, &SLOW), "host-contention foreign CPU, vsync");
    assert_eq!(ranked(&descheduled, &[200]), "unexplained, vsync");
    let computing = with_slow_frames("draw:render:4 path:script:40", json!({}));
    assert_eq!(ranked(&computing, &SLOW), "spike-owner path, vsync");
    let mut untimed = computing;
    untimed.frames.iter_mut().for_each(|frame| frame["cpu_ms"] = Value::Null);
    let throughout: Vec<usize> = (0..untimed.frames.len()).step_by(5).collect();
    assert_eq!(ranked(&untimed, &throughout), "spike-owner path, vsync");
}

#[test]
fn a_small_spike_follows_the_cost_that_left_it_no_room_and_a_hitch_does_not() {
    for (path_ms, expected) in
        [(10, "script-hot owl, spike-owner path"), (30, "spike-owner path, script-hot owl")]
    {
        let jobs = |frame| {
            format!("owl:script:15.5 path:script:{}", if SLOW.contains(&frame) { path_ms } else { 0 })
        };
        assert_has(&ranking(&Game::of(300, |frame| (jobs(frame), json!({}))).explain()), expected);
    }
}

#[test]
fn frames_that_fail_a_percentile_get_an_owner_however_mild_they_are() {
    let jobs = |frame| format!("draw:render:4 path:script:{}", if frame % 10 == 3 { 17 } else { 1 });
    let explanation = Game::of(600, |frame| (jobs(frame), json!({}))).explain();
    assert_eq!(ranking(&explanation), "spike-owner path, rhythm path, vsync");
}

#[test]
fn phases_and_spans_add_up_unless_they_cannot_share_a_thread() {
    let mut mixed = with_slow_frames("draw:render:4 path:script:40", json!({"interval_ms": 46}));
    for frame in &mut mixed.frames {
        frame["phases"] = json!({"audio": 0.3});
    }
    assert_has(&ranking(&mixed.explain()), "spike-owner path");

    let background = json!([{"name": "autosave", "track": "worker", "start_ms": -30, "duration_ms": 90}]);
    let game = Game::of(300, |frame| {
        let slow = json!({"interval_ms": 45, "cpu_ms": null, "phases": {"draw": 4}, "spans": background});
        let usual = json!({"interval_ms": 16.67, "cpu_ms": null, "phases": {"draw": 4}});
        (String::new(), if SLOW.contains(&frame) { slow } else { usual })
    });
    assert_eq!(ranking(&game.explain()), "unexplained, vsync");
}

#[test]
fn jobs_that_grow_together_get_one_finding_and_one_rhythm() {
    let jobs = |frame: usize| {
        let ms = |job: usize| if frame % 60 == 30 { 6 + (frame / 60 + job) % 5 } else { 1 };
        (0..5).map(|job| format!("job{job}:script:{} ", ms(job))).collect::<String>()
    };
    let explanation = Game::of(1260, |frame| (jobs(frame), json!({}))).explain();
    assert_eq!(ranking(&explanation), "spike-owner job4, rhythm job4, vsync");
    assert_has(&explanation.findings[0].evidence, "It is not alone");
    assert_eq!(explanation.findings[1].period_frames, Some(60));
}

#[test]
fn an_asset_is_not_blamed_for_a_job_that_is_slow_without_it() {
    let mut game = with_slow_frames("draw:render:4 path:script:40", json!({}));
    game.frames[SLOW[1]]["asset_work"] = json!(1);
    let explanation = game.explain();
    assert_eq!(ranking(&explanation), "spike-owner path, asset-work, vsync");
    assert_eq!(explanation.findings[0].frames, SLOW);
}

#[test]
fn a_job_that_only_some_frames_record_has_not_grown() {
    let explanation = Game::of(600, |frame| {
        let keys = if [90, 231, 402].contains(&frame) { json!({"interval_ms": 35}) } else { json!({}) };
        (if frame % 3 == 0 { "owl:script:2 audit:other:10" } else { "owl:script:2" }.into(), keys)
    });
    let findings = explanation.explain().findings;
    assert!(findings.iter().all(|it| it.id != FindingId::SpikeOwner), "{findings:?}");
}

#[test]
fn unexplained_freezes_rank_above_one_slow_frame_with_an_owner() {
    let game = Game::of(900, |frame| match frame {
        70 => ("owl:script:28".into(), json!({})),
        _ if frame * frame % 211 < 4 => ("owl:script:2".into(), json!({"interval_ms": 200})),
        _ => ("owl:script:2".into(), json!({})),
    });
    assert_has(&game.explain().findings[0].summary, "No span of work explains");
}

#[test]
fn one_frame_whose_phases_do_not_fit_costs_no_other_its_spans() {
    let game = Game::of(300, |frame| {
        let jobs = if [50, 170, 233].contains(&frame) { "search:script:60" } else { "search:script:2" };
        (jobs.into(), json!({"phases": {"audio": if frame == 9 { 30 } else { 0 }}}))
    });
    assert_has(&game.explain().headline, "most time lost to `search`");
}

#[test]
fn of_two_jobs_that_grow_together_the_larger_growth_is_named() {
    for usual_ms in [2, 6, 9] {
        let game = Game::of(600, |frame| match frame % 40 {
            7 => (format!("render:render:{} search:script:5", usual_ms + 10), json!({"interval_ms": 33.4})),
            _ => (format!("render:render:{usual_ms}"), json!({})),
        });
        assert_has(&game.explain().headline, "most time lost to `render`");
    }
}
