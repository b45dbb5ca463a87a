//! Scripted stacks, and the function that is named from them.

use insta::assert_snapshot;
use pacegate_frames::capture::Capture;
use pacegate_frames::detail::Detail;
use pacegate_frames::stacks::{Cost, Slice, Stacks, StacksBuilder, State};

use super::*;

const FRAMES: usize = 300;
const MAIN: &str = "main m.c:5";
const USUAL: &str = "2 update m.c:20; physics p.c:9 | 2 render m.c:30; draw d.c:7";
const LIMITER: &str = "blocked 12.67 limit m.c:40; libc.so.6!nanosleep";

/// `script` gives what the frame's thread does in a frame, and then any other threads, as `NAME> STEP | STEP`.
/// A step is `[STATE] MS STACK`. A frame that has no script is an ordinary one.
fn stacks_of(script: impl Fn(usize) -> Option<String>) -> (Vec<f64>, Stacks) {
    let (frames, kept) = (0..FRAMES, Vec::from_iter(Some(0..FRAMES)));
    let stacks = Stacks { interval_us: 2000, frame_thread: Some(0), frames, kept, ..Stacks::default() };
    let (mut builder, mut intervals, mut start_us) = (StacksBuilder::new(stacks), Vec::new(), 0);
    for frame in 0..FRAMES {
        let text = script(frame).unwrap_or(format!("{USUAL} | {LIMITER}"));
        for line in text.lines() {
            let (name, steps) = line.split_once('>').unwrap_or(("game", line));
            let (thread, mut time_us) = (builder.thread_named(name.trim()), start_us);
            for step in steps.split('|').map(str::trim) {
                let (first, rest) = step.split_once(' ').unwrap();
                let (state, step) =
                    serde_json::from_value(first.into()).map_or((State::Running, step), |it| (it, rest));
                let (ms, stack) = step.split_once(' ').unwrap();
                let stack = if stack == "?" { 0 } else { builder.parse(&format!("{MAIN}; {stack}")) };
                let us = (ms.parse::<f64>().unwrap() * 1000.0).round() as u64;
                builder.stacks.slices.push(Slice(time_us, Cost { thread, stack, state, us }));
                time_us += us as i64;
            }
            intervals.extend((thread == 0).then(|| (time_us - start_us) as f64 / 1000.0));
        }
        start_us += (intervals[frame] * 1000.0).round() as i64;
    }
    builder.stacks.slices.sort_by_key(|slice| slice.1.thread);
    (intervals, builder.finish())
}

fn explained(interval_ms: Vec<f64>, stacks: Stacks) -> Explanation {
    stacks.check().unwrap();
    let capture = Capture { interval_ms, ..Capture::default() };
    let (verdict, _) = Criteria::default().judge(&Config::default(), &capture);
    let detail = Detail { stacks: Some(stacks), ..Detail::default() };
    LoadedCapture::new(capture, detail, Setting::unwatched(verdict, Default::default())).explanation().clone()
}

fn explain(script: impl Fn(usize) -> Option<String>) -> Explanation {
    let (intervals, stacks) = stacks_of(script);
    explained(intervals, stacks)
}

/// The top finding, when two frames do this after their usual work.
fn with_hitch(hitch: &str) -> pacegate_analysis::Finding {
    explain(|frame| [200, 233].contains(&frame).then(|| format!("{USUAL} | {hitch}"))).findings.remove(0)
}

