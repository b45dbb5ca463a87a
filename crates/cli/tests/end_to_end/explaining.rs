//! Why a capture is slow, from the command line, the API and a job's report.

use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

pub(crate) const HOSTILE: &str = "<img src=x onerror=alert(1)>`@all\u{1b}[2J";

/// `search`, inside `ai`, takes 30 ms more in every 40th of 200 frames.
pub(crate) fn stuttering_trace(search: &str) -> String {
    let header = json!({"format": "pacegate-trace/1", "preset": "quick", "gpu_every": 4, "details": {"cpu": "Secret CPU"}});
    let (mut text, mut clock_ms) = (format!("{header}\n"), 0.0);
    for frame in 0..200 {
        let extra_ms = if frame % 40 == 20 { 30.0 } else { 0.0 };
        let span = |name: &str, category: &str, at_ms: f64, ms: f64| json!({"name": name, "category": category, "start_ms": clock_ms + at_ms, "duration_ms": ms});
        let mut spans = [
            span("ai", "script", 0.0, 2.0 + extra_ms),
            span(search, "script", 0.5, 1.0 + extra_ms),
            span("draw", "render", 2.0 + extra_ms, 3.0),
        ];
        (spans[1]["entity"], spans[1]["args"]) = (json!("wolf"), json!({"file": "/home/someone/map"}));
        let line = json!({
            "interval_ms": 16.67 + extra_ms, "cpu_ms": 5.0 + extra_ms, "gpu_ms": (frame % 4 == 0).then_some(3),
            "spans": spans, "entity_counts": {"oak": {"triangles": 900}},
        });
        text += &format!("{line}\n");
        clock_ms += 16.67 + extra_ms;
    }
    text
}

/// With one job, whose run 1 has that trace.
pub(crate) fn lab_with_a_stutter(search: &str) -> Lab {
    let lab = Lab::scripted();
    let config = format!("{CONFIG}\n[categories]\nphysics = ['dr*']");
    let repo = lab.repo();
    repo.write("pacegate.toml", &config).write("run.jsonl", &stuttering_trace(search));
    repo.game("cp run.jsonl \"$PACEGATE_CAPTURE\"").commit("Add wolves");
    lab.add_project();
    assert_eq!(lab.measure("--ref main").0, 1);
    lab
}

#[test]
fn a_file_a_job_and_an_upload_get_the_same_answers() {
    let lab = lab_with_a_stutter("path search");
    assert_eq!(lab.json("upload game/run.jsonl --project game")[0]["id"], 2);
    let file = "game/run.jsonl --config game/pacegate.toml";
    let explained = lab.json(&format!("explain {file}"));
    assert_eq!(each(&explained["findings"], "id"), json!(["spike-owner", "rhythm", "vsync"]));
    assert_eq!(
        [&explained["findings"][1]["subject"], &explained["findings"][1]["period_frames"]],
        [&json!("path search"), &json!(40)]
    );
    let blamed = lab.json(&format!("blame {file} --from 20 --to 29"));
    assert_eq!(each(&blamed["rows"], "category"), json!(["script", "physics", "script"]));
    let bytes = |line: String| lab.command(&line).output().unwrap().stdout;
    for run in ["run:1", "run:2"] {
        assert_eq!(lab.json(&format!("explain {run}"))["findings"], explained["findings"]);
        assert_eq!(lab.json(&format!("blame {run} --from 20 --to 29")), blamed);
        for question in ["view --png - --chart flame --to 50", "export --salt s"] {
            let answer = bytes(format!("{question} {run}"));
            assert!(answer.len() > 1000 && answer == bytes(format!("{question} {file}")), "{question} {run}");
        }
    }
    let report = lab.api("jobs/1/report")["summary"].to_string();
    for part in
        ["**spike-owner**: ` path search ` owns 5 of 5 slow frames", "every 40 frames", "Where to look"]
    {
        assert_has(&report, part);
    }

    // As for runs from before there were digests, or from another release.
    lab.sql("DELETE FROM digests WHERE run_id = 1; UPDATE digests SET version = 0, explanation = '{}'");
    for page in ["/runs/1", "/uploads/2"] {
        assert_has(&lab.page(page), "owns 5 of 5 slow frames");
    }
    assert_eq!(lab.sql("SELECT count(*) FROM digests WHERE version > 0"), "2");
    assert_snapshot!(lab.cli("blame run:1 --from 999").refusal(), @"error: there is no frame 999: the capture has frames 0 to 199");
    assert_snapshot!(lab.cli("explain run:9").refusal(), @"error: there is no run 9");
    assert_snapshot!(lab.cli("explain run:1 --fps 30").refusal(), @"error: a stored run is read and judged as it was stored; leave those options out");
}

