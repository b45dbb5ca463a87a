use crate::*;

/// The rule by which a frame of `ms` is saved, after `frames` of `usual_ms`.
fn rule(frames: usize, usual_ms: f64, ms: f64, scene: Scene) -> Option<String> {
    let bench = Bench::new();
    let recorder = bench.start(|config| config.scene(scene));
    play(frames, usual_ms);
    play(1, ms);
    recorder.finish().last_saved.map(|file| lines(&file)[0]["spike"]["rule"].as_str().unwrap().to_owned())
}

#[test]
fn each_rule_holds_just_past_its_line_and_only_after_the_warm_up() {
    let budget = || Scene::named("cave").budget(Duration::from_millis(12));
    let cases = [
        (120, 8.0, 20.0, Scene::default(), None),
        (120, 8.0, 20.001, Scene::default(), Some("above 2.5 times the median")),
        (120, 1.0, 3.0, Scene::default(), None),
        (120, 1.0, 3.001, Scene::default(), Some("above 2.5 times the median")),
        (120, 16.0, 33.0, Scene::default(), None),
        (120, 16.0, 33.001, Scene::default(), Some("above 33 ms")),
        (120, 10.0, 12.0, budget(), None),
        (120, 10.0, 12.001, budget(), Some("above the scene's budget")),
        (119, 10.0, 500.0, budget(), None),
    ];
    for (frames, usual_ms, ms, scene, expected) in cases {
        assert_eq!(
            rule(frames, usual_ms, ms, scene).as_deref(),
            expected,
            "{ms} ms after {frames} of {usual_ms}"
        );
    }
}

#[test]
fn a_spike_is_named_for_the_job_that_grew_and_says_how_to_replay_it() {
    let bench = Bench::new();
    let scene = Scene::named("forest").seed(7).replay("game --seed 7");
    let recorder = bench.start(|config| config.scene(scene).renderer("llvmpipe").chrome_traces(true));
    for index in 0..300 {
        work("render", Category::Render, 20.0);
        work("../path search", Category::Script, if index == 250 { 16.0 } else { 1.0 });
        count(name!("draws"), f64::from(index));
        play(1, 1.0);
    }
    drop(recorder);
    let [chrome, native] = &bench.saved()[..] else { panic!("{:?}", bench.saved()) };
    assert!(native.to_str().unwrap().ends_with("-path-search.jsonl"), "{native:?}");
    let header = &lines(native)[0];
    assert_eq!(
        pick(header, "scene seed replay renderer counts spike"),
        json!(["forest", 7, "game --seed 7", "llvmpipe", {"draws": 250.0}, {"frame": 179, "cause": "../path search", "rule": "above 33 ms"}])
    );
    assert_eq!(header["load_average"].as_array().unwrap().len(), 3);
    let [of_native, of_chrome] = [native, chrome].map(|file| {
        let capture = read(file);
        let jobs: Value = capture.phases.of_frame(179).collect();
        (capture.interval_ms, jobs, capture.flaws)
    });
    assert_eq!((of_native.0.len(), of_native.0[179], &of_native), (180, 37.0, &of_chrome));
}

#[test]
fn one_spike_in_ten_seconds_is_saved_and_the_newest_eight_are_kept() {
    let bench = Bench::new();
    std::fs::create_dir(bench.path("saved")).unwrap();
    std::fs::write(bench.path("saved/spike-1-of-my-own.jsonl"), "").unwrap();
    let recorder = bench.start(|config| config.chrome_traces(true));
    play(120, 10.0);
    // One every 4 s, so every third is saved.
    for index in 0..30 {
        work(&format!("job{index}"), Category::Script, 50.0);
        frame();
        play(395, 10.0);
    }
    drop(recorder);
    let names: Vec<String> = bench
        .saved()
        .iter()
        .map(|file| file.to_str().unwrap().rsplit('-').next().unwrap().to_owned())
        .collect();
    let kept =
        (6..30).step_by(3).flat_map(|index| [format!("job{index}.chrome.json"), format!("job{index}.jsonl")]);
    assert_eq!(names, ["own.jsonl".to_owned()].into_iter().chain(kept).collect::<Vec<_>>());
}

#[test]
fn a_new_scene_warms_up_again_and_a_capture_by_hand_needs_no_spike() {
    let bench = Bench::new();
    let recorder = bench.start(|config| config);
    play(200, 10.0);
    recorder.set_scene(Scene::named("cave"));
    recorder.flush();
    play(1, 900.0);
    play(130, 10.0);
    recorder.capture_now();
    recorder.flush();
    let by_hand = recorder.status().last_saved.unwrap();
    assert_eq!(
        (bench.saved(), read(&by_hand).interval_ms[49], &lines(&by_hand)[0]["scene"]),
        (vec![by_hand.clone()], 900.0, &json!("cave"))
    );

    play(1, 50.0);
    assert!(recorder.finish().last_saved.unwrap().to_str().unwrap().ends_with("-unexplained.jsonl"));
}
