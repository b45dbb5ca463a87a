//! Which functions got slower between two builds.

use pacegate_analysis::diff::{CaptureSummary, Diff, Method, diff};
use pacegate_frames::sampling::{Gap, Sampling};
use pacegate_frames::stacks::{Cost, Stacks, StacksBuilder, State};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::*;

const FRAMES: usize = 600;
const SOLVE: &str = "main main.c:9; step world.c:20; solve physics.c:88";
const LIMITER: &str = "main main.c:12; limit pace.c:5; libc.so.6!clock_nanosleep";

/// Each cost is `[THREAD:] [blocked|preempted] STACK = MS`, in a mean frame.
fn stacks(costs: &[String]) -> Stacks {
    let mut builder =
        StacksBuilder::new(Stacks { interval_us: 2000, frames: 0..FRAMES, ..Stacks::default() });
    builder.stacks.frame_thread = Some(builder.thread_named("game"));
    for cost in costs {
        let (stack, ms) = cost.split_once(" = ").unwrap();
        let (thread, stack) = stack.split_once(": ").unwrap_or(("game", stack));
        let (state, stack) = match stack.split_once(' ') {
            Some(("blocked", stack)) => (State::Blocked, stack),
            Some(("preempted", stack)) => (State::Preempted, stack),
            _ => (State::Running, stack),
        };
        let us = (ms.parse::<f64>().unwrap() * 1000.0 * FRAMES as f64) as u64;
        let cost = Cost { thread: builder.thread_named(thread), stack: builder.parse(stack), state, us };
        builder.stacks.rest.push(cost);
    }
    builder.finish()
}

fn summary(interval_ms: impl Fn(usize) -> f64, stacks: Option<Stacks>, gaps: &[Gap]) -> CaptureSummary {
    let capture = pacegate_frames::capture::Capture {
        interval_ms: (0..FRAMES).map(interval_ms).collect(),
        ..Default::default()
    };
    let (verdict, _) = Criteria::default().judge(&Config::default(), &capture);
    let sampling = Some(Sampling { gaps: gaps.to_vec(), ..Sampling::default() });
    let setting = Setting { sampling, ..Setting::unwatched(verdict, Default::default()) };
    let detail = pacegate_frames::detail::Detail { stacks, ..Default::default() };
    CaptureSummary::of(&LoadedCapture::new(capture, detail, setting))
}

/// `SOLVE` and `LIMITER` stand for those stacks.
fn run(frame_ms: f64, costs: &[&str]) -> CaptureSummary {
    let costs: Vec<_> =
        costs.iter().map(|it| it.replace("SOLVE", SOLVE).replace("LIMITER", LIMITER)).collect();
    summary(|_| frame_ms, Some(stacks(&costs)), &[])
}

fn between(before: CaptureSummary, after: CaptureSummary) -> Diff {
    diff(&[before], &[after], Method::Once)
}

fn listed(diff: &Diff) -> String {
    let stacks = diff.stacks.as_ref().unwrap();
    let rows = stacks
        .grown
        .iter()
        .map(|it| format!("{} +{:.1} {}", it.place, it.growth_ms(), it.activity.describe()));
    stacks.problem.clone().into_iter().chain(rows).collect::<Vec<_>>().join("; ").replace('`', "")
}

/// Both builds keep their cap.
#[track_caller]
fn check(before: &[&str], after: &[&str], expected: &str) {
    assert_eq!(listed(&between(run(16.0, before), run(16.0, after))), expected);
}

#[test]
fn growth_belongs_to_the_games_own_function() {
    check(
        &["SOLVE = 2"],
        &["SOLVE = 2", "SOLVE; libc.so.6!memcpy = 3"],
        "solve at physics.c:88 +3.0 computing",
    );
    check(
        &["SOLVE = 2"],
        &["SOLVE = 2", "main main.c:10; draw draw.c:7; libGL.so.1!glTexImage2D; libc.so.6!memcpy = 1"],
        "draw at draw.c:7 +1.0 uploading to the GPU",
    );
    let spin = "main main.c:10; think ai.c:4; now_ms time.c:3";
    check(
        &["SOLVE = 2"],
        &["SOLVE = 2", &format!("{spin} = 1"), &format!("{spin}; libc.so.6!clock_gettime = 3")],
        "think at ai.c:4 +4.0 computing",
    );
    check(
        &["SOLVE = 2"],
        &["SOLVE = 2", "main main.c:3; game_time ai.c:9 = 1"],
        "game_time at ai.c:9 +1.0 computing",
    );
    check(
        &["SOLVE = 2", "llvmpipe-0: libgallium.so!raster = 4"],
        &["SOLVE = 3", "llvmpipe-0: libgallium.so!raster = 4", "llvmpipe-1: libgallium.so!raster = 5"],
        "solve at physics.c:88 +1.0 computing; [no game code in llvmpipe] +5.0 working in the graphics driver",
    );
}

