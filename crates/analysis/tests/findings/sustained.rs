//! What every frame pays for.

use pacegate_frames::reason::Reason;

use crate::*;

#[test]
fn each_kind_of_cost_has_its_finding() {
    let passes = json!([
        {"name": "shadows", "track": "GPU", "start_ms": 0, "duration_ms": 15},
        {"name": "colour", "track": "GPU", "start_ms": 15, "duration_ms": 5},
    ]);
    let cases = [
        ("owl:script:14 fox:script:2 draw:render:4", json!({}), "script-hot owl"),
        ("moth:script:0.25*72 draw:render:2", json!({}), "script-many moth"),
        ("a:script:5 b:script:4 c:script:4 d:script:4 draw:render:2", json!({}), "script-many a"),
        ("solve:physics:17 owl:script:3", json!({}), "physics-heavy solve"),
        ("cull:render:18 owl:script:2", json!({"counts": {"draws": 90}}), "render-cpu cull"),
        ("submit:render:18 owl:script:2", json!({"counts": {"Draw Calls": 9000}}), "draw-bound submit"),
        ("owl:script:2", json!({"interval_ms": 20.5, "gpu_ms": 20, "spans": passes}), "gpu-pass-hot shadows"),
        ("owl:script:2", json!({"interval_ms": 20.5, "gpu_ms": 20}), "unexplained"),
        ("owl:script:2", json!({"interval_ms": 23, "cpu_ms": 22.5}), "unexplained"),
        ("owl:script:2 draw:render:1", json!({"gpu_ms": 4}), "vsync"),
        ("owl:script:9", json!({}), "script-hot owl, vsync"),
    ];
    for (jobs, keys, expected) in cases {
        let explanation = Game::steady(jobs, keys).explain();
        assert_eq!(ranking(&explanation), expected, "{jobs}");
        for finding in explanation.findings {
            assert_has(&finding.evidence, &format!("frame {}", finding.frames[0]));
            assert!(!finding.saving.is_empty() && !finding.confirm.is_empty());
        }
    }
}

#[test]
fn the_headline_names_the_bound_and_the_saving_stops_at_the_next_one() {
    let explanation = Game::steady(
        "owl:script:3.6 draw:render:1.5 solve:physics:0.5",
        json!({"interval_ms": 5.7, "gpu_ms": 3}),
    )
    .explain();
    assert_eq!(explanation.headline, "Bound by CPU, script (64%), frame 5.7 ms, p95 5.7 ms");
    assert_eq!(
        explanation.not_bound_by,
        ["GPU: 3.0 ms a frame, 53% of it", "physics: 0.5 ms a frame, 9% of it"]
    );
    assert!((explanation.findings[0].saving_ms.unwrap() - 2.7).abs() < 1e-3);
}

#[test]
fn gpu_time_that_was_not_measured_is_null_and_a_software_renderers_is_doubted() {
    let untimed = Game::steady("owl:script:2", json!({})).explain();
    assert_eq!((untimed.gpu_ms, &untimed.notes[..]), (None, &["GPU time was not measured.".to_owned()][..]));
    assert!(!untimed.not_bound_by.concat().contains("GPU"));

    let mut game =
        Game::of(300, |frame| ("owl:script:2".into(), json!({"gpu_ms": (frame % 10 == 0).then_some(8)})));
    game.header["gpu_every"] = json!(10);
    game.header["details"] = json!({"renderer": "llvmpipe (LLVM 15)"});
    let sampled = game.explain();
    assert!((sampled.gpu_ms.unwrap() - 8.0).abs() < 1e-9);
    assert_has(&sampled.notes[0], "30 of 300 frames, one in 10");
    assert_has(&sampled.notes[1], "software renderer");
}

