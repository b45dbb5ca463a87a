//! Pull requests compared with their merge base, and regressions on their commits.

use insta::assert_snapshot;
use serde_json::json;

use pacegate_testkit::studio::{CHECK, Studio};
use pacegate_testkit::*;

#[test]
fn a_pull_request_is_compared_with_its_merge_base_and_can_be_gated_on_that() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("trigger add game pull-request");
    lab.json("project set game --compare-pull-requests");
    let slower = repo.branch("change").game("play 17 13").commit("Slower, and within budget");
    repo.git("checkout main");
    let tip = repo.game("play 17 13").commit("Landed meanwhile");
    let push = |base: &str, head: &str| {
        let delivery = studio.expect(
            &github.send("pull_request", &github.pull_request("synchronize", base, head, false)),
            "accepted",
            "2 jobs",
        );
        lab.wait_for(&delivery["job_ids"][0]);
        lab.wait_for(&delivery["job_ids"][1])
    };
    assert_eq!(push(&tip, &slower)["base_sha"], *root);
    assert_eq!(studio.checks(&slower, "conclusion"), json!(["success"]));
    let check = studio.check(&slower, CHECK, "success");
    assert_eq!(check["output"]["title"], "Within budget, but worse than the merge base");
    assert_snapshot!(scrubbed(Studio::summary(&check)), @r"
    **Within budget**

    ` 1 run within budget `

    Commit ` [commit] `, target ` default `, host [` rig `](http://[address]/hosts/rig).

    [` walk / quick `](http://[address]/runs/1): Intervals only, so the bound is unknown, frame 17.0 ms, p95 17.0 ms.

    #### ` walk ` at ` quick `

    | Check | Measured | Budget | Result |
    |---|--:|--:|---|
    | Interval p95 | 17 ms | 18 ms | ✅ within |
    | Interval p99 | 17 ms | 25 ms | ✅ within |
    | Longest interval | 17 ms | 50 ms | ✅ within |
    | Hitches per minute | 0 | 2 | ✅ within |
    | Hitches in a row | 0 | 1 | ✅ within |
    | Untimed frames | 0 | 0 | ✅ within |

    **Worst frame**, in ` walk / quick `: ` Interval: 17 ms `, ` When: frame 0 at 0 s `. [See its run.](http://[address]/runs/1)

    [Job 1, with its logs and captures](http://[address]/jobs/1) · [Trend](http://[address]/projects/game)

    ### [Compared with ` [commit] `](http://[address]/jobs/2/comparison)

    ` walk / quick on rig `, 4 runs a side: Interval p95 rose from 16 ms to 17 ms; Interval p99 rose from 16 ms to 17 ms.

    | | Before | After | Change, with its noise | |
    |---|--:|--:|--:|---|
    | Interval p95 | 16 ms | 17 ms | +1 ms to +1 ms | ❌ **worse** |
    | Interval p99 | 16 ms | 17 ms | +1 ms to +1 ms | ❌ **worse** |
    | Longest interval | 16 ms | 17 ms | +1 ms to +1 ms | same |
    | Hitches per minute | 0 | 0 | 0 to +358.35 | same |
    | Hitches in a row | 0 | 0 | 0 to +1.33 | same |
    | Usual frame | 16.0 ms | 17.0 ms | +1 ms to +1.0 ms | ❌ **worse** |
    | Time lost in 1,000 frames | 0 ms | 0 ms | 0 ms to +949.2 ms | same |

    > Without a ` state_hash ` on both sides, only events and inputs could show that the play differs.
    ");

    lab.json("project set game --gate both");
    assert_eq!(studio.check(&slower, CHECK, "failure")["output"]["title"], "Worse than the merge base");

    // A game that is over budget can still be held to getting no worse.
    lab.json("project set game --gate regressions");
    let base = repo.game(STUTTERING).commit("Over budget");
    let no_worse = repo.branch("tidy").commit("Tidy");
    push(&base, &no_worse);
    assert_eq!(studio.checks(&no_worse, "conclusion"), json!(["neutral"]));
    let dodge = repo
        .write("pacegate.toml", &CONFIG.replace("\"{preset}\"", "\"{preset}\", \"x\""))
        .commit("Another workload");
    push(&base, &dodge);
    assert_eq!(studio.checks(&dodge, "conclusion"), json!(["action_required"]));
    let check = studio.check(&dodge, CHECK, "action_required");
    assert_snapshot!(studio.answer(&github.press(&check, Some(&check["actions"][0]), "writer")), @"noted: writer accepted the workload of job 5");
    for (flags, conclusion) in [("--max-repeats 4", "failure"), ("", "neutral")] {
        lab.json(&format!("compare game --base {base} --ref {dodge} --config-ref {dodge} --wait {flags}"));
        assert_eq!(studio.checks(&dodge, "conclusion").as_array().unwrap().last().unwrap(), conclusion);
    }

    // Nothing else vouches for a commit that was not compared.
    let pushed = repo.commit("No pull request");
    lab.measure(&format!("--ref {pushed}"));
    assert_eq!(studio.checks(&pushed, "conclusion"), json!(["failure"]));
}

#[test]
fn a_regression_is_told_once_on_its_culprit() {
    let studio = Studio::new(Lab::in_process());
    let Studio { lab, repo, .. } = &studio;
    repo.write("pacegate.toml", &format!("build.steps = [['true']]\n{CONFIG}"));
    let shas = [16, 16, 16, 16, 70, 70, 70].map(|ms| repo.game(&format!("stall {ms}")).commit("Walk"));
    lab.cli("backfill game main --last 7 --wait");
    let check = studio.check(&shas[4], "pacegate / regression 1", "neutral");
    assert_snapshot!(scrubbed(Studio::summary(&check)), @r"
    Hitches per minute rose from 0 to 215.83 at [commit], in ` pathfinding `, confirmed on rig.

    ` pathfinding ` owns 1 of 1 slow frame. Slow at 70.0 ms: frame 13. The self time of ` pathfinding ` grows from 0 ms to 55.0 ms.

    | Series | Before | After |
    |---|--:|--:|
    | Hitches per minute of ` walk / quick on rig ` | 0 | 215.83 |
    | Interval p95 of ` walk / quick on rig ` | 16 ms | 70 ms |
    | Interval p99 of ` walk / quick on rig ` | 16 ms | 70 ms |
    | Longest interval of ` walk / quick on rig ` | 16 ms | 70 ms |
    | Hitches in a row of ` walk / quick on rig ` | 0 | 1 |

    [Regression 1](http://[address]/regressions/1)
    ");
    let proof = lab.json("regression show 1")["bisection"]["culprit"]["job_id"].take();
    assert_has(
        &read(lab.download(&json!({ "id": proof })).join("baseline/job.log")),
        "A clean build was asked for",
    );
    lab.json("regression set 1 --state expected --note @all");
    assert_eq!(
        each(&studio.checks(&shas[4], "output"), "title"),
        json!(["Hitches per minute rose at this commit (expected)"])
    );
    assert_eq!(studio.github.world().checks.len(), 1);
}

#[test]
fn a_merge_queue_is_gated_on_regressions_as_its_pull_requests_are() {
    let studio = Studio::with_reference_host(Lab::scripted());
    let Studio { lab, github, repo, .. } = &studio;
    lab.json("trigger add game push --branch gh-readonly-queue/**");
    lab.json("project set game --gate regressions");
    let base = repo.game(STUTTERING).commit("Over budget");
    for (number, game, conclusion) in [(5, STUTTERING, "neutral"), (6, "play 27 9", "failure")] {
        let branch = format!("gh-readonly-queue/main/pr-{number}-{base}");
        let sha = repo.branch(&branch).game(game).commit("Merge");
        let push = json!({ "ref": format!("refs/heads/{branch}"), "before": "0".repeat(40), "after": sha });
        studio.expect(&github.send("push", &push), "accepted", "2 jobs");
        studio.check(&sha, CHECK, conclusion);
    }
}