#[test]
fn an_export_keeps_the_frames_and_a_redacted_one_keeps_no_secret() {
    let lab = Lab::stopped();
    fs::write(lab.path("run.jsonl"), stuttering_trace("path search")).unwrap();
    assert_eq!(lab.cli("export run.jsonl -o plain.json").code, 0);
    let plain = read(lab.path("plain.json"));
    let secrets = ["path search", "wolf", "Secret CPU", "/home/someone"];
    secrets.iter().chain(&["in 50 of 200 frames, one in 4"]).for_each(|part| assert_has(&plain, part));
    let events = serde_json::from_str::<Value>(&plain).unwrap()["traceEvents"].take();
    let rows = events.as_array().unwrap().iter().filter(|event| event["name"] == "thread_name");
    assert_eq!(rows.map(|row| &row["args"]["name"]).collect::<Vec<_>>(), ["Frames", "GPU", "main"]);
    let again = lab.json("explain plain.json --frame-marker frame");
    assert_eq!(again["findings"][0]["subject"], "path search");
    assert_eq!(again["findings"][0]["frames"].as_array().unwrap().len(), 5);

    let [first, same, other, random] = ["--salt a", "--redact --salt a", "--salt b", "--redact"]
        .map(|flags| lab.cli(&format!("export run.jsonl {flags}")).stdout);
    assert!(first == same && first != other && random != lab.cli("export run.jsonl --redact").stdout);
    assert!(secrets.iter().all(|secret| !first.contains(secret) && !random.contains(secret)));
    assert_snapshot!(lab.cli("export run.jsonl -o ./run.jsonl").refusal(), @"error: ./run.jsonl is the capture, and is not written over");
    assert_snapshot!(lab.cli("view --html plain.json run.jsonl").refusal(), @"error: plain.json is a capture, and is not written over");
}

#[test]
fn a_folder_is_explained_file_by_file_and_names_stay_text() {
    let lab = Lab::stopped();
    fs::create_dir(lab.path("spikes")).unwrap();
    for (name, content) in [
        ("a.jsonl", stuttering_trace(HOSTILE)),
        ("b.jsonl", stuttering_trace("b")),
        ("c.csv", "x,y\n1,2".into()),
    ] {
        fs::write(lab.path("spikes").join(name), content).unwrap();
    }
    assert_eq!(each(&lab.json("explain spikes"), "file"), json!(["spikes/a.jsonl", "spikes/b.jsonl"]));
    for line in ["explain spikes", "blame spikes/a.jsonl --by span"] {
        let ran = lab.cli(line);
        assert!(
            ran.code == 0 && ran.stdout.contains("<img src=x") && !ran.stdout.contains('\u{1b}'),
            "{}",
            ran.stdout
        );
    }
    assert_eq!(lab.cli("view spikes/a.jsonl --png a.png --chart timeline").code, 0);
    assert_snapshot!(lab.cli("explain spikes/a.jsonl absent.csv").refusal(), @"error: cannot read absent.csv: No such file or directory (os error 2)");
    assert_snapshot!(lab.cli("blame spikes").refusal(), @"error: spikes is a folder; name one of its captures");
}
