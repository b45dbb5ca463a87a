//! Check runs: what they say, and that they arrive once.

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use pacegate_testkit::github::Fault;
use pacegate_testkit::studio::{CHECK, Studio};
use pacegate_testkit::*;

#[test]
fn trouble_at_github_ends_in_one_check_run_in_the_right_state() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, root, .. } = &studio;
    let create = "POST /repos/studio/game/check-runs";
    let faults =
        [Fault::Status(403), Fault::Limit(429), Fault::Status(500), Fault::Limit(403), Fault::ActsThenHangs];
    github.world().faults = faults.map(|fault| (create, fault)).into();
    lab.json("host drain rig");
    github.dispatch(root, json!(null));
    eventually("the last fault", || github.world().faults.is_empty().then_some(()));

    github.world().faults = vec![("PATCH", Fault::Limit(429)), ("PATCH", Fault::ActsThenFails)];
    github.world().tokens.values_mut().for_each(|token| token.is_live = false);
    lab.json("host resume rig");
    lab.wait_for(&json!(1));
    assert_eq!(studio.checks(root, "conclusion"), json!(["success"]));
    assert!(github.world().faults.is_empty());

    // A check whose completion never arrived is still open, whatever has happened here since.
    lab.json("host drain rig");
    lab.json("submit game --ref main");
    studio.check(root, CHECK, "queued");
    studio.checks(root, "id");
    github.world().faults = vec![("PATCH", Fault::Limit(429))];
    lab.json("job cancel 2");
    eventually("the refusal", || github.world().faults.is_empty().then_some(()));
    lab.json("submit game --ref main");
    assert_eq!(studio.checks(root, "status"), json!(["completed", "queued"]));
}

#[test]
fn a_crash_while_creating_makes_no_duplicate_and_a_suspension_loses_nothing() {
    let mut studio = Studio::with_reference_host(Lab::start(""));
    let (held, root) = (studio.lab.path("held"), studio.root.clone());
    studio.lab.json("host drain rig");
    studio.github.world().faults = vec![("POST /repos/studio/game/check-runs", Fault::ActsThenHangs)];
    let sha = studio
        .repo
        .game(&format!("until [ -e {} ]; do sleep 0.1; done; {SMOOTH}", held.display()))
        .commit("Wait");
    studio.github.dispatch(&sha, json!(null));
    studio.check(&sha, CHECK, "queued");
    let mut daemon = studio.lab.daemon.take().unwrap();
    kill(&daemon.0.id().to_string(), Signal::KILL);
    daemon.0.wait().unwrap();

    studio.lab.up("");
    let Studio { lab, github, .. } = &studio;
    lab.json("host resume rig");
    studio.check(&sha, CHECK, "in_progress");
    eventually("the game", || {
        lab.api("jobs/1")["attempts"][0]["phase"].as_str()?.contains("walk").then_some(())
    });
    github.world().suspended = true;
    assert_snapshot!(studio.answer(&github.send("installation", &json!({ "action": "suspend" }))), @"noted: the App was suspended; check runs wait until that ends");
    std::fs::write(held, "").unwrap();
    eventually("the refusal", || {
        lab.api("github")["unsent"][0]["problem"].as_str()?.contains("suspended").then_some(())
    });
    assert_has(&lab.page("/github"), "The App is suspended here");
    assert_snapshot!(lab.cli(&format!("submit game --ref {root}")).refusal(), @"error: GitHub answered 403: This installation has been suspended");

    github.world().suspended = false;
    github.send("installation", &json!({ "action": "unsuspend" }));
    studio.check(&sha, CHECK, "success");
    let mut history = studio.checks(&sha, "history");
    history[0].as_array_mut().unwrap().dedup();
    assert_eq!(history, json!([["queued", "in_progress", "completed"]]));
}

