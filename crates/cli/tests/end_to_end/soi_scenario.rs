//! Standard of Iron as a scenario of the service.

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::*;

fn config() -> String {
    format!(
        r#"
        build.steps = [{}]
        budget.high = {{ min_seconds = 0.1, min_frames = 5, gpu_p95_ms = false }}

        [scenario.contact]
        command = [
            "./game", "--mission-file", "{{input.mission}}", "--skip-briefing", "--graphics-preset", "{{preset}}",
            "--benchmark-seconds", "{{seconds}}", "--benchmark-output", "{{capture}}", "--action-fixture", "{{input.actions}}",
        ]
        inputs = {{ mission = "mission.json", actions = "actions.json" }}
        env.STAND_IN_REPORT = "report.json"
        env.STAND_IN_SCRIPT = 'echo $SOI_SWAP_INTERVAL; cat "$(jq -r .map_path $MISSION)"; sleep 0.3'
        capture = "standard-of-iron"
        trace_asset_work = true
        presets = ["high"]
        seconds = 0.2
        repeats = 2
        cache = "cold"
        "#,
        json!(soi::COMPILE)
    )
}

#[test]
fn a_report_gives_a_verdict_and_trends_and_asset_work_is_traced_once() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    repo.write("pacegate.toml", &config()).write("game.c", soi::SOURCE).write("actions.json", soi::FIXTURE);
    repo.write("mission.json", r#"{"map_path": "map.json"}"#).write("map.json", "a map");
    repo.write("report.json", &soi::report("high", 14, false).to_string()).commit("Smooth");
    lab.add_project();
    let (code, job) = lab.measure("--ref main");
    assert_eq!(code, 0, "{job:#}");
    let files = lab.download(&job);
    assert_eq!(
        (read(files.join("runs/contact/high-1/game.log")), files.join("traced").exists()),
        ("1\na map".to_owned(), false)
    );

    repo.write("report.json", &soi::report("high", 14, true).to_string()).commit("Stream the walls");
    let (code, job) = lab.measure("--ref main");
    assert_eq!((code, each(&job["runs"], "outcome")), (1, json!(["fail", "fail"])));
    let run = &job["runs"][1]["id"];
    let verdict = &lab.api(&format!("runs/{run}"))["verdict"];
    assert_eq!(
        json!([
            verdict["worst_frame"]["largest_phase"],
            verdict["clusters"][0]["max_ms"],
            verdict["ten_second_windows"][0]["asset_work"]
        ]),
        json!(["submit", 45.0, 6.0])
    );
    let page = lab.page(&format!("/runs/{run}"));
    for part in [
        "There are no frames",
        "Hitch clusters",
        "10.5 s",
        "create_vertex_buffer at ",
        "the game&#39;s own limit on gpu_p95_ms is 12",
    ] {
        assert_has(&page, part);
    }
    assert_eq!(read(lab.download(&job).join("job.log")).matches("Tracing asset work").count(), 1);
    let values =
        |metric: &str| each(&lab.api(&format!("projects/game/trends?metric={metric}"))[0]["points"], "value");
    assert_eq!(
        (values("load_seconds"), values("post_playable_asset_work")),
        (json!([10.5, 10.5, 10.5, 10.5]), json!([0.0, 0.0, 6.0, 6.0]))
    );
    assert_has(&lab.page("/projects/game"), r#"<a href="?metric=load_seconds&#38;commits=60">Load time</a>"#);

    repo.write("report.json", &soi::report("high", 14, false).to_string());
    repo.write("actions.json", &soi::FIXTURE.replace("fog_reveal", "melee_contact")).commit("Fight");
    let (code, job) = lab.measure("--ref main --repeats 1");
    assert_eq!(
        (code, &job["runs"][0]["headline"]),
        (3, &json!("required behaviour was never observed: melee_contact"))
    );
}

#[test]
fn the_example_is_the_games_lane() {
    let lab = Lab::stopped();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/standard-of-iron");
    let plan = &lab.json(&format!("config check {example}"))["plan"];
    assert_eq!(
        each(&plan["scenarios"], "name"),
        json!(["crossing_the_rhone", "crossing_the_alps", "battle_of_ticino", "first_contact"])
    );

    soi::compile(&lab.path(""));
    for scenario in plan["scenarios"].as_array().unwrap() {
        let word = |word: &serde_json::Value| {
            word.as_str().unwrap().replace("{capture}", "/").replace("{input.", "/")
        };
        let mut game = std::process::Command::new(lab.path("game"));
        game.args(scenario["command"].as_array().unwrap()[1..].iter().map(word))
            .env("STAND_IN_REPORT", "absent");
        assert_eq!(Ran::of(&mut game).code, 0, "{scenario}");
    }

    std::fs::write(lab.path("slow.toml"), config().replace("min_frames", "fps = 30, min_frames")).unwrap();
    assert_snapshot!(lab.cli("config check slow.toml").refusal(), @"error: scenario `contact`: the game counts hitches above 33.34 ms only, but budget `high` above 66.67 ms; set `hitch_ms = 33.34`, or set the checks on hitches to `false`");
}
