//! Captures from outside the lab.

use std::fs;

use fantoccini::Locator;
use serde_json::json;

use crate::captures::{intervals, presentmon};
use crate::support::*;

#[test]
fn an_upload_is_judged_and_kept_and_enters_no_series() {
    let lab = Lab::start("");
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

    lab.cli("upload rig.csv").refused_with("cannot read rig.csv: it has 2 streams");
    lab.cli("upload rig.csv --pid 42 --preset quick").refused_with("unknown preset `quick`");
    lab.cli("upload rig.csv --pid 42 --project game --ref absent").refused_with("absent");
    let post = |query: &str| {
        lab.request("POST", &format!("/api/v1/uploads?{query}"))
            .bearer_auth(lab.token())
            .body(content.clone())
            .send()
            .unwrap()
    };
    for (query, message) in [
        ("pdi=42", "no option `pdi`"),
        ("pid=x", "`pid`: invalid digit"),
        ("ref=main", "name that too"),
        ("pid=42&fps=nan", "`fps`"),
    ] {
        assert_has(&post(query).text().unwrap(), message);
    }
    assert_eq!(each(&lab.api("uploads"), "id"), json!([run["id"]]));
    assert_eq!(
        post("pid=42&name=C:%5Cplay%5Ca.csv").json::<serde_json::Value>().unwrap()[0]["name"],
        "a.csv"
    );
}

#[test]
fn a_capture_is_dropped_on_the_dashboard_and_its_stream_is_chosen_there() {
    let lab = Lab::start("");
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
