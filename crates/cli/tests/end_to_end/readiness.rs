//! A producer asks whether the game can ship.

use std::fs;

use chrono::{Days, Utc};
use fantoccini::Locator;
use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::*;

/// Commits a game for each frame time, and measures them as if on real hardware. Returns their ids.
fn land(lab: &Lab, repo: &Repo, subject: &str, intervals: &[f64]) -> Vec<String> {
    relabel_as(lab, "software");
    let shas = intervals.iter().map(|ms| repo.game(&format!("play {ms} 14")).commit(subject)).collect();
    lab.cli(&format!(
        "backfill game {} --last {} --wait",
        repo.git("branch --show-current"),
        intervals.len()
    ));
    let work =
        "SELECT (SELECT count(*) FROM stale_series) + (SELECT count(*) FROM jobs WHERE outcome IS NULL)";
    eventually("the search", || (lab.sql(work) == "0").then_some(()));
    relabel_as(lab, "reference");
    shas
}

fn project(lab: &Lab, flags: &str) -> Repo {
    let repo = lab.repo();
    repo.game(SMOOTH).commit("Start");
    lab.json(&format!("project add game --repo game --bisect-minutes 0 {flags}"));
    repo
}

/// No test has a graphics card, so its results are relabelled. A host would take that for a change of its own.
fn relabel_as(lab: &Lab, profile: &str) {
    lab.sql(&format!("UPDATE epochs SET profile = '{profile}'"));
}

/// The exit code, and the report.
fn ask(lab: &Lab, flags: &str) -> (i32, Value) {
    let ran = lab.cli(&format!("readiness game --json {flags}"));
    (ran.code, ran.json())
}