#[test]
fn a_project_sorts_its_own_names() {
    let game = Game::steady("tick.bodies:other:20", json!({}));
    assert_eq!(ranking(&game.explain()), "script-hot tick.bodies");
    let categories = Config::parse("[categories]\nphysics = ['Tick.*']").unwrap().categories;
    let loaded =
        load_with(game.text().as_bytes(), &Choices::default(), |setting| setting.categories = categories);
    assert_eq!(ranking(loaded.explanation()), "physics-heavy tick.bodies");
}

#[test]
fn each_failed_check_says_where_to_look() {
    let mut game = Game::of(300, |frame| {
        let keys = json!({
            "gpu_ms": (frame % 2 == 0).then_some(15), "upload_bytes": if frame == 70 { 1e9 } else { 0.0 }, "asset_work": u8::from(frame == 90),
            "spans": [{"name": "fog", "track": "GPU", "start_ms": 0, "duration_ms": 15}],
        });
        (if (200..203).contains(&frame) { "owl:script:60" } else { "owl:script:15" }.into(), keys)
    });
    game.header["preset"] = json!("high");
    let pointers = game.explain().where_to_look;
    let look = |check: &str| pointers.iter().find(|it| json!(it.check) == check).map_or("", |it| &it.look_at);
    for (check, advice) in [
        ("cpu_p95_ms", "The phases of the frames that are over: `owl`"),
        ("gpu_p95_ms", "passes: `fog` 15.0 ms"),
        ("upload_max_bytes", "See frame 70."),
        ("post_playable_asset_work", "creation sites"),
        ("longest_cluster_frames", "frames 200, 201 and 202"),
        ("missing_gpu_sample_fraction", "instrumentation"),
    ] {
        assert_has(look(check), advice);
    }
    let hitch = of_intervals((0..300).map(|frame| if frame == 9 { 80.0 } else { 16.67 }));
    assert_has(
        &hitch.explanation().where_to_look[0].look_at,
        "ten-second windows and the host. See frame 9.",
    );

    let wrong_scene = |setting: &mut Setting| setting.verdict.reasons.push(Reason::wrong_scene("empty"));
    let loaded = load_with(game.text().as_bytes(), &Choices::default(), wrong_scene);
    assert_has(&loaded.explanation().where_to_look.last().unwrap().look_at, "The launch or the fixture");
}

#[test]
fn the_display_is_named_only_for_a_pace_that_it_could_set() {
    let bound = |interval: fn(f64) -> f64| {
        of_intervals((0..1200).map(f64::from).map(interval)).explanation().headline.clone()
    };
    assert_has(&bound(|frame| 16.68 + 1.5 * (frame * 2.5).sin()), "Probably bound by the display");
    assert_has(&bound(|frame| 10.0 + 0.6 * (frame / 70.0).sin()), "the bound is unknown");
    assert_has(&bound(|frame| if frame % 9.0 == 0.0 { 2.0 } else { 16.67 }), "Probably bound by the display");
    assert_has(&bound(|_| 10.1), "the bound is unknown");
}

#[test]
fn a_steady_wait_for_a_worker_is_that_workers_cost() {
    let with_worker = |ms: f64| {
        let spans = json!([{"name": "cloth", "track": "worker", "start_ms": 1, "duration_ms": ms}]);
        Game::steady("owl:script:2 join:wait:12", json!({"interval_ms": 14, "cpu_ms": 2, "spans": spans}))
            .explain()
    };
    assert_eq!(ranking(&with_worker(12.9)), "script-hot cloth");
    assert_has(&with_worker(12.9).findings[0].evidence, "waits for it in `join`");
    assert_eq!(ranking(&with_worker(8.0)), "vsync");
}

#[test]
fn only_presenting_a_frame_is_taken_for_waiting() {
    let top = |name: &str| {
        let jobs = format!("{name}:other:14");
        Game::steady(&jobs, json!({"interval_ms": 14, "cpu_ms": null})).explain().findings[0].clone()
    };
    for name in ["PresentDialogue", "swap_weapon"] {
        assert_eq!(top(name).subject.as_deref(), Some(name));
    }
    for name in ["Present", "glfwSwapBuffers", "vkQueuePresentKHR", "SDL_GL_SwapWindow"] {
        assert_eq!((top(name).id.to_string(), top(name).is_estimate), ("vsync".into(), true), "{name}");
    }
}

