//! What the profiler and `blame` show of a run's stacks.

use pacegate_analysis::calls::Sampled;
use pacegate_analysis::view::{Lane, ViewQuery};
use pacegate_analysis::{BlameQuery, By, blame};
use pacegate_frames::capture::Capture;
use pacegate_frames::detail::Detail;
use pacegate_frames::stacks::{Cost, Slice, Stacks, StacksBuilder, State};

use crate::*;

const MAIN: &str = "libc.so.6!__libc_start_main; main src/main.c:9";

/// 100 frames of 10 ms, of which frame 50 takes 60. Only that one is kept. Its slices are each a thread, a
/// stack, a state and milliseconds, and a thread's follow each other.
fn sampled(slices: &[(&str, &str, State, f64)], adjust: impl FnOnce(&mut Stacks)) -> LoadedCapture {
    let kept = std::iter::once(50..51).collect();
    let empty =
        Stacks { interval_us: 2000, frames: 0..100, kept, frame_thread: Some(0), ..Stacks::default() };
    let mut builder = StacksBuilder::new(empty);
    let cost = |builder: &mut StacksBuilder, &(thread, stack, state, ms): &(&str, &str, State, f64)| Cost {
        thread: builder.thread_named(thread),
        stack: builder.parse(stack),
        state,
        us: (ms * 1000.0) as u64,
    };
    let draw = format!("{MAIN}; draw src/draw.c:5");
    for usual in [
        ("game", &*draw, State::Running, 990.0),
        ("pool", "libc.so.6!pthread_cond_wait", State::Blocked, 990.0),
    ] {
        let cost = cost(&mut builder, &usual);
        builder.stacks.rest.push(cost);
    }
    for slice in slices {
        let cost = cost(&mut builder, slice);
        let before = builder.stacks.slices.iter().rfind(|it| it.1.thread == cost.thread);
        builder.stacks.slices.push(Slice(before.map_or(500_000, |it| it.time_us().end), cost));
    }
    let mut stacks = builder.finish();
    stacks.slices.sort_by_key(|it| it.1.thread);
    adjust(&mut stacks);
    stacks.check().unwrap();
    let interval_ms = (0..100).map(|frame| if frame == 50 { 60.0 } else { 10.0 }).collect();
    let capture = Capture { interval_ms, ..Default::default() };
    let (verdict, _) = Criteria::default().judge(&Config::default(), &capture);
    let detail = Detail { stacks: Some(stacks), ..Default::default() };
    LoadedCapture::new(capture, detail, Setting::unwatched(verdict, Default::default()))
}

fn waiting_for_a_loader(adjust: impl FnOnce(&mut Stacks)) -> LoadedCapture {
    let slices = [
        ("loader", "load /home/ann/sdk/map.h:40; libc.so.6!read", State::Blocked, 45.0),
        ("game", &*format!("{MAIN}; draw src/draw.c:5"), State::Running, 2.0),
        ("game", &*format!("{MAIN}; draw src/draw.c:7"), State::Running, 6.0),
        ("game", &*format!("{MAIN}; draw src/draw.c:5"), State::Preempted, 2.0),
        ("game", &*format!("{MAIN}; await src/job.c:3; libc.so.6!pthread_join"), State::Blocked, 50.0),
        ("pool", "libc.so.6!pthread_cond_wait", State::Blocked, 60.0),
    ];
    sampled(&slices, adjust)
}

fn sampled_lanes(loaded: &LoadedCapture, frame: usize) -> Vec<Lane> {
    let view = loaded.view(&ViewQuery { frame: Some(frame), ..Default::default() }).unwrap();
    view.timeline.lanes.into_iter().filter(|lane| lane.is_sampled).collect()
}

fn told(lanes: &[Lane]) -> Vec<String> {
    let lane = |lane: &Lane| {
        let slices = lane.slices.iter().map(|it| {
            let text = format!("{} {}+{} {} {}", it.depth, it.start_ms, it.duration_ms, it.name, it.detail);
            text.trim_end().to_owned()
        });
        [format!("{}: {}", lane.name, lane.remark)].into_iter().chain(slices).collect::<Vec<_>>()
    };
    lanes.iter().flat_map(lane).collect()
}

