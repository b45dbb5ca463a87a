//! Leases, runs and artifacts.

use futures_util::TryStreamExt;
use pacegate_api::agent::{Finish, Heartbeat};
use pacegate_api::{AttemptEnding, JobId, Side, TokenId};
use pacegate_frames::outcome::JobOutcome;
use pacegate_store::jobs::leases;
use pacegate_store::runs::{artifacts, blobs};
use pacegate_store::{StoreError, hosts, jobs};
use sha2::{Digest, Sha256};

use crate::support::*;

#[tokio::test]
async fn a_silent_hosts_job_moves_on_and_its_late_result_counts_for_nothing() {
    let lab = Lab::with_jobs(1).await;
    let beat = Heartbeat::default();
    let first = lab.take("a").await;
    lab.expire_after("UPDATE leases SET heartbeat_at = now() - interval '10 s'").await;
    assert!(leases::heartbeat(&lab.db, first.lease_id, TokenId(1), &beat).await.unwrap().1);
    lab.expire_after("UPDATE leases SET heartbeat_at = now() - interval '2 min'").await;
    assert!(!leases::heartbeat(&lab.db, first.lease_id, TokenId(1), &beat).await.unwrap().1);

    let second = lab.take("b").await;
    lab.complete(&first, 40.0).await;
    lab.complete(&second, 16.0).await;
    // As an agent does when an acknowledgement is lost.
    lab.complete(&second, 16.0).await;

    let job = jobs::get(&lab.db, JobId(1)).await.unwrap();
    assert_eq!(job.outcome, Some(JobOutcome::Pass));
    assert!(job.message.unwrap().ends_with("superseded run that was over budget"));
    assert_eq!(
        job.runs.iter().map(|run| (run.attempt, run.superseded)).collect::<Vec<_>>(),
        [(1, true), (2, false)]
    );
    assert_eq!((lab.trend("a").await, lab.trend("b").await), (vec![], vec![(1, 16.0)]));
}

#[tokio::test]
async fn a_job_that_overruns_two_deadlines_is_an_error() {
    let lab = Lab::with_jobs(1).await;
    for host in ["a", "b"] {
        lab.take(host).await;
        lab.expire_after("UPDATE leases SET deadline_at = now() - interval '1 s'").await;
    }
    let job = jobs::get(&lab.db, JobId(1)).await.unwrap();
    assert_eq!(
        (job.outcome, job.message.as_deref()),
        (Some(JobOutcome::Error), Some("its host was lost 2 times"))
    );
}

#[tokio::test]
async fn a_driver_update_splits_the_series_and_the_schema_guards_its_rules() {
    let lab = Lab::with_jobs(3).await;
    lab.complete(&lab.take("a").await, 16.0).await;
    lab.enrol("a", "24.2").await;
    let second = lab.take("a").await;

    let second_lease =
        "INSERT INTO leases (job_id, fence, host_id, epoch_id, deadline_at) VALUES (3, 1, 1, 1, now())";
    assert!(lab.sql(second_lease).await.unwrap_err().contains("one_job_per_host"));
    assert!(lab.sql("UPDATE verdicts SET outcome = 'pass'").await.unwrap_err().contains("append-only"));

    lab.complete(&second, 17.0).await;
    assert_eq!(lab.trend("a").await, [(1, 16.0), (2, 17.0)]);
    assert_eq!(hosts::named(&lab.db, "a").await.unwrap().epoch.changes, ["driver: 24.1 → 24.2"]);
}

#[tokio::test]
async fn an_artifact_of_several_chunks_comes_back_whole_and_a_wrong_hash_is_refused() {
    let lab = Lab::with_jobs(1).await;
    let lease = lease(&lab.take("a").await);
    let content: Vec<u8> = (0..700_000u32).flat_map(u32::to_le_bytes).collect();
    let sha256 = hex::encode(Sha256::digest(&content));
    let upload = async |path, content| artifacts::upload(&lab.db, lease, path, &sha256, content).await;

    assert!(matches!(upload("cut", &content[..9]).await, Err(StoreError::Invalid(_))));
    assert!(matches!(upload("../out", &content[..]).await, Err(StoreError::Invalid(_))));
    upload("one", &content[..]).await.unwrap();
    upload("two", &content[..]).await.unwrap();
    assert!(matches!(upload("claimed", &[][..]).await, Err(StoreError::Invalid(_))));

    let listed = artifacts::of_job(&lab.db, JobId(1)).await.unwrap();
    assert_eq!(
        listed.iter().map(|file| (file.path.as_str(), file.size)).collect::<Vec<_>>(),
        [("one", 2_800_000), ("two", 2_800_000)]
    );
    let chunks: Vec<Vec<u8>> = blobs::read(lab.db.clone(), sha256).try_collect().await.unwrap();
    assert!(chunks.len() == 3 && chunks.concat() == content);
}

#[tokio::test]
async fn a_comparisons_error_is_put_down_only_to_the_commit_that_its_agent_names() {
    let lab = Lab::with_jobs(3).await;
    lab.sql("UPDATE jobs SET purpose = 'compare', base_sha = sha WHERE id > 1").await.unwrap();
    for failed_side in [None, None, Some(Side::Baseline)] {
        let finish =
            Finish { ending: AttemptEnding::Error, message: None, failed_side, log_tail: String::new() };
        leases::finish(&lab.db, lease(&lab.take("a").await), &finish).await.unwrap();
    }
    let sides = sqlx::query_scalar::<_, Option<Side>>("SELECT failed_side FROM jobs ORDER BY id");
    assert_eq!(sides.fetch_all(&lab.db).await.unwrap(), [Some(Side::Commit), None, Some(Side::Baseline)]);
}
