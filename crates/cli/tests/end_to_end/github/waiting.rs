//! Deliveries that meet a full queue, are replayed, or are sent again and again.

use insta::assert_snapshot;
use serde_json::{Value, json};

use pacegate_testkit::studio::Studio;
use pacegate_testkit::*;

/// Copies of job 1 that nobody asked for, which are more than a project's queue holds.
const FILL_QUEUE: &str = "
    DO $$ DECLARE columns text; BEGIN
        SELECT string_agg(column_name, ', ') INTO columns FROM information_schema.columns
        WHERE table_name = 'jobs' AND table_schema = 'public' AND is_generated = 'NEVER' AND column_name NOT IN ('id', 'priority');
        EXECUTE format('INSERT INTO jobs (priority, %1$s) SELECT -9, %1$s FROM jobs, generate_series(1, 5501) WHERE id = 1', columns);
    END $$";
const RETRY_NOW: &str = "UPDATE deliveries SET next_try_at = now(); NOTIFY pacegate_wake, 'Deliveries'";

#[track_caller]
fn delivery_saying(lab: &Lab, guid: &str, words: &str) -> Value {
    let is_it =
        |it: &&Value| it["id"] == guid && it["message"].as_str().is_some_and(|said| said.contains(words));
    eventually(words, || lab.api("deliveries").as_array()?.iter().find(is_it).cloned())
}

#[test]
fn deliveries_wait_out_a_full_queue_and_their_cancellations_do_not() {
    let studio = Studio::new(Lab::scripted());
    let Studio { lab, github, repo, root } = &studio;
    lab.json("host drain rig");
    lab.json("trigger add game pull-request");
    let (earlier, guid) = github.dispatch(root, json!({}));
    studio.job_of(&guid);
    let change =
        |head: &str| github.send("pull_request", &github.pull_request("synchronize", root, head, false));
    let outdated = studio.job_of(&change(&repo.branch("change").commit("First")));
    lab.sql(FILL_QUEUE);

    let (second, unsigned) = (repo.commit("Second"), Lab::payload(json!({ "repeats": 4 })));
    assert_eq!(lab.send_webhook("without-app", &unsigned, WEBHOOK_SECRET), 202);
    let (cancelled, withdrawn) = github.dispatch(root, json!({ "repeats": 3 }));
    let waiting = [
        (change(&second), &second),
        (github.dispatch(root, json!({ "repeats": 2 })).1, root),
        (github.send_run("requested", &earlier, json!({ "run_attempt": 2 })), root),
        ("without-app".to_owned(), root),
    ];
    for guid in waiting.iter().map(|it| &it.0).chain([&withdrawn]) {
        assert_eq!(delivery_saying(lab, guid, "the queue is full")["state"], "pending");
    }
    assert_eq!(lab.api(&format!("jobs/{}", outdated["id"]))["outcome"], "cancelled");
    studio.settled(&github.send_run("completed", &cancelled, json!({ "conclusion": "cancelled" })));

    repo.git("checkout main");
    repo.commit("Later");
    lab.sql(&format!("DELETE FROM jobs WHERE priority = -9; {RETRY_NOW}"));
    for (guid, sha) in waiting {
        assert_eq!(studio.job_of(&guid)["sha"], **sha);
    }
    assert_snapshot!(studio.answer(&withdrawn), @"ignored: workflow run [id], attempt 1 was cancelled");
}

#[test]
fn a_replay_keeps_its_commit_and_a_repeated_body_is_measured_ever_less_often() {
    let lab = Lab::scripted();
    let repo = lab.repo();
    let first = repo.game(SMOOTH).commit("Walk");
    lab.add_project();
    lab.wait_until("rig", "qualified");
    lab.json("host drain rig");
    let body = Lab::payload(json!({}));
    // Each job ends before the next dispatch, which would otherwise share it.
    let send = |guid: &str| {
        let job = lab.dispatch(guid, &body)["job_ids"][0].clone();
        lab.json(&format!("job cancel {job}"))["sha"].clone()
    };
    assert_eq!(["one", "two", "three"].map(send), [&*first; 3]);
    assert_eq!(lab.send_webhook("four", &body, WEBHOOK_SECRET), 202);
    assert_eq!(delivery_saying(&lab, "four", "measured 3 times in a day")["state"], "pending");
    let copy = lab.dispatch("five", &body);
    assert_eq!(copy["state"], "noted");
    assert_snapshot!(scrubbed(copy["message"].as_str().unwrap()), @"delivery four has the same body, and waits to measure the same commit");

    let second = repo.commit("Later");
    assert_eq!(send("six"), second);
    lab.json("delivery replay one");
    assert_eq!(delivery_saying(&lab, "one", "1 job")["job_ids"], json!([1]));

    lab.sql(&format!("UPDATE requests SET created_at = created_at - interval '6 minutes'; {RETRY_NOW}"));
    delivery_saying(&lab, "four", "1 job");
    assert_eq!(each(&lab.json("job list"), "sha"), json!([first, second, first, first, first]));
}
