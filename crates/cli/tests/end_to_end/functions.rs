//! The function behind a stutter, wherever a run is told of.

use std::fs;

use pacegate_frames::stacks::{Cost, Slice, Stacks, StacksBuilder, State};
use pacegate_plan::run::STACKS_FILE;
use pacegate_testkit::studio::Studio;
use pacegate_testkit::*;
use serde_json::{Value, json};

const SLOW_FRAMES: [usize; 3] = [31, 90, 127];
const HOST_FOLDER: &str = "/home/someone/sdk";

/// Commits a game whose `load_map`, in `file`, adds 50 ms to some of its 200 frames.
fn commit_a_stutter(repo: &Repo, file: &str) -> String {
    let kept = std::iter::once(0..200).collect();
    let empty =
        Stacks { interval_us: 2000, frames: 0..200, kept, frame_thread: Some(0), ..Stacks::default() };
    let mut builder = StacksBuilder::new(empty);
    let thread = builder.thread_named("game");
    let draw = builder.parse("main src/main.c:9; <b>draw src/draw.c:5");
    let load = builder.parse(&format!(
        "main src/main.c:12; tick {HOST_FOLDER}/tick.h:3; load_map {file}:40; libc.so.6!read"
    ));
    let (mut trace, mut clock_us) = (format!("{}\n", json!({"format": "pacegate-trace/1"})), 0);
    for frame in 0..200 {
        let load = SLOW_FRAMES.contains(&frame).then_some((load, State::Blocked, 50_000));
        trace += &format!("{}\n", json!({"interval_ms": if load.is_some() { 66 } else { 16 }}));
        for (stack, state, us) in [(draw, State::Running, 16_000)].into_iter().chain(load) {
            builder.stacks.slices.push(Slice(clock_us, Cost { thread, stack, state, us }));
            clock_us += us as i64;
        }
    }
    fs::write(repo.path.join(STACKS_FILE), pacegate_capture::stacks::write(&builder.finish()).unwrap())
        .unwrap();
    let game = "cp run.jsonl \"$PACEGATE_CAPTURE\"";
    repo.write("run.jsonl", &trace).game(game).commit("Load maps late")
}

#[test]
fn a_red_check_the_terminal_the_page_and_the_exports_name_the_function() {
    let Studio { lab, github, repo, .. } = &Studio::new(Lab::scripted());
    let sha = commit_a_stutter(repo, "src/map.c");
    let submitted = lab.cli("submit game --ref main --wait");
    assert_eq!(submitted.code, 1);
    for part in
        ["`load_map` at `src/map.c:40`", "Cause: Reading a file, on the thread `game`", "Stack: `read`"]
    {
        assert_has(&submitted.stdout, part);
        assert_has(&lab.cli("explain run:1").stdout, part);
    }

    let link = format!("{}/studio/game/blob/{sha}/src/map.c#L40", github.url);
    let report = lab.api("jobs/1/report");
    let below_title = report["summary"].as_str().unwrap().lines().nth(2).unwrap();
    assert_has(below_title, &format!("` load_map ` at [` src/map.c:40 `]({link})"));

    let page = lab.page("/runs/1?frame=90");
    for part in
        [&*link, "‖ reading a file", "id=\"profile\"", "format=firefox", "Stacks were sampled every 2 ms"]
    {
        assert_has(&page, part);
    }
    assert!(!page.contains("<b>draw"));
    let blamed = lab.cli("blame run:1 --by function --from 90 --to 90").stdout;
    assert_has(
        &blamed,
        "load_map (on game, reading a file)\n    `read` ← `load_map` at `src/map.c:40` ← `tick`",
    );

    let export = |flags: &str| lab.cli(&format!("export run:1 {flags}")).stdout;
    let events = serde_json::from_str::<Value>(&export("--format perfetto")).unwrap()["traceEvents"].take();
    let loads: Vec<_> = events.as_array().unwrap().iter().filter(|it| it["name"] == "load_map").collect();
    assert_eq!((loads.len(), &loads[0]["ts"], &loads[0]["dur"]), (3, &json!(512_000.0), &json!(50_000.0)));
    let profile: Value = serde_json::from_str(&export("--format firefox")).unwrap();
    assert_eq!(profile["threads"][0]["markers"]["length"], 200);
    for track in profile["threads"].as_array().unwrap() {
        let weights = track["samples"]["weight"].as_array().unwrap().iter();
        assert_eq!(weights.map(|ms| ms.as_f64().unwrap()).sum::<f64>(), 3350.0);
    }
    for format in ["perfetto", "firefox"] {
        let [plain, redacted] = ["", "--redact"].map(|flag| export(&format!("--format {format} {flag}")));
        for secret in ["load_map", "map.c", "libc", HOST_FOLDER] {
            assert!(plain.contains(secret) && !redacted.contains(secret), "{secret} for {format}");
        }
    }
}

#[test]
fn the_public_learns_the_function_and_neither_a_hosts_folder_nor_the_stacks() {
    let mut lab = Lab::without_hosts();
    let mut server = lab.command("server --public-read");
    server.env("DATABASE_URL", lab.database_url());
    assert!(lab.stop());
    lab.launch(server);
    lab.add_scripted_host("rig");
    commit_a_stutter(&lab.repo(), &format!("{HOST_FOLDER}/map.c"));
    lab.add_project();
    assert_eq!(lab.measure("--ref main").0, 1);
    assert_has(&lab.api("runs/1/explain").to_string(), HOST_FOLDER);
    let read_publicly = |path: &str| lab.request("GET", path).send().unwrap();
    for path in ["/runs/1", "/runs/1?frame=90", "/jobs/1", "/api/v1/jobs/1", "/api/v1/runs/1/explain"] {
        let text = read_publicly(path).text().unwrap();
        assert_has(&text, "map.c:40");
        assert!(!text.contains(HOST_FOLDER) && !text.contains("main.c"), "{path}: {text}");
    }
    for path in ["blame?by=function", "view?chart=profile", "export?format=firefox"] {
        assert_eq!(read_publicly(&format!("/api/v1/runs/1/{path}")).status(), 403, "{path}");
    }
}
