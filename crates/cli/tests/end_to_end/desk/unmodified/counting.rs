//! Our counts against the games' own, and their pictures with and without us.

use std::process::Command;

use serde_json::{Value, json};

use super::*;
use pacegate_testkit::games::{GL_GAMES, game};

const VALIDATED: &str = "VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation \
                         VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT";

fn own_counts(run: &Run, file: &str) -> Vec<Value> {
    json_lines(run.folder.path().join(file))
}

#[track_caller]
fn assert_same_counts(run: &Run) {
    let keys = ["draws", "allocations", "shader_compiles", "pipeline_compiles"];
    let ours =
        run.frames().into_iter().map(|it| json!([it["upload_bytes"], keys.map(|key| &it["counts"][key])]));
    let own =
        own_counts(run, "counts").into_iter().map(|it| json!([it["upload_bytes"], keys.map(|key| &it[key])]));
    assert_eq!(ours.collect::<Vec<_>>(), own.collect::<Vec<_>>());
}

/// With a second window, and a first one that is made anew on the way.
fn check(name: &str, api: &str, variables: &str) -> Run {
    let command = format!("{} --frames 200 --windows 2 --remake-at 50", game(name));
    let run = play(&format!("{variables} {command} --counts counts"), "end = 'exit'");
    assert_eq!(run.assert_measured().frames().len(), 200, "{name}");
    assert_same_counts(&run);
    let details = &run.verdict["details"];
    assert_eq!(json!([details["api"], details["program"], details["size"]]), json!([api, name, "96x48"]));

    let bare = play(&format!("{command} --counts counts"), "capture = 'file'");
    assert_eq!(own_counts(&run, "counts"), own_counts(&bare, "counts"), "{name} drew other pictures");
    // The first frame of each context and the last few are never timed.
    let timed = |key: &str| run.frames().iter().filter(|frame| frame[key].is_f64()).count();
    assert!(
        timed("gpu_ms") > 150 && timed("cpu_ms") == 199,
        "{name}: {} {}",
        timed("gpu_ms"),
        timed("cpu_ms")
    );
    run
}

#[test]
fn every_way_to_opengl_is_counted_exactly_and_draws_the_same() {
    for name in GL_GAMES {
        check(name, if name == "egl" { "EGL" } else { "GLX" }, "");
    }
}

#[test]
fn vulkan_is_counted_exactly_and_stays_valid() {
    let run = check("vulkan", "Vulkan", &format!("{VALIDATED} VK_LOADER_DEBUG=layer"));
    let log = read(run.artifact("game.log"));
    assert_has(&log, "Inserted device layer \"VK_LAYER_KHRONOS_validation\"");
    assert!(!log.contains("Validation Error") && !log.contains("Validation Warning"), "{log}");
}

#[test]
fn a_killed_game_loses_no_finished_frame() {
    for name in ["glx-proc", "vulkan"] {
        let run = run(&[&game(name), "--crash-at", "37", "--counts", "counts"], "end = 'exit'");
        assert_eq!(run.told(), "invalid: the game crashed with signal 9 (SIGKILL)");
        assert_eq!(run.frames().len(), 37);
        assert_same_counts(&run);
    }
}

#[test]
fn another_preloaded_library_keeps_its_rtld_next() {
    let keys = format!("end = 'exit'\nenv = {{ LD_PRELOAD = '{}' }}", game("next.so"));
    assert_eq!(run(&[&game("glx-dlsym")], &keys).assert_measured().frames().len(), 60);
}

#[test]
fn the_cap_holds_every_frame_and_is_no_cpu_time() {
    let run = run(&[&game("egl"), "--frames", "12"], "end = 'exit'\nfps_limit = 5");
    let sum = |key: &str| run.frames()[1..].iter().map(|frame| frame[key].as_f64().unwrap()).sum::<f64>();
    let waits = run.frames().into_iter().skip(1).flat_map(|frame| frame["spans"].as_array().unwrap().clone());
    let capped_ms: f64 =
        waits.filter(|it| it["name"] == "fps_limit").map(|it| it["duration_ms"].as_f64().unwrap()).sum();
    assert!(sum("interval_ms") >= 11.0 * 200.0);
    assert!(capped_ms > 0.0 && sum("cpu_ms") + capped_ms <= sum("interval_ms"));
}

/// Versioned imports would tie it to the glibc that it was built on, and `abort` would mean that it can panic.
#[test]
fn the_library_needs_only_what_an_old_glibc_has() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), pacegate_inject::LIBRARY).unwrap();
    let listed = Ran::of(
        Command::new("nm").args(["--dynamic", "--undefined-only", "--format=just-symbols"]).arg(file.path()),
    );
    let since_2_10 = "__cxa_at_quick_exit __register_atfork bcmp clock_gettime dladdr dlerror dlopen dlvsym getenv memcmp memcpy memmove \
                       memset on_exit program_invocation_name stdout strlen";
    let others: Vec<_> =
        listed.stdout.lines().filter(|name| !since_2_10.split(' ').any(|it| it == *name)).collect();
    assert!(listed.stdout.contains("dlvsym") && others.is_empty(), "{others:?}");
}
