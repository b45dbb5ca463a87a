use crate::*;

#[test]
fn once_warm_the_frames_thread_allocates_nothing() {
    let bench = Bench::new();
    let config = Config::new()
        .folder(bench.path("saved"))
        .stream_to(bench.path("run.jsonl"))
        .gpu_every(1)
        .ring_records(256);
    let mut recorder = Recorder::start(config);
    recorder.show_overlay(true);
    let one_frame = |recorder: &mut Recorder| {
        frame();
        let _outer = span!("update", Category::Script);
        drop(Span::begin(Name::new("a known name"), Category::Physics).entity(3).args(1.0, 2.0));
        event(name!("step"));
        count_for(3, name!("contacts"), 2.0);
        input(name!("left"), 1.0);
        upload(name!("buffer"), 64);
        playable();
        asset_work(name!("mesh"));
        state_hash(1);
        gpu_pass(gpu_frame().unwrap(), name!("colour"), Duration::from_millis(1));
        assert!(recorder.overlay().is_some() && !run_is_over());
    };
    let warming = allocation_counter::measure(|| one_frame(&mut recorder));
    assert!(warming.count_total > 0);
    // Through a full ring and an empty one, with the overlay's lines changing.
    for _ in 0..6 {
        let warm = allocation_counter::measure(|| (0..500).for_each(|_| one_frame(&mut recorder)));
        assert_eq!(warm.count_total, 0);
        recorder.flush();
    }
}
