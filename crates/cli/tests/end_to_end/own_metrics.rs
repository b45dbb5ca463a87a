//! A project's own metrics and its headroom, in the service.

use chrono::{Days, Utc};
use insta::assert_snapshot;
use pacegate_testkit::*;
use serde_json::{Value, json};

const MEDIAN_DRAWS: &str = "[metric.batches]\ncount = 'draws'\nstatistic = 'p50'\n";
const MOST_DRAWS: &str = "[metric.batches]\ncount = 'draws'\nstatistic = 'max'\n";
const SOLDIERS: &str =
    "[metric.army]\ncount = 'soldiers'\nstatistic = 'min'\nunit = 'men'\nbetter = 'higher'\n";

/// Fourteen frames. The first has 200 draws more than the others.
fn game(cpu_ms: u32, draws: u32, soldiers: u32) -> String {
    let frame = |draws: u32| {
        let counts = json!({ "draws": draws, "soldiers": soldiers });
        format!(
            "echo '{}' >> \"$PACEGATE_CAPTURE\"\n",
            json!({ "interval_ms": 16, "cpu_ms": cpu_ms, "counts": counts })
        )
    };
    format!("play 16 0\n{}{}", frame(draws + 200), frame(draws).repeat(13))
}

fn settle(lab: &Lab) {
    let pending = "SELECT (SELECT count(*) FROM catch_ups) + (SELECT count(*) FROM stale_series)";
    eventually("the past and its search", || (lab.sql(pending) == "0").then_some(()));
}

fn values(lab: &Lab, query: &str) -> Value {
    settle(lab);
    each(&lab.api(&format!("projects/game/trends?{query}"))[0]["points"], "value")
}

#[test]
fn a_new_metric_has_a_past_and_is_redefined_waived_and_exported() {
    let lab = Lab::scripted();
    let repo = lab.repo();
    let configure = |config: String| repo.write("pacegate.toml", &config);
    let commit = |subject: &str| {
        repo.commit(subject);
        lab.measure("--ref main")
    };
    for _ in 0..5 {
        repo.game(&game(4, 100, 50)).commit("Walk");
    }
    lab.json("project add game --repo game --bisect-minutes 0");
    lab.cli("backfill game main --wait");
    let verdict = lab.api("runs/1")["verdict"].take();

    // A branch's own definition is no part of the default branch's trend, and gives it no past.
    repo.git("checkout -b side");
    configure(format!("{CONFIG}{MOST_DRAWS}")).commit("Count the most draws");
    lab.measure("--ref side");
    assert_eq!(values(&lab, "metric=batches&branch=side"), json!([300.0]));
    assert_eq!(lab.api("projects/game/trends?metric=batches"), json!([]));
    repo.git("checkout main");

    configure(format!("{CONFIG}{MEDIAN_DRAWS}"));
    commit("Count the draws");
    assert_eq!(values(&lab, "metric=batches"), json!(vec![100.0; 6]));
    assert_eq!(lab.api("runs/1")["verdict"], verdict);

    configure(format!("{CONFIG}{MOST_DRAWS}"));
    for subject in ["Count the most draws", "Walk", "Walk"] {
        commit(subject);
    }
    assert_eq!(values(&lab, "metric=batches"), json!(vec![300.0; 9]));
    assert_eq!(lab.api("regressions"), json!([]));
    assert_eq!(
        lab.sql(
            "SELECT count(*) FROM points WHERE value = 100 AND series_id IN (SELECT id FROM retired_series)"
        ),
        "7"
    );

    configure(CONFIG.replace("fps = 60", "fps = 60\narmy = 40") + MOST_DRAWS + SOLDIERS);
    let (code, job) = commit("Require an army");
    assert_eq!((code, &job["lost_headroom"]), (0, &json!([])));
    settle(&lab);
    assert_has(&lab.cli("budget suggest game").stdout, "army = 48 # at least\n");
    std::fs::write(
        lab.path("proposal.toml"),
        "[budget.quick]\nfps = 60\nmin_seconds = 0.1\nmin_frames = 5\narmy = 51",
    )
    .unwrap();
    let trial = lab.json("budget try game proposal.toml --last 2");
    assert_eq!(each(&trial["flips"], "why"), json!(vec!["army is 50 men, under its budget of 51 men"; 2]));

    repo.game(&game(14, 100, 50));
    let (code, job) = commit("Think harder");
    let report = |job: &Value| lab.api(&format!("jobs/{}/report", job["id"]));
    assert_eq!(
        (code, &report(&job)["title"]),
        (0, &json!("Within budget, with most of the CPU headroom gone"))
    );
    let loss = "is down to 16.02 %, from 76 % in the default branch";
    assert_has(report(&job)["summary"].as_str().unwrap(), loss);
    assert_has(&lab.page(&format!("/jobs/{}", job["id"])), loss);

    repo.game(&game(4, 100, 30));
    let (code, job) = commit("Lose some soldiers");
    assert_eq!((code, &report(&job)["title"]), (1, &json!("Short of budget: army")));
    let until = Utc::now().date_naive() + Days::new(2);
    let waive = |name: &str| lab.cli(&format!("waiver add game {name} --until {until} --reason desertion"));
    assert_snapshot!(waive("armey").refusal(), @"error: there is no metric `armey`; did you mean `army`?");
    assert_eq!(waive("Army").code, 0);
    assert_eq!(report(&job)["title"], "Short of budget (waived)");
    assert_has(
        report(&job)["summary"].as_str().unwrap(),
        "| army | 30 men | at least 40 men | ➖ under, waived until",
    );

    let csv = lab.page("/api/v1/projects/game/trends.csv?metric=army");
    assert_eq!(csv.lines().count(), 13);
    assert_has(csv.lines().last().unwrap(), ",30.0,40.0,fail,");
    let page = lab.page("/projects/game");
    for part in
        ["army <b>30 men</b>", "CPU headroom <b>76 %</b>", "higher is better", "budget at least 40 men"]
    {
        assert_has(&page, part);
    }
    for command in ["regression mute game --metric batchs", "bisect game --good main~1 --metric batchs"] {
        assert_has(&lab.cli(command).refusal(), "did you mean `batches`?");
    }
    let misspelt = lab.request("GET", "/api/v1/projects/game/trends?metric=batchs").bearer_auth(lab.token());
    assert_has(&misspelt.send().unwrap().text().unwrap(), "did you mean `batches`?");
}

#[test]
fn of_the_changes_in_a_computed_past_only_the_recent_ones_are_announced() {
    let (lab, slack) = (Lab::scripted(), Slack::start());
    let repo = lab.repo();
    for place in 0..26 {
        repo.game(&game(
            4,
            100,
            if place < 4 {
                90
            } else if place < 22 {
                70
            } else {
                50
            },
        ))
        .commit("Walk");
    }
    lab.json(&format!("project add game --repo game --bisect-minutes 0 --notify-url {}", slack.url));
    lab.cli("backfill game main --last 26 --wait");
    repo.write("pacegate.toml", &format!("{CONFIG}{SOLDIERS}")).commit("Count the army");
    lab.measure("--ref main");
    settle(&lab);

    assert_has(&slack.next(), "army fell from 70 men to 50 men");
    assert_eq!(each(&lab.api("regressions"), "state"), json!(["new", "acknowledged"]));
    assert_eq!(lab.sql("SELECT count(announced_sha) FROM regressions"), "1");
    assert_has(&lab.page("/regressions/1"), "army fell from 90 men to 70 men");
}