#[test]
fn a_new_function_owns_the_time_of_its_helpers() {
    let replan = "main main.c:10; replan route.c:5";
    let small = (0..40).map(|it| format!("{replan}; helper{it} grid.h:1 = 0.05"));
    let after: Vec<_> =
        small.chain([format!("{replan}; solve physics.c:88 = 1"), "SOLVE = 2".into()]).collect();
    check(
        &["SOLVE = 2"],
        &Vec::from_iter(after.iter().map(String::as_str)),
        "replan at route.c:5 +3.0 computing",
    );
}

#[test]
fn the_line_is_the_one_that_grew_although_an_edit_moved_the_others() {
    let before = ["solve physics.c:10 = 4", "solve physics.c:11 = 1"];
    let after = ["solve physics.c:12 = 4.1", "solve physics.c:13 = 0.9", "solve physics.c:10 = 2"];
    check(&before, &after, "solve at physics.c:10 +2.0 computing");
    check(
        &before,
        &["solve physics.c:10 = 4", "solve physics.c:11 = 3.9"],
        "solve at physics.c:11 +2.9 computing",
    );
}

#[test]
fn only_the_waits_that_are_news_count() {
    let usual = ["SOLVE = 6", "blocked LIMITER = 10"];
    let lock = "blocked main main.c:9; join_jobs jobs.c:30; libc.so.6!pthread_cond_wait";
    for (wait, expected) in [
        (lock, "join_jobs at jobs.c:30 +3.0 waiting for a lock or a worker"),
        ("blocked main main.c:9; load map.c:40; libc.so.6!read", "load at map.c:40 +3.0 reading a file"),
        ("blocked main main.c:9; ponder ai.c:2; libc.so.6!usleep", "ponder at ai.c:2 +3.0 sleeping"),
        ("preempted SOLVE", ""),
        ("worker 1: blocked idle jobs.c:9; libc.so.6!pthread_cond_wait", ""),
    ] {
        let waiting = ["SOLVE = 6", "blocked LIMITER = 7", &format!("{wait} = 3")];
        check(&usual, &waiting, expected);
        check(&waiting, &usual, "");
    }
    // A faster game has more of its frame to wait out.
    check(&usual, &["SOLVE = 2", "blocked LIMITER = 14"], "");
    check(&["SOLVE = 16"], &usual, "");
    check(&["SOLVE = 6", &format!("{lock} = 10")], &["SOLVE = 2", &format!("{lock} = 14")], "");
    let swap = |ms: f64| {
        run(6.0 + ms, &["SOLVE = 6", &format!("blocked swap gl.c:3; libGL.so.1!glXSwapBuffers = {ms}")])
    };
    assert_eq!(listed(&between(swap(10.0), swap(16.0))), "swap at gl.c:3 +6.0 waiting for the GPU");
}

#[test]
fn work_that_goes_by_the_clock_does_not_grow_because_frames_are_fewer() {
    let game =
        |ms: f64| run(ms, &[&format!("SOLVE = {ms}"), &format!("audio: mix sound.c:5 = {}", ms / 10.0)]);
    assert_eq!(listed(&between(game(10.0), game(20.0))), "solve at physics.c:88 +10.0 computing");
}