#[test]
fn only_a_whole_verdict_from_real_hardware_can_let_a_merge_through() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, repo, .. } = &studio;
    let config = format!("{CONFIG}{}", CONFIG[CONFIG.find("[scenario").unwrap()..].replace("walk", "swim"));
    let both = repo.write("pacegate.toml", &config).commit("Swim");
    lab.measure("--ref main --scenario walk");
    assert_eq!(studio.checks(&both, "name"), json!(["pacegate / default (partial: walk/quick)"]));

    let hostile =
        repo.branch("hostile").game("preset='`@studio/all|<img>##[error]x'; play 16 14").commit("@everyone");
    let ran = lab.cli("submit game --ref hostile --wait");
    assert_snapshot!(scrubbed(&ran.stdout), @r"
    Job 2 of game, target default: [commit] @everyone
    Attempt 1 on rig: completed
    RUN  SCENARIO          OUTCOME  P95    LONGEST  WHY
    2    walk / quick / 1  invalid  16 ms  16 ms    the game ran preset ``@studio/all|<img>## [error]x`, not `quick`
    3    swim / quick / 1  invalid  16 ms  16 ms    the game ran preset ``@studio/all|<img>## [error]x`, not `quick`
    inconclusive: walk / quick / repeat 1: the game ran preset ``@studio/all|<img>## [error]x`, not `quick`
    http://[address]/jobs/2
    ");
    let check = studio.check(&hostile, CHECK, "action_required");
    assert_snapshot!(scrubbed(Studio::summary(&check)), @r"
    **Inconclusive: the evidence is not enough**

    ` walk / quick / repeat 1: the game ran preset ''@studio/all¦<img>##[error]x', not 'quick' `

    Commit ` [commit] `, target ` default `, host [` rig `](http://[address]/hosts/rig).

    #### Why, in [` walk / quick `](http://[address]/runs/2)

    Intervals only, so the bound is unknown, frame 16.0 ms, p95 16.0 ms


    Where to look:

    - Scene validity: The launch or the fixture: the game did not play what the scenario asks for.

    #### Why, in [` swim / quick `](http://[address]/runs/3)

    Intervals only, so the bound is unknown, frame 16.0 ms, p95 16.0 ms


    Where to look:

    - Scene validity: The launch or the fixture: the game did not play what the scenario asks for.

    #### ` swim ` at ` quick `

    | Check | Measured | Budget | Result |
    |---|--:|--:|---|
    | Interval p95 | 16 ms | 18 ms | ✅ within |
    | Interval p99 | 16 ms | 25 ms | ✅ within |
    | Longest interval | 16 ms | 50 ms | ✅ within |
    | Hitches per minute | 0 | 2 | ✅ within |
    | Hitches in a row | 0 | 1 | ✅ within |
    | Untimed frames | 0 | 0 | ✅ within |

    #### ` walk ` at ` quick `

    | Check | Measured | Budget | Result |
    |---|--:|--:|---|
    | Interval p95 | 16 ms | 18 ms | ✅ within |
    | Interval p99 | 16 ms | 25 ms | ✅ within |
    | Longest interval | 16 ms | 50 ms | ✅ within |
    | Hitches per minute | 0 | 2 | ✅ within |
    | Hitches in a row | 0 | 1 | ✅ within |
    | Untimed frames | 0 | 0 | ✅ within |

    **Worst frame**, in ` swim / quick `: ` Interval: 16 ms `, ` When: frame 0 at 0 s `. [See its run.](http://[address]/runs/3)

    [Job 2, with its logs and captures](http://[address]/jobs/2) · [Trend](http://[address]/projects/game)
    ");
    let outside_code: String = Studio::summary(&check).split('`').step_by(2).collect();
    assert!(!outside_code.contains(['@', '<']), "{outside_code}");

    let broken = repo.branch("broken").write("pacegate.toml", "secnods = 3").commit("Break it");
    lab.measure("--ref broken");
    assert_snapshot!(scrubbed(Studio::summary(&studio.check(&broken, CHECK, "action_required"))), @r"
    **Error: the commit could not be measured**

    ` pacegate.toml: TOML parse error at line 1, column 1   ¦ 1 ¦ secnods = 3   ¦ ^^^^^^^ unknown field 'secnods', expected one of 'build', 'target', 'metric', 'budget', 'scenario', 'categories' `

    Commit ` [commit] `, target ` all `.

    [Job 3, with its logs and captures](http://[address]/jobs/3) · [Trend](http://[address]/projects/game)
    ");

    lab.json("backfill game main~1 --wait");
    assert_eq!(studio.checks(&studio.root, "name"), json!([]));

    lab.sql("DROP TRIGGER pose ON leases");
    lab.json("host drain rig");
    let trial = repo.branch("trial").commit("On trial");
    lab.json("submit game --ref trial");
    studio.check(&trial, CHECK, "queued");
    lab.json("host resume rig");
    studio.check(&trial, "pacegate / default (software)", "success");
    assert_eq!(studio.checks(&trial, "name"), json!(["pacegate / default (software)"]));
}

#[test]
fn a_game_that_is_over_budget_can_be_excused_in_plain_sight() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, repo, .. } = &studio;
    let sha = repo.game(STUTTERING).commit("Add trees");
    assert_eq!(lab.measure("--ref main").0, 1);
    assert_eq!(studio.check(&sha, CHECK, "failure")["output"]["title"], "Over budget: Interval p95");

    let until = chrono::Utc::now().date_naive() + chrono::Days::new(2);
    let waive = |check: &str, until: &str| {
        lab.cli(&format!("waiver add game {check} --until {until} --reason @trees"))
    };
    assert_snapshot!(waive("interval_p95_ms", "2001-01-01").refusal(), @"error: a waiver must end between today, [date], and [date]");
    assert_snapshot!(waive("interval_p95_ms", "01/02/27").refusal(), @r"
    error: invalid value '01/02/27' for '--until <YYYY-MM-DD>': write the year first, as YYYY-MM-DD, or spell the month out

    For more information, try '--help'.
    ");
    assert_snapshot!(waive("untimed_presentation_frames", &until.to_string()).refusal(), @"error: `untimed_presentation_frames` is about the evidence, which cannot be waived");
    assert_eq!(waive("Interval-P95-ms", &until.format("%Y/%m/%d").to_string()).code, 0);
    let check = studio.check(&sha, CHECK, "neutral");
    assert_snapshot!(scrubbed(Studio::summary(&check)), @r"
    **Over budget (waived)**

    ` walk / quick / repeat 1: Interval p95 is 24 ms, over its budget of 18 ms `

    Commit ` [commit] `, target ` default `, host [` rig `](http://[address]/hosts/rig).

    #### Why, in [` walk / quick `](http://[address]/runs/1)

    Intervals only, so the bound is unknown, frame 24.0 ms, p95 24.0 ms


    Where to look:

    - Interval p95: The usual frame, which is itself too long. See frames 0, 1, 2, 3, 4 and 5 more.

    #### ` walk ` at ` quick `

    | Check | Measured | Budget | Result |
    |---|--:|--:|---|
    | Interval p95 | 24 ms | 18 ms | ➖ over, waived until [date]: ` @trees ` |
    | Interval p99 | 24 ms | 25 ms | ✅ within |
    | Longest interval | 24 ms | 50 ms | ✅ within |
    | Hitches per minute | 0 | 2 | ✅ within |
    | Hitches in a row | 0 | 1 | ✅ within |
    | Untimed frames | 0 | 0 | ✅ within |

    **Worst frame**, in ` walk / quick `: ` Interval: 24 ms `, ` When: frame 0 at 0 s `. [See its run.](http://[address]/runs/1)

    [Job 1, with its logs and captures](http://[address]/jobs/1) · [Trend](http://[address]/projects/game)
    ");
    assert_has(&lab.page("/projects/game"), &format!("waived until {until} by admin: @trees"));

    lab.json("waiver remove game 1");
    studio.check(&sha, CHECK, "failure");
    lab.json("project set game --report-only");
    assert_eq!(studio.check(&sha, CHECK, "neutral")["output"]["title"], "Over budget (report only)");
    assert_has(&lab.page("/projects/game"), "report-only");
    let crashing = repo.game("exit 1").commit("Crash");
    lab.measure("--ref main");
    studio.check(&crashing, CHECK, "action_required");
}
