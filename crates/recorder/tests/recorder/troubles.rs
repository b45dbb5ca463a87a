use crate::*;

#[test]
fn an_unwritable_folder_and_a_full_disk_are_reported_and_stop_nothing() {
    let bench = Bench::new();
    let recorder = bench.start(|config| config.folder("/dev/null/saved").stream_to("/dev/full"));
    record_for_player();
    play(250, 10.0);
    play(1, 80.0);
    let problems = recorder.finish().problems.join("\n");
    for expected in [
        "cannot write /dev/full: No space left",
        "cannot record into /dev/null/saved",
        "cannot save a capture in /dev/null/saved",
    ] {
        assert!(problems.contains(expected), "{problems}");
    }
}

#[test]
fn a_disk_that_hangs_costs_records_which_are_counted_and_never_holds_the_game() {
    let bench = Bench::new();
    // Opening a pipe waits for its reader.
    assert!(std::process::Command::new("mkfifo").arg(bench.path("pipe")).status().unwrap().success());
    let recorder = bench.start(|config| config.stream_to(bench.path("pipe")).ring_records(64));
    play(40, 10.0);
    for _ in 0..100_000 {
        work("busy", Category::Script, 0.0);
    }
    let pipe = bench.path("pipe");
    let reader = std::thread::spawn(move || read(&pipe));
    recorder.flush();
    play(1, 10.0);
    let lost = recorder.finish().lost_records;
    assert!(lost > 0);
    assert_eq!(reader.join().unwrap().flaws, [format!("the game's recorder lost {lost} records")]);
}

#[test]
fn unbalanced_spans_and_a_second_recorder_do_no_harm() {
    let bench = Bench::new();
    let early = span!("before the start");
    let recorder = bench.start(|config| config);
    assert_eq!(
        Recorder::start(bench.config()).finish().problems,
        ["another recorder is running in this process"]
    );
    let (outer, inner) = (span!("outer"), span!("inner"));
    std::mem::forget(span!("never ended"));
    pass(2.0);
    drop(outer);
    pass(3.0);
    drop((inner, early, Span::from_bits([u64::MAX; 3])));
    play(1, 1.0);
    let late = span!("after the end");
    drop(recorder);
    drop(late);
    assert_eq!(bench.frames()[0]["phases"], json!({"outer": 2.0, "inner": 3.0}));
}

#[test]
fn many_threads_that_come_and_go_lose_or_tear_no_record_without_counting_it() {
    const THREADS: u32 = 16;
    const SPANS: u32 = 4000;
    let bench = Bench::new();
    let recorder = bench.start(|config| config.ring_records(512));
    std::thread::scope(|scope| {
        for thread in 0..THREADS {
            scope.spawn(move || {
                let name = Name::new(&format!("t{thread}"));
                for index in 0..SPANS {
                    drop(
                        Span::begin(name, Category::from_bits(thread as u8 % 6))
                            .entity(index)
                            .args(thread.into(), f64::from(index * thread)),
                    );
                    if index % 300 == 0 {
                        std::thread::sleep(Duration::from_millis(3));
                    }
                }
            });
        }
        for _ in 0..60 {
            play(1, 1.0);
            recorder.flush();
        }
    });
    play(1, 1.0);
    let lost = recorder.finish().lost_records;

    let (frames, mut seen) = (bench.frames(), std::collections::HashSet::new());
    for span in frames.iter().flat_map(|frame| frame["spans"].as_array().unwrap()) {
        let (thread, index) =
            (span["args"][0].as_f64().unwrap() as u32, span["entity"].as_u64().unwrap() as u32);
        let whole = json!([
            format!("t{thread}"),
            Category::from_bits(thread as u8 % 6).as_str(),
            [f64::from(thread), f64::from(index * thread)]
        ]);
        assert_eq!(pick(span, "name category args"), whole);
        assert!(seen.insert((thread, index)));
    }
    let told: u64 = frames.iter().filter_map(|frame| frame["lost_records"].as_u64()).sum();
    assert_eq!((seen.len() as u64 + lost, told), (u64::from(THREADS * SPANS), lost));
    assert!(seen.len() >= THREADS as usize * 256);
}