#[test]
fn identical_builds_list_nothing_and_a_real_change_stands_out_of_the_same_noise() {
    let mut random = StdRng::seed_from_u64(1);
    // Sixty functions of up to 2 ms, each with its samples' noise and with 5% from run to run.
    let mut noisy = |factor: f64| {
        let mut cost = |function: i32| {
            let ms = 2.0 * 0.9f64.powi(function) * if function == 3 { factor } else { 1.0 };
            let mut normal = || (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
            let ms = ms * (1.0 + 0.05 * normal()) + normal() * (ms * 2.0 / FRAMES as f64).sqrt();
            format!("main main.c:1; f{function} f.c:1 = {}", ms.max(0.0))
        };
        summary(|_| 16.0, Some(stacks(&(0..60).map(&mut cost).collect::<Vec<_>>())), &[])
    };
    let mut grown = |runs: usize, factor: f64| {
        let [before, after] =
            [1.0, factor].map(|factor| (0..runs).map(|_| noisy(factor)).collect::<Vec<_>>());
        let grown = diff(&before, &after, Method::Once).stacks.unwrap().grown;
        grown.into_iter().map(|it| it.place.function).collect::<Vec<_>>()
    };
    for runs in [1, 2, 3, 4, 8] {
        let alarms = (0..20).filter(|_| !grown(runs, 1.0).is_empty()).count();
        assert!(alarms <= 1, "{alarms} of 20 with {runs} runs a side");
        assert_eq!(grown(runs, 2.0), ["f3"], "{runs} runs a side");
    }
    // One run's mishap is not the build's doing.
    let side =
        |spike_ms: f64| [0.0, 0.0, 0.0, spike_ms].map(|ms| run(16.0, &[&format!("SOLVE = {}", 2.0 + ms)]));
    assert_eq!(listed(&diff(&side(0.0), &side(8.0), Method::Once)), "");
}

#[test]
fn stacks_that_are_not_alike_are_not_compared() {
    let with = |gap: Gap| summary(|_| 16.0, Some(stacks(&[format!("{SOLVE} = 2")])), &[gap]);
    for (before, why) in [
        (summary(|_| 16.0, None, &[]), "the first side has no stacks"),
        (run(16.0, &["game+0x1a20 = 2"]), "the first side has no symbols"),
        (with(Gap::NoWaits { paranoid: None }), "only some of the runs"),
    ] {
        assert_has(&listed(&between(before, run(16.0, &["SOLVE = 9"]))), why);
    }
    assert_eq!(between(summary(|_| 16.0, None, &[]), summary(|_| 16.0, None, &[])).stacks, None);
    // Code without symbols lies at other addresses in each build.
    check(&["game+0x1a20 = 2"], &["game+0x1b40 = 2"], "");
    let stripped = between(run(16.0, &["game+0x1a20 = 2"]), run(16.0, &["game+0x1b40 = 5"]));
    assert_eq!((listed(&stripped).as_str(), stripped.blamed_function()), ("[game] +3.0 computing", None));
}

#[test]
fn a_run_that_was_hardly_sampled_has_more_noise() {
    let game = |ms: f64, paused: f64| {
        summary(|_| 16.0, Some(stacks(&[format!("{SOLVE} = {ms}")])), &[Gap::Paused { seconds: paused }])
    };
    assert_has(&listed(&between(game(2.0, 0.1), game(3.0, 0.1))), "solve");
    let paused = between(game(2.0, 9.12), game(3.0, 0.1));
    assert_eq!(listed(&paused), "");
    assert_has(&paused.notes.join(" "), "as little as 5% of a run");
}

#[test]
fn the_owner_is_the_function_that_grew_and_not_the_largest() {
    let game = |ms: f64| run(12.0 + ms, &["main main.c:10; draw draw.c:7 = 12", &format!("SOLVE = {ms}")]);
    let diff = between(game(2.0), game(10.0));
    assert_eq!((diff.owner.as_deref(), diff.new_findings.len()), (Some("solve"), 0));
}

#[test]
fn the_flame_graph_shows_where_the_growth_lies() {
    let diff = between(
        run(16.0, &["SOLVE = 2", "main main.c:10; draw draw.c:7 = 4", "blocked LIMITER = 10"]),
        run(
            16.0,
            &[
                "SOLVE = 2",
                "SOLVE; libm.so.6!sin = 5",
                "main main.c:10; draw draw.c:7 = 2",
                "blocked LIMITER = 7",
            ],
        ),
    );
    let lines = diff.stacks.unwrap().flame.into_iter().map(|it| {
        format!(
            "{}{} {:.0} {:.0} +{:.0} {}",
            " ".repeat(it.depth),
            it.name,
            it.before_ms,
            it.after_ms,
            it.added_ms,
            it.direction
        )
    });
    assert_eq!(
        lines.collect::<Vec<_>>(),
        [
            "The frame's thread 6 9 +5 worse",
            " main 6 9 +5 worse",
            "  draw 4 2 +0 better",
            "  step 2 7 +5 worse",
            "   solve 2 7 +5 worse",
            "    sin 0 5 +5 worse"
        ]
    );
}

#[test]
fn a_large_profile_is_cut_down_and_keeps_its_functions_times() {
    let game = |solve_ms: f64| {
        let deep = (0..100).map(|depth| format!("d{depth} d.c:1; ")).collect::<String>();
        let many = (0..5000).map(|it| format!("c{it} c.c:1; solve physics.c:88 = {}", solve_ms / 5000.0));
        let costs: Vec<_> = many.chain([format!("{deep}leaf d.c:2 = 1")]).collect();
        summary(|_| 16.0, Some(stacks(&costs)), &[])
    };
    assert!(serde_json::to_vec(&game(5.0)).unwrap().len() < 300_000);
    let diff = between(game(5.0), game(10.0));
    assert_eq!(listed(&diff), "solve at physics.c:88 +5.0 computing");
    let flame = diff.stacks.unwrap().flame;
    assert!(flame.len() <= 300 && flame.iter().any(|it| it.name == "leaf" && it.depth < 30));
    assert!(flame.windows(2).all(|pair| pair[1].depth <= pair[0].depth + 1));
}

#[test]
fn the_blame_prefers_a_touched_file_when_it_is_close() {
    let told = |mix_ms: f64, touched: &str| {
        let mix = format!("main main.c:11; mix sound.c:5 = {mix_ms}");
        let mut diff = between(run(16.0, &["SOLVE = 2"]), run(16.0, &["SOLVE = 6", &mix]));
        assert!(diff.files().contains(touched));
        diff.mark_touched(vec![touched.to_owned()]);
        diff.blamed_function().unwrap().tell_briefly()
    };
    let solve = "`solve` now takes 6.0 ms a frame, up from 2.0 ms, and is computing.";
    assert_eq!(told(1.0, "sound.c"), solve);
    assert_eq!(
        told(3.0, "sound.c"),
        "`mix` now takes 3.0 ms a frame, up from 0 ms, and is computing. The commit changed its file."
    );
    assert_eq!(
        told(3.0, "world.c"),
        format!("{solve} The commit changed the file of its caller, `step` at `world.c:20`.")
    );
}

/// A run in which `load` makes every hundredth frame slow, with a finding of this kind for it.
fn stuttering(id: &str, line: u32, solve_ms: f64) -> CaptureSummary {
    let load = format!("blocked main main.c:9; load map.c:{line}; libc.so.6!read = 0.5");
    let stacks = stacks(&[format!("{SOLVE} = {solve_ms}"), load]);
    let mut run = json!(summary(|frame| if frame % 100 == 50 { 66.0 } else { 16.0 }, Some(stacks), &[]));
    let place = json!({ "function": "load", "file": "map.c", "line": line });
    run["findings"] = json!([{
        "id": id, "subject": "load", "summary": "", "evidence": "", "frames": [], "saving": "", "lost_ms": 300,
        "confirm": "", "is_estimate": false, "function": "load", "file": "map.c", "line": line,
        "stacks": { "cause": "reading-file", "thread": "game", "share": 1, "samples": 150, "stack": [place] },
    }]);
    serde_json::from_value(run).unwrap()
}

#[test]
fn a_functions_stutter_is_followed_across_builds() {
    let stutters = [stuttering("function", 40, 4.0), stuttering("rhythm", 40, 4.0)];
    let calm = || [0, 1].map(|_| run(16.0, &["SOLVE = 2"]));
    // It is named before a function that grew more in a mean frame.
    let blamed = diff(&calm(), &stutters, Method::Once).blamed_function().unwrap();
    assert_eq!(blamed.tell(), "In the new slow frames, `load` at `map.c:40` is reading a file.");

    let fix = diff(&stutters, &calm(), Method::Once).findings.remove(0);
    let found = json!([fix.answer, fix.function, fix.file, fix.line]);
    assert_eq!(found, json!(["confirmed", "load", "map.c", 40]));
    assert_has(&fix.evidence, "`load` fell from 0.5 ms to 0 ms a frame");

    let moved = diff(&stutters, &[stuttering("function", 47, 4.0)], Method::Once);
    assert_eq!(
        (moved.findings[0].answer.to_string().as_str(), moved.new_findings.len()),
        ("not confirmed", 0)
    );
}
