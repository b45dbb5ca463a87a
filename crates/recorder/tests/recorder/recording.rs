use tracing_subscriber::layer::SubscriberExt;

use crate::*;

#[test]
fn a_frame_has_all_that_the_game_said_of_it() {
    let bench = Bench::new();
    let recorder = bench.start(|config| config.preset("high"));
    {
        let _update = span!("update", Category::Script);
        pass(1.0);
        drop(span!("a \"wolf\"", Category::Script).entity(0).args(3.0, 0.5));
        work("collide", Category::Physics, 4.0);
        work("collide", Category::Physics, 2.0);
    }
    std::thread::Builder::new()
        .name("saver".into())
        .spawn(|| work("autosave", Category::Other, 3.0))
        .unwrap()
        .join()
        .unwrap();
    (0..2).for_each(|_| event(name!("volley")));
    count(name!("triangles"), 100.0);
    count_for(7, name!("triangles"), 20.0);
    count(name!("broken"), f64::NAN);
    input(name!("left"), 1.0);
    upload(name!("texture"), 4096);
    upload(name!("buffer"), 64);
    state_hash(0xabc);
    play(2, 6.0);
    assert_eq!(recorder.finish().lost_records, 0);

    let frames = bench.frames();
    assert_eq!(
        pick(
            &frames[0],
            "interval_ms phases events counts entity_counts input upload_bytes uploads state_hash"
        ),
        json!([
            16, {"update": 1.0, "a \"wolf\"": 0.0, "collide": 6.0}, {"volley": 2.0}, {"triangles": 120.0}, {"7": {"triangles": 20.0}},
            {"left": 1.0}, 4160.0, {"texture": 4096.0, "buffer": 64.0}, "0000000000000abc",
        ])
    );
    let spans = frames[0]["spans"].as_array().unwrap();
    assert_eq!(pick(&spans[0], "start_ms category entity args"), json!([1, "script", 0, [3.0, 0.5]]));
    assert_eq!(pick(&spans[4], "name track start_ms duration_ms"), json!(["autosave", "saver", 7, 3]));
    let capture = read(&bench.path("run.jsonl"));
    assert_eq!(
        (capture.interval_ms, capture.preset.as_deref(), capture.flaws),
        (vec![16.0, 6.0], Some("high"), vec![])
    );
    assert!(capture.cpu_ms.get(0).unwrap() > 0.0 && !capture.asset_work.is_measured());
}

#[test]
fn asset_work_counts_only_after_the_barrier() {
    let bench = Bench::new();
    let recorder = bench.start(|config| config);
    asset_work(name!("shader"));
    play(1, 16.0);
    asset_work(name!("shader"));
    pass(1.0);
    playable();
    play(1, 16.0);
    asset_work(name!("texture"));
    play(1, 16.0);
    drop(recorder);
    let work: Value = bench.frames().iter().map(|frame| pick(frame, "asset_work assets")).collect();
    assert_eq!(work, json!([[null, null], [0.0, null], [1.0, {"texture": 1.0}]]));
}

#[test]
fn gpu_times_come_late_and_for_one_frame_in_n_and_the_others_are_null() {
    let bench = Bench::new();
    let recorder = bench.start(|config| config.gpu_every(3));
    let mut queries = Vec::new();
    for _ in 0..7 {
        queries.extend(gpu_frame());
        play(1, 16.0);
        recorder.flush();
    }
    for (frame, ms) in [(queries[1], 5), (queries[1], 2), (queries[2], 4)] {
        gpu_pass(frame, name!("shadows"), Duration::from_millis(ms));
    }
    play(20, 16.0);
    recorder.flush();
    gpu_pass(queries[0], name!("too late"), Duration::from_millis(9));
    play(1, 16.0);
    drop(recorder);
    let frames = bench.frames();
    let times: Value = frames[..8].iter().map(|frame| frame.get("gpu_ms").unwrap().clone()).collect();
    assert_eq!(times, json!([null, null, null, 7.0, null, null, 4.0, null]));
    assert_eq!(pick(&frames[3]["spans"][1], "track start_ms"), json!(["GPU", 53]));
    assert_eq!(lines(&bench.path("run.jsonl"))[0]["gpu_every"], 3);
}

#[test]
fn a_gpu_time_that_comes_just_before_the_end_is_kept() {
    let bench = Bench::new();
    let recorder = bench.start(|config| config.gpu_every(1));
    let timed = gpu_frame().unwrap();
    play(1, 16.0);
    recorder.flush();
    gpu_pass(timed, name!("shadows"), Duration::from_millis(5));
    drop(recorder);
    assert_eq!(bench.frames()[0]["gpu_ms"], 5.0);
}

#[test]
fn a_players_recording_is_30_s_after_2_s_and_passes_the_gate_as_it_is() {
    let bench = Bench::new();
    let recorder = bench.start(|config| config.scene(Scene::named("Dark Wood")));
    record_for_player();
    play(125, 16.0);
    record_for_player();
    play(500, 10.0);
    recorder.flush();
    assert!(recorder.status().is_recording_for_player);
    play(3000, 10.0);
    let file = recorder.finish().last_saved.unwrap();
    assert_eq!(bench.saved(), std::slice::from_ref(&file));
    assert!(file.to_str().unwrap().ends_with("-Dark-Wood.jsonl"));
    let capture = read(&file);
    assert_eq!(capture.interval_ms, [10.0; 3001]);
    let (verdict, _) = pacegate_plan::criteria::Criteria::default().judge(&Default::default(), &capture);
    assert_eq!(verdict.headline(), "Within budget");
}

#[test]
fn a_tracing_program_gives_frames_and_named_systems() {
    let bench = Bench::new();
    let recorder = Recorder::start(bench.config());
    tracing::subscriber::with_default(
        tracing_subscriber::registry().with(Layer::new().frame_at("update")),
        || {
            // Bevy makes a system's span once, and enters it in every frame.
            let system =
                tracing::info_span!("system", name = "demo::movement", category = "Physics", entity = 4);
            for ms in [2.0, 30.0, 2.0] {
                tracing::info_span!("update").in_scope(|| {
                    system.in_scope(|| pass(ms));
                    tracing::info!(pacegate_event = "step");
                    tracing::info!("an ordinary line of the log");
                    pass(1.0);
                });
                pass(13.0);
            }
        },
    );
    drop(recorder);
    let frames = bench.frames();
    assert_eq!(
        pick(&frames[1], "phases events"),
        json!([{"update": 1.0, "system: demo::movement": 30.0}, {"step": 1.0}])
    );
    assert_eq!(pick(&frames[1]["spans"][0], "category entity"), json!(["physics", 4]));
    assert_eq!(read(&bench.path("run.jsonl")).interval_ms, [16.0, 44.0]);
}