#[test]
fn a_finding_names_the_function_its_line_and_its_evidence() {
    let hitch = "system_call 50 update m.c:22; load_map map.c:40; libc.so.6!fread; libc.so.6!read";
    let explanation = explain(|frame| (frame == 200).then(|| format!("{USUAL} | {hitch}")));
    let finding = &explanation.findings[0];
    assert_eq!(
        (finding.function.as_deref(), finding.file.as_deref(), finding.line),
        (Some("load_map"), Some("map.c"), Some(40))
    );
    assert_snapshot!(format!("{}\n{}\n{}", explanation.headline, finding.summary, finding.evidence), @r"
    Probably bound by the display or a limiter, frame 16.7 ms, p95 16.7 ms; 1 slow frame, most time lost to `load_map` at `map.c:40`
    `load_map` at `map.c:40` is reading a file in 1 of 1 slow frame
    Slow at 54.0 ms: frame 200. `load_map` takes 50.0 ms there. That is 100% of the lost time, from 25 samples. It is called from `update` at `m.c:22`. Its hottest call is to `fread`.
    ");
}

#[test]
fn the_owner_is_the_games_function_and_not_what_it_calls() {
    for (hitch, summary) in [
        ("50 save s.c:3; libc.so.6!memcpy", "`save` at `s.c:3` is computing"),
        ("50 save s.c:3; std::sort /usr/include/algo.h:1", "`save` at `s.c:3` is computing"),
        (
            "50 save s.c:3; spin_for u.c:1; now_ms u.c:9; libc.so.6!clock_gettime",
            "`save` at `s.c:3` is computing",
        ),
        ("50 catch_up s.c:3; update m.c:20; physics p.c:9", "`catch_up` at `s.c:3` is computing"),
        ("50 update m.c:20; physics p.c:9", "`physics` at `p.c:9` is computing"),
        (
            "20 bake s.c:3; mix u.c:1 | 2 bake s.c:4 | 28 bake s.c:3; mix u.c:1",
            "`bake` at `s.c:3` is computing",
        ),
        (
            "fault 50 grow s.c:3; libc.so.6!memset",
            "`grow` at `s.c:3` is allocating memory and taking page faults",
        ),
        ("blocked 50 retry s.c:3; Sys_Sleep u.c:1; libc.so.6!usleep", "`retry` at `s.c:3` is sleeping"),
        ("50 sky s.c:3; libGL.so.1!0x1; libLLVM-15.so.1!run", "`sky` at `s.c:3` is compiling a shader"),
        (
            "50 skin s.c:3; libGL.so.1!glTexImage2D; libc.so.6!memcpy",
            "`skin` at `s.c:3` is uploading to the GPU",
        ),
        (
            "blocked 50 pick s.c:3; libGL.so.1!glFinish; libc.so.6!futex",
            "`pick` at `s.c:3` is waiting for the GPU",
        ),
        ("blocked 50 retry; usleep; clock_nanosleep", "`retry` is sleeping"),
        ("25 save s.c:3 | preempted 40 save s.c:3", "`save` at `s.c:3` is computing"),
    ] {
        assert_eq!(with_hitch(hitch).summary, format!("{summary} in 2 of 2 slow frames"), "{hitch}");
    }
}

#[test]
fn a_wait_names_the_thread_whose_work_ended_with_it() {
    let finding = with_hitch(
        "blocked 50 query q.c:8; libc.so.6!pthread_mutex_lock | 12 update m.c:20; physics p.c:9
         audio> 66 mix_audio a.c:1
         baker> 54 rebuild n.c:77 | blocked 12 idle n.c:3; libc.so.6!pthread_cond_wait
         music> 10 decode o.c:1",
    );
    assert_eq!(
        finding.summary,
        "`rebuild` at `n.c:77` is computing on thread `baker` while `query` at `q.c:8` waits for it in 2 of 2 slow frames"
    );
}

#[test]
fn a_closure_that_a_helper_calls_does_not_make_its_function_a_helper() {
    let growing = "graft g.c:2; grow g.c:8; cheapest u.c:1; grow g.c:9";
    let explanation = explain(|frame| match frame {
        200 => Some(format!("{USUAL} | 50 {growing}")),
        201 => Some(format!("1 {growing} | {USUAL} | {LIMITER}")),
        _ => Some(format!("2 update m.c:21; cheapest u.c:1 | {USUAL} | {LIMITER}")),
    });
    assert_eq!(explanation.findings[0].function.as_deref(), Some("grow"));
}

#[test]
fn a_function_with_two_callers_owns_only_a_line_that_ordinary_frames_do_not_run() {
    let usual = "1 sky s.c:3; submit d.c:7 | 1 grass g.c:3; submit d.c:7";
    let owner = |line: u32| {
        let hitch = format!("{usual} | 50 grass g.c:3; submit d.c:{line}");
        let script = |frame| Some(if frame == 200 { hitch.clone() } else { format!("{usual} | {LIMITER}") });
        explain(script).findings.remove(0).function.unwrap()
    };
    assert_eq!([7, 9].map(owner), ["grass", "submit"]);
}

#[test]
fn background_work_that_seldom_delays_a_frame_is_not_blamed_when_it_does() {
    let explanation = explain(|frame| match frame {
        200 => Some("preempted 40 update m.c:20 | 9 update m.c:20\nadvisor> 39.9 advise a.c:2".to_owned()),
        _ => (frame % 50 == 20).then(|| format!("{USUAL} | {LIMITER}\nadvisor> 15 advise a.c:2")),
    });
    assert_eq!(explanation.findings[0].summary, "The game was preempted in 1 slow frame");
}

#[test]
fn a_wait_that_spins_names_the_worker_too() {
    let finding = with_hitch(
        "50 finish_jobs j.c:8 | 12 update m.c:20\nworker> 54 bake b.c:2 | blocked 12 libc.so.6!futex",
    );
    assert_eq!(
        (finding.function.unwrap(), finding.stacks.unwrap().waiter.unwrap().function),
        ("bake".into(), "finish_jobs".into())
    );
}

#[test]
fn slow_frames_without_stacks_do_not_make_the_limiter_look_new() {
    let late = format!("{USUAL} | blocked 60 limit m.c:40; libc.so.6!nanosleep");
    let (mut intervals, stacks) = stacks_of(|frame| [200, 233].contains(&frame).then(|| late.clone()));
    intervals.push(9000.0);
    assert_eq!(explained(intervals, stacks).findings.iter().find_map(|it| it.function.clone()), None);
}

#[test]
fn the_games_own_threads_can_take_the_frames_cpu() {
    let busy = "25 bake b.c:2 | preempted 25 bake b.c:2";
    let finding = with_hitch(&format!("preempted 46 update m.c:20\npool> {busy}\npool 2> {busy}"));
    assert_eq!(
        finding.summary,
        "`bake` at `b.c:2` on thread `pool` takes the CPU from the frame's thread in 2 of 2 slow frames"
    );
}

#[test]
fn one_thread_took_the_cpu_only_if_it_left_as_the_frames_thread_came_back() {
    let culprit = |ms: f64| {
        with_hitch(&format!("preempted 46 update m.c:20 | 9 update m.c:20\nloader> {ms} decode b.c:2"))
            .function
    };
    assert_eq!([49.9, 45.0].map(culprit), [Some("decode".to_owned()), None]);
}

#[test]
fn nobody_is_named_for_what_the_host_may_have_done() {
    let told = [
        "preempted 50 update m.c:20; physics p.c:9",
        "blocked 60 limit m.c:40; libc.so.6!nanosleep",
        "50 ? | 4 save s.c:3",
        "blocked 50 ?",
        "20 update m.c:20; physics p.c:9 | 20 render m.c:30; draw d.c:7",
    ]
    .map(with_hitch);
    assert_eq!(told.each_ref().map(|it| it.function.as_deref()), [None; 5]);
    assert_snapshot!(told.map(|it| format!("{}. {}", it.summary, it.evidence)).join("\n"), @r"
    The game was preempted in 2 slow frames. Slow at up to 54.0 ms: frames 200 and 233. In 2 frames, the frame's thread was preempted, and not by the game's own code.
    No function of the game's explains 2 slow frames. Slow at up to 64.0 ms: frames 200 and 233. In 2 frames, the frame's thread was sleeping for longer in `limit` at `m.c:40`, as it also is when the host wakes it late.
    No function of the game's explains 2 slow frames. Slow at up to 58.0 ms: frames 200 and 233. In 2 frames, the frame's thread had a CPU and gave no samples, as in the kernel or under a hypervisor.
    No function of the game's explains 2 slow frames. Slow at up to 54.0 ms: frames 200 and 233. In 2 frames, the frame's thread was waiting, and the kernel gave no stack.
    No function of the game's explains 2 slow frames. Slow at up to 44.0 ms: frames 200 and 233. In 2 frames, all that a frame does took longer, and no one function stands out.
    ");
}

#[test]
fn too_few_samples_name_nobody() {
    let (intervals, stacks) = stacks_of(|frame| (frame == 200).then(|| format!("{USUAL} | 40 save s.c:3")));
    let finding = explained(intervals, Stacks { interval_us: 10_000, ..stacks }).findings.remove(0);
    assert_eq!(finding.function, None);
    assert_eq!(
        finding.evidence,
        "Slow at 44.0 ms: frame 200. In 1 frame, there are too few samples to name a function."
    );
}

#[test]
fn each_cause_has_its_finding_and_a_rhythm_has_its_function() {
    let explanation = explain(|frame| match frame {
        155 => Some(format!("{USUAL} | 90 events e.c:1; spawn s.c:3")),
        _ => (frame % 20 == 0).then(|| format!("{USUAL} | 40 events e.c:1; collect g.c:8")),
    });
    let named =
        explanation.findings.iter().filter_map(|it| Some(format!("{} {}", it.id, it.function.as_ref()?)));
    assert_eq!(Vec::from_iter(named), ["function collect", "rhythm collect", "function spawn"]);
}

#[test]
fn a_frame_that_is_always_too_long_names_its_hottest_function() {
    let finding = explain(|_| Some(format!("{USUAL} | 30 fog f.c:4; libm.so.6!exp"))).findings.remove(0);
    assert_eq!(finding.summary, "`fog` at `f.c:4` takes 30.0 ms of every frame, computing");
}

#[test]
fn another_launchs_stacks_name_a_function_and_no_frame() {
    let (other, stacks) = stacks_of(|frame| (frame == 250).then(|| format!("{USUAL} | 50 save s.c:3")));
    let judged = Vec::from_iter((0..FRAMES).map(|frame| if frame == 200 { 54.0 } else { 16.67 }));
    let finding = explained(judged, Stacks { other_launch_ms: Some(other), ..stacks }).findings.remove(0);
    assert_eq!((finding.function.as_deref(), &finding.frames[..]), (Some("save"), &[][..]));
    assert!(
        finding.evidence.starts_with("In one more launch, which was not judged: "),
        "{}",
        finding.evidence
    );
}
