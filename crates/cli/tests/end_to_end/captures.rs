//! Other tools' captures: judged at a desk, and as a scenario's evidence.

use std::fs;
use std::process::Command;

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

/// The game, and a launcher that presents a frame of its own.
pub(crate) fn presentmon(intervals: &[f64]) -> String {
    let rows: String = intervals.iter().map(|ms| format!("game.exe,42,0xB,{ms}\n")).collect();
    format!("Application,ProcessID,SwapChainAddress,MsBetweenPresents\nlauncher.exe,7,0xA,16\n{rows}")
}

/// Forty seconds or more, with `hitches` frames of 80 ms.
pub(crate) fn intervals(hitches: usize) -> Vec<f64> {
    (0..2500).map(|frame| if (1000..1000 + hitches).contains(&frame) { 80.0 } else { 16.0 }).collect()
}

fn folder_of_captures() -> Lab {
    let lab = Lab::stopped();
    fs::create_dir_all(lab.path("night/old")).unwrap();
    let runs = json!({"Info": {}, "Runs": [{"CaptureData": {"MsBetweenPresents": intervals(0)}}, {"CaptureData": {"MsBetweenPresents": [16]}}]});
    let files = [
        ("night/a <b>&\u{1}|.csv", presentmon(&intervals(5))),
        ("night/old/b.JSON", runs.to_string()),
        ("night/c_summary.csv", "0.1% Min FPS,Average FPS\n9,60\n".to_owned()),
        ("night/notes.txt", "Forest".to_owned()),
    ];
    files.iter().for_each(|(name, content)| fs::write(lab.path(name), content).unwrap());
    lab
}