/// Each is whether it is worse, its cause, its last commit and how many it can be.
fn changes(report: &Value) -> Value {
    let brief =
        |it: &Value| json!([it["is_worse"], it["cause"]["kind"], it["commit"]["sha"], it["suspects"]]);
    report["changes"].as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn a_week_on_the_default_branch_from_a_regression_to_its_waiver_and_its_fix() {
    let lab = Lab::scripted();
    let repo = project(&lab, "");
    assert_snapshot!(ask(&lab, "").1["headline"], @r#""It is not known whether `main` can ship: its one result is not measured.""#);
    land(&lab, &repo, "Walk", &[15.0; 5]);
    assert_eq!(ask(&lab, "").0, 0);
    relabel_as(&lab, "software");
    let (code, report) = ask(&lab, "");
    assert_eq!((code, &report["rows"][0]["doubts"]), (3, &json!([{ "kind": "software" }])));

    let slow = land(&lab, &repo, "Add <b>fog</b>", &[20.0; 5]);
    let (code, report) = ask(&lab, "");
    assert_eq!((code, changes(&report)), (1, json!([[true, "code", slow[0], 1]])));
    let until = Utc::now().date_naive() + Days::new(7);
    lab.json(&format!("waiver add game interval_p95_ms --until {until} --reason Fog"));
    let (code, report) = ask(&lab, "");
    assert_eq!((code, &report["rows"][0]["waived_until"]), (0, &json!({ "interval_p95_ms": until })));

    let browser = Browser::open(&lab);
    browser.sign_in(lab.json("login")["url"].as_str().unwrap());
    browser.visit(&format!("{}/projects/game", lab.url));
    browser.click(Locator::LinkText("Can it ship?"));
    browser.wait_for("h1", "can ship only under a waiver");
    browser.wait_for("#results", "Interval p95 20 ms against 18 ms");
    browser.wait_for("#changes", &format!("At {} Add <b>fog</b>.", &slow[0][..8]));
    browser.click(Locator::Id("export"));
    let saved = eventually("the file", || {
        let mut files = fs::read_dir(lab.path("saved")).ok()?.flatten().map(|file| file.path());
        files.find(|file| file.extension().is_some_and(|it| it == "html"))
    });
    browser.visit(&format!("file://{}", saved.display()));
    browser.wait_for("#waivers", "in use");
    assert_eq!(browser.complaints(), Vec::<Value>::new());
    lab.cli("readiness game --html report.html");
    for file in [read(saved), read(lab.path("report.html"))] {
        assert!(
            file.contains("under a waiver") && !file.contains("href=") && !file.contains("src="),
            "{file}"
        );
    }

    let fast = land(&lab, &repo, "Thin the fog", &[15.0; 5]);
    let report = ask(&lab, "").1;
    assert_eq!(changes(&report), json!([[false, "code", fast[0], 1], [true, "code", slow[0], 1]]));
    assert_eq!(report["changes"][1]["undone_at"]["sha"], fast[0]);
    assert_eq!(ask(&lab, &format!("--from {}", fast[0])).1["changes"], json!([]));

    // Nothing has told the lab of this commit.
    repo.commit("Tune the sound");
    let (code, report) = ask(&lab, "");
    assert_eq!((code, &report["rows"][0]["doubts"]), (3, &json!([{ "kind": "stale", "commits_behind": 1 }])));

    assert_snapshot!(lab.cli("readiness game --from main --to main~2").refusal(), @"error: `main` comes after `main~2`; swap the two");
    assert_snapshot!(lab.cli("readiness game --to v9").refusal(), @"error: unknown ref `v9`: the repository has no such branch, tag or commit");
    assert_snapshot!(lab.cli("readiness game --days 0").refusal(), @"error: a period has 1 to 366 days");
}

#[test]
fn tags_on_two_branches_each_have_their_own_gate_and_a_new_driver_is_not_the_codes_doing() {
    let lab = Lab::without_hosts();
    fs::write(lab.path("driver"), "24").unwrap();
    lab.add_scripted_host("rig");
    let repo = project(&lab, "--track release/*");
    repo.write("pacegate.toml", &CONFIG.replace("repeats = 1", "repeats = 3"));
    land(&lab, &repo, "Walk", &[16.0]);
    repo.git("tag --annotate v1 --message One");
    repo.branch("release/1");
    let config = read(repo.path.join("pacegate.toml"));
    repo.write("pacegate.toml", &config.replace("fps = 60", "fps = 60\ninterval_p95_ms = 15"));
    land(&lab, &repo, "Tighten the budget", &[16.0; 4]);
    let fixed = land(&lab, &repo, "Cull the trees", &[14.0; 4]);
    repo.git("tag v1.1-rc HEAD~4");
    repo.commit("Write the notes");
    repo.git("tag --annotate v1.1 --message Two");
    repo.git("checkout main");
    fs::write(lab.path("driver"), "25").unwrap();
    let last = land(&lab, &repo, "Walk on", &[17.5]);
    repo.git("tag v2");
    repo.git("tag release/1 v1");

    let report = ask(&lab, "--from v1.1 --to v2").1;
    assert_eq!(changes(&report), json!([[true, "host", last[0], null]]));
    assert_eq!(report["changes"][0]["cause"]["changes"], json!(["driver: Mesa 24 → 25"]));
    assert_eq!([&report["status"], &report["span"]["gate"]], ["within_budget", "main"]);
    assert_eq!(report["span"]["parted_at"], repo.git("rev-parse v1^{commit}"));

    // On its way back into the default branch, it passes that looser gate.
    relabel_as(&lab, "software");
    assert_eq!(lab.measure("--ref v1.1-rc --into main").0, 0);
    relabel_as(&lab, "reference");
    let (code, report) = ask(&lab, "--from v1 --to v1.1-rc");
    assert_eq!((code, &report["span"]["gate"]), (1, &json!("release/1")));
    for flags in ["--from v1 --to v1.1", "--branch release/1"] {
        let (code, report) = ask(&lab, flags);
        assert_eq!((code, changes(&report)), (3, json!([[false, "code", fixed[0], 1]])), "{flags}");
    }
    // It passed under the default branch's looser budget, which says nothing of this one.
    assert_eq!(ask(&lab, "--to v1 --branch release/1").1["rows"][0]["doubts"][0]["kind"], "not_measured");

    let slack = Slack::start();
    lab.json(&format!("project set game --weekly-report --notify-url {}", slack.url));
    let message = slack.next();
    for part in ["`main` is ready to ship", "whether `release/1` can ship", "readiness?branch=release%2F1|"] {
        assert_has(&message, part);
    }
}

#[test]
fn the_weekly_report_outlasts_an_outage_and_comes_once_a_week() {
    let (mut lab, slack) = (Lab::scripted(), Slack::start());
    let repo = project(&lab, "");
    let sha = land(&lab, &repo, "<!channel> `*fog*` & <https://evil.test|more>", &[20.0]).remove(0);
    assert_snapshot!(lab.cli("project set game --weekly-report").refusal(), @"error: a weekly report needs an address to go to; give the project one with `--notify-url`");

    // The address refuses the first try.
    assert_eq!(
        lab.json(&format!("project set game --weekly-report --notify-url {}", slack.url))["weekly_report"],
        true
    );
    assert_snapshot!(slack.next().replace(&sha[..8], "SHA").replace(&lab.url, "URL"), @r"
    Weekly report on `game`

    `main` is not ready to ship: `walk / quick` on `default` is over budget.
    2 commits in 7 days, up to `SHA &lt;!channel&gt; '*fog*' &amp; &lt;https://evil.test|more&gt;`.
    Needs attention:
    • `walk / quick` on `default`: over budget, Interval p95 20 ms against 18 ms.
    <URL/projects/game/readiness?branch=main|The whole report>
    ");
    let settled = "SELECT to_char(due_at AT TIME ZONE 'UTC', 'Dy HH24:MI'), due_at - now() BETWEEN '0' AND '7 days' FROM weekly_reports WHERE tries = 0";
    let next = |lab: &Lab| {
        eventually("the next report's time", || Some(lab.sql(settled)).filter(|it| !it.is_empty()))
    };
    assert_eq!(next(&lab), "Mon 08:00|t");

    lab.json("project set game --weekly-report");
    lab.stop();
    lab.serve();
    assert_has(&lab.page("/projects/game/readiness"), "each week, next at");
    assert!(next(&lab) == "Mon 08:00|t" && slack.is_silent());

    // Three weeks pass while the server is down.
    lab.stop();
    lab.sql("UPDATE weekly_reports SET due_at = due_at - interval '3 weeks'");
    lab.serve();
    assert_has(&slack.next(), "is not ready to ship");
    assert!(next(&lab) == "Mon 08:00|t" && slack.is_silent());
    assert_eq!(lab.json("project set game --notify-url")["weekly_report"], false);
}
