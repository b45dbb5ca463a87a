//! Captures from outside the lab.

use std::fs;

use fantoccini::Locator;
use insta::assert_snapshot;
use serde_json::json;

use crate::captures::{intervals, presentmon};
use pacegate_testkit::*;

#[test]
fn an_upload_is_judged_and_kept_and_enters_no_series() {
    let lab = Lab::scripted();
    let sha = lab.repo().game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.measure("--ref main");
    let lab_state =
        || (lab.api("projects/game/trends"), lab.api("jobs"), lab.sql("SELECT count(*) FROM points"));
    let before = lab_state();

    let content = presentmon(&intervals(5));
    fs::write(lab.path("rig.csv"), &content).unwrap();
    let ran =
        lab.cli("upload rig.csv --project game --ref main --preset quick --pid 42 --label <script>x --json");
    let run = &ran.json()[0];
    assert_eq!(
        json!([
            ran.code,
            run["outcome"],
            run["sha"],
            run["host_qualified"],
            run["verdict"]["budget"]["name"]
        ]),
        json!([1, "fail", sha, false, "quick"])
    );
    assert_eq!(run["verdict"]["summary"], lab.json("judge rig.csv --pid 42")["summary"]);
    assert_eq!(lab.page(&format!("/api/v1/artifacts/{}", run["artifact_id"])), content);
    assert_eq!(lab_state(), before);
    for page in [format!("/uploads/{}", run["id"]), "/uploads?project=game".to_owned()] {
        let page = lab.page(&page);
        assert!(page.contains("unqualified host") && page.contains("&#60;script&#62;x"), "{page}");
    }
    assert_has(&lab.page("/projects/game"), "/uploads?project=game");

    assert_snapshot!(lab.cli("upload rig.csv").refusal(), @r"
    error: cannot read rig.csv: it has 2 streams that could be the game's; choose with --application, --pid or --swap-chain:
      --pid 42 --swap-chain 0xB  game.exe, 2500 frames
      --pid 7 --swap-chain 0xA  launcher.exe, 1 frame
    ");
    assert_snapshot!(lab.cli("upload rig.csv --pid 42 --preset quick").refusal(), @"error: unknown preset `quick`; choose from `low`, `medium`, `high`, `ultra`, or give a frame rate");
    assert_snapshot!(lab.cli("upload rig.csv --pid 42 --project game --ref absent").refusal(), @"error: unknown ref `absent`: the repository has no such branch, tag or commit");
    let post = |query: &str| {
        lab.request("POST", &format!("/api/v1/uploads?{query}"))
            .bearer_auth(lab.token())
            .body(content.clone())
            .send()
            .unwrap()
    };
    let queries = ["pdi=42", "pid=x", "ref=main", "pid=42&fps=nan"];
    assert_snapshot!(lines(queries.map(|query| post(query).text().unwrap())), @r#"
    {"error":"an upload has no option `pdi`"}
    {"error":"`pid`: invalid digit found in string"}
    {"error":"a commit belongs to a project; name that too"}
    {"error":"`fps`: expected a number from 1 to 2000"}
    "#);
    assert_eq!(each(&lab.api("uploads"), "id"), json!([run["id"]]));
    assert_eq!(
        post("pid=42&name=C:%5Cplay%5Ca.csv").json::<serde_json::Value>().unwrap()[0]["name"],
        "a.csv"
    );
}

#[test]
fn a_capture_is_dropped_on_the_dashboard_and_its_stream_is_chosen_there() {
    let lab = Lab::without_hosts();
    fs::write(lab.path("rig.csv"), presentmon(&intervals(5))).unwrap();
    let browser = Browser::open(&lab);
    browser.sign_in(&lab.login_url);
    browser.click(Locator::LinkText("Uploads"));
    browser.choose_file("#file", &lab.path("rig.csv"));
    browser.click(Locator::Css("#send"));
    assert_has(&browser.text("#problem:not([hidden])"), "--pid 42 --swap-chain 0xB");

    browser.fill("[name=pid]", "42");
    browser.click(Locator::Css("#send"));
    assert_has(&browser.text("#strip"), "budget 16.7 ms");
    assert_has(&browser.text("h1"), "rig.csv unqualified host");
    assert_has(&browser.text(".notice"), "Longest interval is 80 ms");

    let forged = "--b\r\nContent-Disposition: form-data; name=\"form_token\"\r\n\r\nguess\r\n--b--\r\n";
    let request = lab
        .request("POST", "/uploads")
        .bearer_auth(lab.token())
        .header("content-type", "multipart/form-data; boundary=b");
    assert_eq!(request.body(forged).send().unwrap().status(), 403);
}