#[test]
fn a_folder_is_judged_for_people_and_for_other_tools() {
    let lab = folder_of_captures();
    let ran = lab.cli("judge night --pid 42 --junit junit.xml --markdown report.md --bmf bmf.json");
    assert_eq!(ran.code, 1);
    assert_snapshot!(scrubbed(&ran.stderr), @r"
    Skipped night/c_summary.csv: it is a summary, which has no frames; use the log that was written beside it
    Bencher gets nothing of night/old/b.JSON (run 2), which neither passed nor failed
    ");
    let words = ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, "fail 2500 62.0 34.7 16 ms 80 ms 5 ▄▄▄▄▄▄▄▄▄!▄");
    assert_has(&words, "night/old/b.JSON (run 1) pass 2500 62.5 62.5");
    assert_has(&words, "1% low is 1000 ÷ the mean interval");
    assert_eq!(each(&lab.json("judge night --pid 42"), "outcome"), json!(["fail", "pass", "invalid"]));

    let xpath = |path: &str| {
        Ran::of(Command::new("xmllint").args(["--xpath", path]).arg(lab.path("junit.xml"))).stdout
    };
    let counts = "concat(count(//failure), '/', /*/@failures, ' ', count(//error), '/', /*/@errors, ' ', count(//testcase), '/', /*/@tests)";
    assert_eq!(
        (xpath(counts).trim(), xpath("string(//testsuite/@name)").trim()),
        ("3/3 1/1 21/21", "night/a <b>& |.csv")
    );
    assert_has(&read(lab.path("report.md")), "| ` night/a <b>& ¦.csv ` | fail | 2500 |");
    let bmf: Value = serde_json::from_str(&read(lab.path("bmf.json"))).unwrap();
    assert_eq!(
        (bmf.as_object().unwrap().len(), &bmf["night/old/b.JSON (run 1)"]["mean-fps"]),
        (2, &json!({"value": 62.5}))
    );
    assert_eq!(lab.cli("judge night --pid 42 --format bmf").json(), bmf);
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_costs_no_other() {
    let lab = folder_of_captures();
    let ran = lab.cli("judge night absent.csv --run 1 --json");
    assert_eq!((ran.code, each(&ran.json(), "outcome")), (2, json!(["error", "pass", "error"])));
    assert_snapshot!(scrubbed(ran.json()[0]["error"].as_str().unwrap()), @r"
    it has 2 streams that could be the game's; choose with --application, --pid or --swap-chain:
      --pid 42 --swap-chain 0xB  game.exe, 2500 frames
      --pid 7 --swap-chain 0xA  launcher.exe, 1 frame
    ");
    assert_snapshot!(lab.cli("judge night/c_summary.csv").refusal(), @"error: cannot read night/c_summary.csv: it is a summary, which has no frames; use the log that was written beside it");
    assert_snapshot!(lab.cli("judge --junit night/old/b.JSON night").refusal(), @"error: night/old/b.JSON is a capture, and is not written over");

    let piped = Ran::of(
        lab.command("judge - --run 2 --min-seconds 0 --json")
            .stdin(fs::File::open(lab.path("night/old/b.JSON")).unwrap()),
    );
    assert_eq!(
        json!([piped.json()["file"], piped.json()["failures"]]),
        json!(["standard input", ["requires at least 120 frames and 0 seconds"]])
    );
    fs::write(lab.path("trace"), lab.cli("convert night/old/b.JSON --run 1").stdout).unwrap();
    assert_eq!(lab.json("judge trace")["summary"], lab.json("judge night/old/b.JSON --run 1")["summary"]);
}

#[test]
fn every_format_can_be_a_scenarios_capture() {
    let frames = [16.0; 14];
    let rows = |row: fn(usize) -> String| (1..=frames.len()).map(row).collect::<String>();
    let markers =
        (0..=frames.len()).map(|frame| json!({"name": "tick", "ph": "X", "ts": frame * 16_000, "dur": 9}));
    let scenarios = [
        ("presentmon", presentmon(&frames), "read.application = 'game'"),
        ("chrome-trace", Value::from_iter(markers).to_string(), "read.frame_marker = 'tick'"),
        ("capframex-json", json!({"Runs": [{"CaptureData": {"MsBetweenPresents": frames}}]}).to_string(), ""),
        ("csv", format!("dt\n{}", rows(|_| "0.016\n".into())), "read = { column = 'dt', unit = 's' }"),
        (
            "mangohud",
            format!("fps,frametime,elapsed\n{}", rows(|row| format!("62.5,16,{}\n", row * 16_000_000))),
            "",
        ),
        (
            "unreal-csv",
            format!("EVENTS,FrameTime\n{}[HasHeaderRowAtEnd],0\n", rows(|_| ",16\n".into())),
            "capture_file = 'Saved/*.csv'",
        ),
        (
            "godot-frame-trace",
            json!({"format": "frame-trace-1", "samples": frames.map(|ms| json!({"gap_ms": ms}))}).to_string(),
            "capture_file = '~/godot/*.json'",
        ),
    ];
    let lab = Lab::in_process();
    let repo = lab.repo();
    let mut config = CONFIG.split("[scenario").next().unwrap().to_owned();
    for (format, content, keys) in &scenarios {
        repo.write(format, content);
        config += &format!(
            "[scenario.{format}]\ncommand = ['sh', 'game.sh', '{format}']\npresets = ['quick']\nseconds = 0.2\nrepeats = 1\n{keys}\n"
        );
    }
    let game = "mkdir -p Saved ~/godot; sleep 0.25; case $1 in unreal*) cp $1 Saved/$$.csv;; godot*) cp $1 ~/godot/$$.json;; *) cp $1 $PACEGATE_CAPTURE;; esac";
    repo.write("pacegate.toml", &config).write("game.sh", game).commit("Every format");
    lab.add_project();
    let (code, job) = lab.measure("--ref main");
    assert_eq!(code, 0, "{job:#}");
    let formats = job["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| lab.api(&format!("runs/{}", run["id"]))["verdict"]["format"].clone());
    assert_eq!(Value::from_iter(formats), json!(scenarios.each_ref().map(|(format, ..)| format)));

    // What an earlier launch left must not be taken for this one's.
    repo.write("game.sh", "mkdir -p Saved; sleep 0.25; test -e Saved/once.csv || cp $1 Saved/once.csv")
        .commit("Write once");
    let (code, job) = lab.measure("--ref main --scenario unreal-csv");
    assert_eq!(code, 3);
    assert_snapshot!(scrubbed(job["runs"][0]["headline"].as_str().unwrap()), @"the game wrote no capture: it must write exactly one file that matches `Saved/*.csv`");
}
