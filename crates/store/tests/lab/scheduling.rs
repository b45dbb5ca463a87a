//! Which job goes to which host, and when.

use pacegate_api::{AttemptEnding, JobId, TokenId};
use pacegate_plan::run::Ending;
use pacegate_store::access::tokens;
use pacegate_store::jobs;
use pacegate_store::jobs::queue;

use crate::support::*;

#[tokio::test]
async fn identical_queued_requests_share_a_job_at_the_highest_priority() {
    let lab = Lab::with_jobs(1).await;
    let at_once =
        futures_util::future::join_all([0, 0, 5, -1].map(|priority| lab.submit(1, "", priority))).await;
    assert_eq!(at_once, [2; 4]);
    assert_eq!(lab.submit(1, "warmup_seconds = 1", 9).await, 3);
    assert_eq!([lab.state("a").await, lab.state("b").await], ["qualified, job 3", "qualified, job 2"]);

    let shared = jobs::get(&lab.db, JobId(2)).await.unwrap();
    assert_eq!((shared.priority, shared.shared_with.len()), (5, 3));
    assert_eq!(lab.submit(1, "", 0).await, 4, "a running job is not joined");
}

#[tokio::test]
async fn a_series_waits_for_its_host_but_not_for_long_or_for_a_dead_one() {
    let lab = Lab::with_jobs(4).await;
    lab.complete(&lab.take("b").await, 16.0).await;
    assert_eq!(lab.state("a").await, "qualified, idle");

    lab.sql("UPDATE jobs SET queued_at = now() - interval '11 min' WHERE id = 2").await.unwrap();
    lab.complete(&lab.take("b").await, 16.0).await;
    lab.sql("UPDATE jobs SET queued_at = now() - interval '11 min' WHERE id = 3").await.unwrap();
    lab.complete(&lab.take("a").await, 16.0).await;
    assert_eq!(lab.state("a").await, "qualified, idle", "a stand-in does not take the series over");

    lab.expire_after("UPDATE hosts SET last_seen_at = now() - interval '2 min' WHERE name = 'b'").await;
    assert_eq!(lab.state("a").await, "qualified, job 4");
}

#[tokio::test]
async fn a_job_goes_only_to_a_host_that_meets_its_needs() {
    let lab = Lab::with_jobs(0).await;
    lab.submit(0, "[target.fast]\nrefresh_hz = 144", 0).await;
    lab.submit(0, "[target.tv]\nrefresh_hz = 60\ntools = ['mold']", 0).await;
    lab.sql("UPDATE hosts SET missing_tools = '{mold}'").await.unwrap();
    assert_eq!([lab.state("a").await, lab.state("b").await], ["qualified, idle", "qualified, job 1"]);
    lab.report("a", "24.1").await;
    assert_eq!(lab.state("a").await, "qualified, job 2");
}

#[tokio::test]
async fn a_crash_on_a_disturbed_host_is_not_measured_again() {
    let lab = Lab::with_jobs(1).await;
    let first = lab.take("a").await;
    lab.record(&first, 16.0, Ending::Signalled { signal: 11 }, Some(0)).await;
    lab.finish(&first, AttemptEnding::Interrupted).await;
    let second = lab.take("b").await;
    assert_eq!(second.done, second.plan.slots());
    lab.finish(&second, AttemptEnding::Completed).await;
    assert_eq!(jobs::get(&lab.db, JobId(1)).await.unwrap().status(), "inconclusive");
}

#[tokio::test]
async fn a_line_that_has_stood_for_an_hour_gets_one_turn() {
    let lab = Lab::with_jobs(0).await;
    for (position, priority) in [(0, -1), (1, -1), (2, 100), (3, 100)] {
        lab.submit(position, "", priority).await;
    }
    let forecast =
        async || Vec::from_iter(queue::open_jobs(&lab.db).await.unwrap().iter().map(|job| job.id.0));
    assert_eq!(forecast().await, [3, 4, 1, 2]);
    lab.sql("UPDATE jobs SET queued_at = now() - interval '61 min' WHERE priority < 0").await.unwrap();
    assert_eq!(forecast().await, [1, 3, 4, 2]);
    for expected in [1, 3, 4, 2] {
        let assignment = lab.take("a").await;
        assert_eq!(assignment.job_id.0, expected);
        lab.complete(&assignment, 16.0).await;
    }
}

#[tokio::test]
async fn an_agent_that_was_revoked_while_it_waited_gets_no_job() {
    let lab = Lab::with_jobs(1).await;
    tokens::revoke(&lab.db, TokenId(1)).await.unwrap();
    assert_eq!([lab.state("a").await, lab.state("a").await], ["offline, idle"; 2]);
}

#[tokio::test]
async fn a_host_finds_its_job_behind_any_number_that_are_left_to_another() {
    let lab = Lab::with_jobs(50).await;
    lab.complete(&lab.take("b").await, 16.0).await;
    assert_eq!(lab.state("a").await, "qualified, idle");
    let preferred = queue::open_jobs(&lab.db).await.unwrap().into_iter().map(|job| job.preferred_host);
    assert_eq!(Vec::from_iter(preferred), vec![Some("b".to_owned()); 49]);

    lab.sql("UPDATE commits SET position = NULL WHERE position = 49").await.unwrap();
    assert_eq!(lab.state("a").await, "qualified, job 50");
}
