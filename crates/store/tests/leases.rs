//! The queue's rules on a real Postgres, with time moved by editing rows instead of waiting.

use futures_util::TryStreamExt;
use pacegate_api::agent::{Assignment, Finish, Heartbeat, HostReport, Identity};
use pacegate_api::{AttemptEnding, Commit, NewProject, Request, RequestSource, Role, ShaOrigin};
use pacegate_core::config::Config;
use pacegate_core::envelope::Envelope;
use pacegate_core::fingerprint::Fingerprint;
use pacegate_core::frames::Capture;
use pacegate_core::gate::{Terms, judge};
use pacegate_core::git::Sha;
use pacegate_core::metric::Metric;
use pacegate_core::outcome::JobOutcome;
use pacegate_core::plan::{Selection, resolve};
use pacegate_core::profile::Profile;
use pacegate_core::run::{Ending, RunRecord};
use pacegate_store::cluster::Cluster;
use pacegate_store::leases::Lease;
use pacegate_store::requests::NewRequest;
use pacegate_store::*;
use sha2::{Digest, Sha256};

const CONFIG: &str = "[budget.b]\n[scenario.s]\ncommand = ['game']\npresets = ['b']\nrepeats = 1";

struct Lab {
    db: PgPool,
    token_id: i64,
    cluster: Cluster,
    _folder: tempfile::TempDir,
}

impl Lab {
    /// Has hosts `a` and `b`, and `jobs` queued jobs.
    async fn with_jobs(jobs: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        // Deeper than a socket's path may be long.
        let cluster = Cluster::start(&folder.path().join("deep folder/".repeat(12))).unwrap();
        let db = connect(&cluster.url()).await.unwrap();
        let token_id = tokens::create(&db, "agents", Role::Agent).await.unwrap().id;
        let new = NewProject {
            name: "game".into(),
            repo: "/game".parse().unwrap(),
            github: None,
            workflows: Vec::new(),
            default_branch: None,
        };
        let project = projects::add(&db, &new, &"main".parse().unwrap()).await.unwrap();
        let sha: Sha = "a".repeat(40).parse().unwrap();
        let request = || NewRequest {
            project_id: project.id,
            request: Request {
                source: RequestSource::Api,
                requested_by: "ci".into(),
                git_ref: "main".into(),
                sha_origin: ShaOrigin::Given,
            },
            delivery_id: None,
            commit: Commit {
                sha: sha.clone(),
                parents: Vec::new(),
                subject: String::new(),
                author: String::new(),
                committed_at: chrono::Utc::now(),
                position: Some(0),
            },
            policy_sha: sha.clone(),
            config_sha: None,
            selection: Selection::default(),
            work: Ok(resolve(None, &Config::parse(CONFIG).unwrap(), &Selection::default()).unwrap()),
        };
        let batch: Vec<NewRequest> = (0..jobs).map(|_| request()).collect();
        requests::submit(&mut db.acquire().await.unwrap(), &batch).await.unwrap();
        let lab = Self { db, token_id, cluster, _folder: folder };
        lab.report("a", "24.1").await;
        lab.report("b", "24.1").await;
        lab
    }

    async fn report(&self, host: &str, driver: &str) {
        let mut fingerprint = Fingerprint::default();
        fingerprint.set("display_server", Ok("X11".into()));
        fingerprint.set("driver", Ok(driver.into()));
        let qualification = Profile::Software.qualify(fingerprint, None, false);
        let report = HostReport {
            identity: identity(host),
            labels: Vec::new(),
            agent_version: "1".into(),
            qualification,
        };
        hosts::report(&self.db, self.token_id, &report).await.unwrap();
    }

    async fn take(&self, host: &str) -> Assignment {
        leases::grant(&self.db, self.token_id, &identity(host)).await.unwrap().unwrap()
    }

    async fn complete(&self, assignment: &Assignment, interval_ms: f64) {
        let slot = assignment.plan.slots().remove(0);
        let capture = Capture { interval_ms: vec![interval_ms; 2000], ..Capture::default() };
        let verdict = judge(&capture, Terms::new(assignment.plan.find(&slot).unwrap().1));
        let record = RunRecord {
            slot,
            command: Vec::new(),
            env: Default::default(),
            workload: "same".into(),
            started_at: chrono::DateTime::UNIX_EPOCH,
            lived_seconds: None,
            ending: Ending::Stopped,
            capture: None,
        };
        runs::record(&self.db, lease(assignment), &record, &verdict, &Envelope::of(&capture, 0))
            .await
            .unwrap();
        let finish = Finish { ending: AttemptEnding::Completed, message: None, log_tail: String::new() };
        leases::finish(&self.db, lease(assignment), &finish).await.unwrap();
    }

    async fn sql(&self, statement: &'static str) -> Result<(), String> {
        sqlx::query(statement).execute(&self.db).await.map(drop).map_err(|error| error.to_string())
    }

    async fn expire_after(&self, statement: &'static str) {
        self.sql(statement).await.unwrap();
        leases::expire(&self.db).await.unwrap();
    }

    async fn trend(&self, host: &str) -> Vec<(i32, f64)> {
        let trends = trends::read(&self.db, 1, Metric::IntervalP95Ms, None, 10).await.unwrap();
        let points = trends.into_iter().filter(|trend| trend.host == host).flat_map(|trend| trend.points);
        points.map(|point| (point.epoch, point.value)).collect()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.cluster.stop().ok();
    }
}

fn identity(host: &str) -> Identity {
    Identity { name: host.into(), key: host.into() }
}

fn lease(assignment: &Assignment) -> Lease {
    Lease { id: assignment.lease_id, job_id: assignment.job_id }
}

#[tokio::test]
async fn a_silent_hosts_job_moves_on_and_its_late_result_counts_for_nothing() {
    let lab = Lab::with_jobs(1).await;
    let beat = Heartbeat { phase: "Measuring".into(), log_tail: None };
    let first = lab.take("a").await;
    lab.expire_after("UPDATE leases SET heartbeat_at = now() - interval '10 s'").await;
    assert!(leases::heartbeat(&lab.db, lease(&first), &beat).await.unwrap());
    lab.expire_after("UPDATE leases SET heartbeat_at = now() - interval '2 min'").await;
    assert!(!leases::heartbeat(&lab.db, lease(&first), &beat).await.unwrap());

    let second = lab.take("b").await;
    lab.complete(&first, 40.0).await;
    lab.complete(&second, 16.0).await;
    // As an agent does when an acknowledgement is lost.
    lab.complete(&second, 16.0).await;

    let job = jobs::get(&lab.db, 1).await.unwrap();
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
    let job = jobs::get(&lab.db, 1).await.unwrap();
    assert_eq!(
        (job.outcome, job.message.as_deref()),
        (Some(JobOutcome::Error), Some("its host was lost 2 times"))
    );
}

#[tokio::test]
async fn a_driver_update_splits_the_series_and_the_schema_guards_its_rules() {
    let lab = Lab::with_jobs(3).await;
    lab.complete(&lab.take("a").await, 16.0).await;
    let second = lab.take("a").await;
    lab.report("a", "24.2").await;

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

    let listed = artifacts::of_job(&lab.db, 1).await.unwrap();
    assert_eq!(
        listed.iter().map(|file| (file.path.as_str(), file.size)).collect::<Vec<_>>(),
        [("one", 2_800_000), ("two", 2_800_000)]
    );
    let chunks: Vec<Vec<u8>> = blobs::read(lab.db.clone(), sha256).try_collect().await.unwrap();
    assert!(chunks.len() == 3 && chunks.concat() == content);
}
