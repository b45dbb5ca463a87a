//! Only a qualified host gets jobs.

use pacegate_api::{AttemptEnding, JobId};
use pacegate_plan::run::Ending;
use pacegate_store::access::{enrolments, tokens};
use pacegate_store::{StoreError, events, hosts, jobs};

use crate::support::*;

#[tokio::test]
async fn a_calibration_expires_and_a_failed_one_bars_the_host_until_a_good_one() {
    let lab = Lab::with_jobs(1).await;
    lab.expire_after(
        "UPDATE hosts SET calibrated_until = calibrated_until - interval '25 hours' WHERE name = 'a'",
    )
    .await;
    assert_eq!(lab.state("a").await, "unknown, qualify");
    lab.calibrate("a", Some("too noisy")).await;
    lab.report("a", "24.1").await;
    assert_eq!(lab.state("a").await, "unqualified, idle");
    lab.expire_after("UPDATE hosts SET calibrated_until = calibrated_until - interval '6 min'").await;
    assert_eq!(lab.state("a").await, "unqualified, qualify");
    lab.calibrate("a", None).await;
    assert_eq!(lab.state("a").await, "qualified, job 1");

    let events = events::of_host(&lab.db, "a").await.unwrap();
    let history: Vec<String> = events.iter().rev().map(|event| event.health.unwrap().to_string()).collect();
    assert_eq!(history, ["unknown", "qualified", "unknown", "unqualified", "qualified"]);
}

#[tokio::test]
async fn a_probe_that_fails_for_a_moment_neither_opens_an_epoch_nor_hides_one() {
    let lab = Lab::with_jobs(0).await;
    let during = lab.report("a", "").await;
    assert_eq!((during.epoch.number, during.fingerprint.get("driver")), (1, Err("it hung")));
    assert_eq!(lab.report("a", "24.2").await.epoch.changes, ["driver: 24.1 → 24.2"]);
    assert_eq!(lab.state("a").await, "unknown, qualify");
}

#[tokio::test]
async fn a_drained_host_finishes_its_job_and_qualifies_before_the_next() {
    let lab = Lab::with_jobs(2).await;
    let first = lab.take("a").await;
    hosts::health::drain(&lab.db, "a", "ops", Some("new fan")).await.unwrap();
    lab.complete(&first, 16.0).await;
    assert_eq!(lab.state("a").await, "maintenance, idle");
    hosts::health::resume(&lab.db, "a", "ops").await.unwrap();
    assert_eq!(lab.state("a").await, "unknown, qualify");
    assert_eq!(lab.trend("a").await, [(1, 16.0)]);
}

#[tokio::test]
async fn a_silent_host_is_offline_until_it_calls_again() {
    let lab = Lab::with_jobs(0).await;
    lab.expire_after("UPDATE hosts SET last_seen_at = now() - interval '2 min' WHERE name = 'a'").await;
    assert_eq!([lab.state("a").await, lab.state("a").await], ["offline, idle", "qualified, idle"]);
}

#[tokio::test]
async fn repeated_spoiled_runs_cost_a_host_its_job_and_its_qualification() {
    let lab = Lab::with_jobs(1).await;
    for host in ["a", "b"] {
        let attempt = lab.take(host).await;
        for retry in 0..3 {
            lab.record(&attempt, 16.0, Ending::Stopped, Some(retry)).await;
        }
        lab.finish(&attempt, AttemptEnding::Disturbed).await;
        assert_eq!(lab.state(host).await, "unknown, qualify");
        lab.calibrate(host, None).await;
        lab.sql("UPDATE jobs SET queued_at = now() - interval '1 hour'").await.unwrap();
        assert_eq!(lab.state(host).await, "qualified, idle");
    }
    let job = jobs::get(&lab.db, JobId(1)).await.unwrap();
    assert_eq!(job.status(), "inconclusive");
    assert!(job.message.unwrap().contains(": hot, from"));

    lab.sql(
        "UPDATE leases SET started_at = now() - interval '30 hours', ended_at = now() - interval '18 hours'",
    )
    .await
    .unwrap();
    let record = &hosts::track_records::by_host(&lab.db, None).await.unwrap()["a"];
    assert_eq!((record.runs, record.spoiled_runs, record.culprits[0].runs), (3, 3, 3));
    assert_eq!(format!("{:.2} {:.2}", record.utilisation_day, record.utilisation_week), "0.25 0.07");
    assert_eq!(lab.trend("a").await, []);
}

#[tokio::test]
async fn an_enrolment_token_works_once_within_a_day_and_for_nothing_else() {
    let lab = Lab::with_jobs(0).await;
    assert!(matches!(enrolments::create(&lab.db, "a").await, Err(StoreError::Conflict(_))));
    let (once, late) =
        (enrolments::create(&lab.db, "c").await.unwrap(), enrolments::create(&lab.db, "d").await.unwrap());
    let bearer = async |token| {
        tokens::authenticate(&lab.db, tokens::Kind::Api, token).await.unwrap().map(|it| it.role.to_string())
    };
    assert_eq!(bearer(&once.token).await, None);

    let claimed = enrolments::claim(&lab.db, &once.token).await.unwrap().unwrap();
    assert_eq!((claimed.name.as_str(), bearer(&claimed.token).await), ("c", Some("agent".to_owned())));
    lab.sql("UPDATE tokens SET expires_at = expires_at - interval '25 hours'").await.unwrap();
    for token in [&once.token, &late.token, &claimed.token] {
        assert!(enrolments::claim(&lab.db, token).await.unwrap().is_none());
    }
}

#[tokio::test]
async fn reinstalling_a_host_revokes_its_old_token_unless_another_host_shares_it() {
    let lab = Lab::with_jobs(0).await;
    lab.expire_after("UPDATE hosts SET last_seen_at = now() - interval '2 min'").await;
    let reinstall = async |name| {
        enrolments::claim(&lab.db, &enrolments::create(&lab.db, name).await.unwrap().token).await.unwrap();
        tokens::list(&lab.db).await.unwrap().into_iter().map(|token| token.name).collect::<Vec<_>>()
    };
    assert_eq!(reinstall("a").await, ["agents", "a"]);
    assert_eq!(reinstall("b").await, ["a", "b"]);
}
