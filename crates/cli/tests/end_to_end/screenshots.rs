//! Screenshots of real windows on a virtual display.

use insta::assert_snapshot;
use serde_json::{Value, json};
use tempfile::TempDir;

use pacegate_testkit::games::game;
use pacegate_testkit::*;

const GEARS: &str = r#"
[budget.any]
fps = 1
min_seconds = 0
min_frames = 1

[scenario.gears]
command = ["sh", "-c", "(sleep 4; echo Fight) & exec glxgears"]
capture = "inject"
fps_limit = 30
presets = ["any"]
warmup_seconds = 3
seconds = 4
repeats = 1

[scenario.gears.section.fight]
start = { log = "Fight" }
"#;

fn screenshots_of(record: &Value) -> Vec<&Value> {
    record["evidence"].as_array().unwrap().iter().filter(|file| file["kind"] == "screenshot").collect()
}

#[test]
fn a_judged_launch_gives_screenshots_only_outside_its_judged_frames() {
    let desk = TempDir::new().unwrap();
    std::fs::write(desk.path().join("pacegate.toml"), GEARS).unwrap();
    let cli = |line: &str| Ran::of(pacegate(binary(), desk.path()).args(line.split(' ')));
    let verdict = &cli("run --output out --json").json()["runs"][0];
    assert_eq!(verdict["screenshot_notes"], Value::Null);

    let record: Value =
        serde_json::from_str(&read(desk.path().join("out/runs/gears/any-1/run.json"))).unwrap();
    let mut moments = Vec::new();
    for file in screenshots_of(&record) {
        let (it, content) = (
            &file["screenshot"],
            std::fs::read(desk.path().join("out").join(file["path"].as_str().unwrap())),
        );
        assert!(content.unwrap().starts_with(&[0xff, 0xd8, 0xff]));
        let is_among_judged = (-0.75..4.0).contains(&it["seconds"].as_f64().unwrap());
        assert!(it["is_from_priming"] == true || !is_among_judged, "{it}");
        moments.extend((it["moment"] != "between").then(|| it["moment"].clone()));
    }
    assert_eq!(json!(moments), json!(["start", { "section": "fight" }, "end"]));

    assert_eq!(cli("view out/runs/gears/any-1/capture.jsonl --html bug.html").code, 0);
    assert!(
        read(desk.path().join("bug.html")).matches("<img src=\"data:image/jpeg;base64,/9j/").count() >= 3
    );
}

#[test]
fn a_recording_keeps_its_last_screenshot_beside_the_trace() {
    let desk = TempDir::new().unwrap();
    let line = "record --seconds 1 --fps-limit 30 --output gears.jsonl -- glxgears";
    Ran::of(pacegate(binary(), desk.path()).args(line.split(' ')));
    let record: Value = serde_json::from_str(&read(desk.path().join("gears.jsonl.run.json"))).unwrap();
    let path = "gears.jsonl.window-screenshots/00-end.jpg";
    assert_eq!(each(&json!(screenshots_of(&record)), "path"), json!([path]), "{}", record["observed"]);
    assert!(desk.path().join(path).is_file());
}

#[test]
fn a_black_or_other_scene_is_said_beside_a_pass() {
    let lab = Lab::in_process();
    let repo = lab.repo();
    repo.write("pacegate.toml", &CONFIG.replace("cache = \"cold\"", "end = \"exit\""));
    let commit = |scene: &str| {
        let script = format!(
            "{} {scene} 120; {SMOOTH}; echo '<script>' > $(dirname $PACEGATE_CAPTURE)/x.jpg",
            game("scenery")
        );
        repo.game(&script).commit("Paint")
    };
    let shas = ["287832 3", "287832 7", "c8c8d2 3", "000000 0"].map(commit);
    lab.add_project();
    let told = shas.each_ref().map(|sha| {
        let ran = lab.cli(&format!("submit game --wait --ref {sha}"));
        assert_eq!(ran.code, 0, "{}", ran.stdout);
        lines(ran.stdout.lines().filter(|line| line.starts_with("Note")).map(String::from))
    });
    assert_snapshot!(told.concat(), @r"
    Note on run 3: the game's window is unlike the base's (run 2) at the start and at the end, so another scene may have run
    Note on run 4: the game's window is black in every screenshot
    ");
    assert_has(lab.api("jobs/4/report")["summary"].as_str().unwrap(), "black in every screenshot");
    assert_has(&lab.page("/runs/3"), "so another scene may have run");

    let browser = Browser::open(&lab);
    browser.sign_in(&format!("{}&next=/runs/3", lab.login_url));
    browser.wait_for("#screenshots", "unjudged launch");
    browser.visit(&format!("{}/projects/game/diff?before={}&after={}", lab.url, shas[1], shas[2]));
    browser.wait_for("main", "After, the game's window is unlike the base's");
    browser.wait_for(".pairs", "Before:");
    assert_eq!(browser.complaints(), [] as [Value; 0]);
    drop(browser);

    let files = lab.api("jobs/1/artifacts");
    let url_of = |name: &str| {
        let file = files.as_array().unwrap().iter().find(|it| it["path"].as_str().unwrap().ends_with(name));
        format!("/api/v1/artifacts/{}/screenshot", file.unwrap()["id"])
    };
    let get = |name: &str| lab.request("GET", &url_of(name)).bearer_auth(lab.token()).send().unwrap();
    let image = get("-start.jpg");
    assert_eq!(
        ["content-type", "x-content-type-options"].map(|it| &image.headers()[it]),
        ["image/jpeg", "nosniff"]
    );
    assert_eq!([get("x.jpg").status(), get("game.log").status()], [404; 2]);
    assert_has(&lab.page("/runs/1"), &url_of("-start.jpg"));

    lab.sql("UPDATE jobs SET finished_at = finished_at - interval '1 year'");
    lab.json("storage prune");
    assert_eq!(lab.sql("SELECT count(*) FROM artifacts WHERE path LIKE '%window-screenshots%'"), "0");
    let page = lab.page("/runs/4");
    assert_has(&page, "No longer kept");
    assert_has(&page, "black in every screenshot");
}

#[test]
fn a_run_without_screenshots_says_why() {
    let lab = Lab::in_process();
    lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    assert_eq!(lab.measure("--ref main").0, 0);
    assert_has(&lab.page("/runs/1"), "There are no screenshots: any would have disturbed a judged frame");
}