#[test]
fn a_kept_frame_shows_each_thread_that_did_anything() {
    let loaded = waiting_for_a_loader(|_| ());
    let expected = [
        "game: stacks of the frame's thread: running 8.0 ms, waiting 50.0 ms, preempted 2.0 ms",
        "0 0+8 computing",
        "0 8+2 preempted",
        "0 10+50 waiting for a lock or a worker",
        "1 0+60 main src/main.c:9",
        "2 0+10 draw src/draw.c:7",
        "2 10+50 await src/job.c:3",
        "3 10+50 pthread_join libc.so.6",
        "loader: stacks of another thread: waiting 45.0 ms",
        "0 0+45 reading a file",
        "1 0+45 load map.h:40",
        "2 0+45 read libc.so.6",
        "Other threads: 1 thread with 0 ms of work in all: pool",
    ];
    assert_eq!(told(&sampled_lanes(&loaded, 50)), expected);
    assert_has(&told(&sampled_lanes(&loaded, 10)).concat(), "Stacks: kept only around slow frames");
}

#[test]
fn the_profile_gives_the_time_of_a_mean_frame_and_zooms_by_itself() {
    let loaded = waiting_for_a_loader(|_| ());
    let profile = loaded.view(&ViewQuery::default()).unwrap().profile.unwrap();
    let named = |name: &str| profile.boxes.iter().find(|it| it.name == name);
    let draw = named("draw").unwrap();
    assert_eq!((draw.ms_per_frame, draw.sampled, &*draw.place), (10.0, Some(Sampled::Own), "src/draw.c:5"));
    assert_eq!(named("reading a file").unwrap().sampled, Some(Sampled::Waiting));
    assert!(named("pool").is_none());
    let zoomed = loaded.view(&ViewQuery { zoom: Some(draw.key.clone()), ..Default::default() }).unwrap();
    assert!(zoomed.profile.unwrap().is_zoomed && !zoomed.flame.is_zoomed);
}

#[test]
fn blame_charges_a_librarys_time_to_the_function_that_calls_it() {
    let rows = |loaded: &LoadedCapture, from, to| {
        let rows = blame(&loaded.trace, &BlameQuery { by: Some(By::Function), from, to, limit: None })?.rows;
        let rows = rows.iter().map(|it| format!("{} {} {:?}", it.name, it.ms_per_frame, it.worst_frame));
        Ok::<_, String>(rows.collect::<Vec<_>>().join(", "))
    };
    let loaded = waiting_for_a_loader(|_| ());
    assert_eq!(
        rows(&loaded, None, None).unwrap(),
        "draw 10 Some(50), await 0.5 Some(50), load 0.45 Some(50)"
    );
    assert_eq!(
        rows(&loaded, Some(40), Some(60)).unwrap(),
        "await 50 Some(50), load 45 Some(50), draw 10 Some(50)"
    );
    assert_has(&rows(&loaded, Some(3), Some(4)).unwrap_err(), "kept only around slow frames");
    assert_has(&rows(&of_intervals([16.0; 9]), None, None).unwrap_err(), "has no stacks");

    let other = waiting_for_a_loader(|stacks| stacks.other_launch_ms = Some(vec![10.5; 100]));
    assert_eq!(rows(&other, None, None).unwrap(), "draw 10 None, await 0.5 None, load 0.45 None");
    assert_has(&rows(&other, Some(50), Some(50)).unwrap_err(), "another launch");
    assert_has(&told(&sampled_lanes(&other, 50)).concat(), "from another launch");
}

#[test]
fn many_threads_with_deep_stacks_make_a_small_view_and_a_smaller_stored_one() {
    let stack =
        |seed: usize| (0..200).map(|depth| format!("f{}_{depth} a.c:1;", seed % (1 + depth))).collect();
    let all: Vec<(String, String)> =
        (0..1200).map(|seed| (format!("worker {}", seed / 30), stack(seed))).collect();
    let slices: Vec<_> =
        all.iter().map(|(thread, stack)| (&**thread, &**stack, State::Running, 2.0)).collect();
    let loaded = sampled(&slices, |_| ());
    let (whole, stored) = (loaded.view(&ViewQuery::default()).unwrap(), loaded.findings().view.unwrap());
    assert_has(&told(&whole.timeline.lanes).concat(), "Other threads: 32 threads with 1920.0 ms of work");
    assert!(json!(whole).to_string().len() < 150_000 && !whole.is_abridged);
    let mut bare = stored.clone();
    bare.make_public();
    assert!(json!(stored).to_string().len() - json!(bare).to_string().len() < 14_000 && stored.is_abridged);
}