#[test]
fn equal_costs_are_all_told_and_few_calls_are_not_called_many() {
    let keys = json!({"interval_ms": 20, "cpu_ms": 20});
    let equal = Game::steady("owl:script:6.2 solve:physics:6.1 cull:render:6", keys.clone()).explain();
    assert_eq!(ranking(&equal), "script-hot owl, physics-heavy solve, render-cpu cull");
    let few = Game::steady("a:script:7 b:script:6 c:script:6", keys).explain();
    assert_has(&few.findings[0].summary, "Several jobs");
}

#[test]
fn work_over_its_own_budget_is_never_said_to_need_nothing() {
    let mut game = Game::steady("a:script:5 solve:physics:5 cull:render:4", json!({"gpu_ms": 2}));
    game.header["preset"] = json!("high");
    let explanation = game.explain();
    assert_has(&ranking(&explanation), "script-hot a");
    assert_has(&explanation.findings.last().unwrap().saving, "over its own budget");
    assert!(!explanation.not_bound_by.concat().contains("CPU"));
}

#[test]
fn a_change_of_pace_is_told_and_not_averaged() {
    let jobs = |frame| format!("owl:script:{}", if frame < 250 { 3 } else { 22 });
    let explanation = Game::of(600, |frame| (jobs(frame), json!({}))).explain();
    assert_has(&explanation.notes[0], "changes at frame 250, from 16.7 ms to 22.1 ms");
    assert_has(&explanation.findings[0].evidence, "22.0 ms of a 22.1 ms frame");
    assert!(explanation.findings[0].frames[0] >= 250);
}

#[test]
fn a_swap_in_which_a_software_renderer_draws_is_the_gpus_time() {
    let explanation =
        Game::steady("swap:gpu:12", json!({"interval_ms": 19, "cpu_ms": 7, "gpu_ms": 0.1})).explain();
    assert_eq!(explanation.headline, "Bound by GPU, frame 19.0 ms, p95 19.0 ms");
    assert_eq!(explanation.not_bound_by, ["CPU: 7.0 ms a frame, 37% of it"]);
}

#[test]
fn threads_side_by_side_and_lumps_of_gpu_time_are_not_taken_for_the_bound() {
    let headline =
        |text: String| load_with(text.as_bytes(), &Choices::default(), |_| ()).explanation().headline.clone();
    let header = "EVENTS,FrameTime,GameThreadTime,GPUTime,Exclusive/GameThread/Tick,Exclusive/RenderThread/Base,Exclusive/AllWorkers/Cull\n";
    let unreal = format!("{header}{}{header}[HasHeaderRowAtEnd],1\n", ",23,7,20.5,7,8.5,8\n".repeat(200));
    assert_has(&headline(unreal), "Bound by GPU");
    let rows = (0..200).map(|row| format!("g,1,0x1,16.67,{}\n", if row % 30 == 5 { 16 } else { 0 }));
    let lumps = format!(
        "Application,ProcessID,SwapChainAddress,MsBetweenPresents,MsGPUBusy\n{}",
        rows.collect::<String>()
    );
    assert_has(&headline(lumps), "Bound by the display");
}

#[test]
fn a_cap_is_told_at_its_own_rate_although_it_makes_up_for_late_frames() {
    let intervals = (0..600).map(|frame| match frame % 20 {
        7 => 56.66,
        8 => 10.0,
        _ => 33.33,
    });
    let loaded = of_intervals(intervals);
    let vsync = loaded.explanation().findings.iter().find(|it| it.id.to_string() == "vsync").unwrap();
    assert_eq!(vsync.summary, "The usual frame waits for the display or a limiter, at 30 fps");
}
