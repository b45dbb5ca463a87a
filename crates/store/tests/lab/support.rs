//! A database with a project, and agents that are only calls.

use pacegate_api::agent::{Assignment, CalibrationReport, Finish, HostReport, Identity, Orders};
use pacegate_api::{
    AttemptEnding, BranchId, Commit, Host, NewProject, ProjectId, Request, RequestSource, Role, ShaOrigin,
    TokenId,
};
use pacegate_frames::capture::Capture;
use pacegate_frames::envelope::Envelope;
use pacegate_frames::metric::Metric;
use pacegate_hardware::fingerprint::Fingerprint;
use pacegate_hardware::profile::{Profile, Rules};
use pacegate_hardware::timeline::{Cause, Condition, Observation, Timeline};
use pacegate_plan::config::Config;
use pacegate_plan::plan::{Selection, resolve};
use pacegate_plan::run::{Circumstances, Ending, RunRecord};
use pacegate_store::access::tokens;
use pacegate_store::jobs::leases::Lease;
use pacegate_store::jobs::requests::NewRequest;
use pacegate_store::jobs::{leases, requests, scheduling};
use pacegate_store::postgres::cluster::PrivateCluster;
use pacegate_store::trends::{Branch, TrendFilter};
use pacegate_store::{PgPool, connect, hosts, projects, runs, trends};
use pacegate_testkit::Database;

const CONFIG: &str =
    "[budget.b]\n[scenario.s]\ncommand = ['game']\npresets = ['b']\nrepeats = 1\nseconds = 30\n";
const AFFINITY_SECONDS: f64 = 600.0;

pub(crate) struct Postgres {
    pub cluster: PrivateCluster,
    _folder: tempfile::TempDir,
}

impl Postgres {
    pub(crate) fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // Deeper than a socket's path may be long.
        Self {
            cluster: PrivateCluster::start(&folder.path().join("deep folder/".repeat(12))).unwrap(),
            _folder: folder,
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.cluster.stop().ok();
    }
}

pub(crate) struct Lab {
    pub db: PgPool,
    token_id: TokenId,
    _database: Database,
}

impl Lab {
    /// Has qualified hosts `a` and `b`, and a queued job for each of `commits` commits.
    pub(crate) async fn with_jobs(commits: i32) -> Self {
        let database = tokio::task::spawn_blocking(Database::create).await.unwrap();
        let db = connect(&database.url()).await.unwrap();
        let token_id = tokens::create(&db, "agents", Role::Agent).await.unwrap().id;
        let new = NewProject::new("game".into(), "/game".parse().unwrap(), None);
        projects::add(&db, &new, &"main".parse().unwrap(), None).await.unwrap();
        let lab = Self { db, token_id, _database: database };
        for position in 0..commits {
            lab.submit(position, "", 0).await;
        }
        lab.enrol("a", "24.1").await;
        lab.enrol("b", "24.1").await;
        lab
    }

    /// `more` is added to the configuration. Returns the job's id.
    pub(crate) async fn submit(&self, position: i32, more: &str, priority: i32) -> i64 {
        self.submit_under(None, commit(position, Some(position)), more, priority).await
    }

    pub(crate) async fn submit_under(
        &self,
        branch_id: Option<BranchId>,
        commit: Commit,
        more: &str,
        priority: i32,
    ) -> i64 {
        let config = Config::parse(&format!("{CONFIG}{more}")).unwrap();
        let request = NewRequest {
            project_id: ProjectId(1),
            errand: Default::default(),
            request: Request {
                source: RequestSource::Api,
                requested_by: "ci".into(),
                git_ref: "main".into(),
                sha_origin: ShaOrigin::Given,
                workflow_run: None,
                pull_request: None,
            },
            delivery_id: None,
            branch_id,
            policy_sha: commit.sha.clone(),
            commit,
            from_fork: false,
            config_sha: None,
            selection: Selection::default(),
            priority,
            work: Ok(resolve(None, &config, &Selection::default()).unwrap()),
        };
        requests::submit(&mut self.db.acquire().await.unwrap(), &[request]).await.unwrap()[0].0
    }

    /// An empty driver is a probe that failed.
    pub(crate) async fn report(&self, host: &str, driver: &str) -> Host {
        let mut fingerprint = Fingerprint::default();
        fingerprint.set("display_server", Ok("X11".into()));
        fingerprint.set("refresh_hz", Ok(if host == "a" { "59.95" } else { "144" }.into()));
        fingerprint
            .set("driver", Some(driver.to_owned()).filter(|it| !it.is_empty()).ok_or("it hung".into()));
        let report = HostReport {
            identity: identity(host),
            labels: Vec::new(),
            agent_version: "1".into(),
            qualification: Rules::from(Profile::Software).qualify(fingerprint),
            missing_tools: Vec::new(),
            is_builder: false,
            moves_builds: true,
        };
        hosts::reports::report(&self.db, self.token_id, &report).await.unwrap()
    }

    pub(crate) async fn calibrate(&self, host: &str, failure: Option<&str>) {
        let failures = failure.into_iter().map(String::from).collect();
        let report = CalibrationReport { identity: identity(host), figures: None, failures };
        hosts::reports::record_calibration(&self.db, self.token_id, &report).await.unwrap();
    }

    pub(crate) async fn enrol(&self, host: &str, driver: &str) {
        self.report(host, driver).await;
        self.calibrate(host, None).await;
    }

    pub(crate) async fn orders(&self, host: &str) -> Orders {
        scheduling::next(&self.db, self.token_id, &identity(host), AFFINITY_SECONDS).await.unwrap()
    }

    /// The host's health, and the orders that it gets.
    pub(crate) async fn state(&self, host: &str) -> String {
        let health = hosts::named(&self.db, host).await.unwrap().health;
        match self.orders(host).await {
            Orders::Idle => format!("{health}, idle"),
            Orders::Qualify => format!("{health}, qualify"),
            Orders::Measure { assignment } => format!("{health}, job {}", assignment.job_id),
            other => panic!("{host} was told {other:?}"),
        }
    }

    pub(crate) async fn take(&self, host: &str) -> Assignment {
        let Orders::Measure { assignment } = self.orders(host).await else { panic!("{host} got no job") };
        *assignment
    }

    pub(crate) async fn complete(&self, assignment: &Assignment, interval_ms: f64) {
        self.record(assignment, interval_ms, Ending::Stopped, None).await;
        self.finish(assignment, AttemptEnding::Completed).await;
    }

    /// With `spoiled_try`, the host throttled during that try.
    pub(crate) async fn record(
        &self,
        assignment: &Assignment,
        interval_ms: f64,
        ending: Ending,
        spoiled_try: Option<u32>,
    ) {
        let conditions = spoiled_try.iter().map(|_| Condition::new(Cause::Throttling, "hot")).collect();
        let seen = Observation { conditions, ..Observation::default() };
        let retry = spoiled_try.unwrap_or(0);
        let record = RunRecord {
            workload: "same".into(),
            started_at: chrono::Utc::now().date_naive().and_hms_opt(0, 0, retry).unwrap().and_utc(),
            ending,
            retry,
            timeline: Some(Timeline::of(&[seen], 0, &Profile::Reference.into())),
            ..RunRecord::begun(assignment.plan.slots().remove(0))
        };
        let capture = Capture { interval_ms: vec![interval_ms; 2000], ..Capture::default() };
        let (scenario, budget) = assignment.plan.find(&record.slot).unwrap();
        let run = Circumstances { record: &record, scenario, budget, profile: Profile::Software };
        let verdict = run.judge(Some(&Ok(capture.clone())));
        runs::record(&self.db, lease(assignment), &record, &verdict, &Envelope::of(&capture, 0), None)
            .await
            .unwrap();
    }

    pub(crate) async fn finish(&self, assignment: &Assignment, ending: AttemptEnding) {
        let finish = Finish { ending, message: None, failed_side: None, log_tail: String::new() };
        leases::finish(&self.db, lease(assignment), &finish).await.unwrap();
    }

    pub(crate) async fn sql(&self, statement: &'static str) -> Result<(), String> {
        sqlx::query(statement).execute(&self.db).await.map(drop).map_err(|error| error.to_string())
    }

    /// Does what the server does every few seconds.
    pub(crate) async fn expire_after(&self, statement: &'static str) {
        self.sql(statement).await.unwrap();
        hosts::health::mark_offline(&self.db, 60.0).await.unwrap();
        hosts::health::expire_calibrations(&self.db).await.unwrap();
        leases::expire(&self.db, 60.0).await.unwrap();
    }

    pub(crate) async fn trend(&self, host: &str) -> Vec<(i32, f64)> {
        let trends = trends::read(&self.db, ProjectId(1), &filter(10, None, None), usize::MAX).await.unwrap();
        let points = trends.into_iter().filter(|trend| trend.host == host).flat_map(|trend| trend.points);
        points.map(|point| (point.epoch, point.value)).collect()
    }
}

pub(crate) fn commit(number: i32, position: Option<i32>) -> Commit {
    Commit {
        sha: format!("{number:040x}").parse().unwrap(),
        parents: Vec::new(),
        subject: String::new(),
        author: String::new(),
        committed_at: chrono::Utc::now(),
        position,
    }
}

fn identity(host: &str) -> Identity {
    Identity { name: host.into(), key: host.into() }
}

pub(crate) fn lease(assignment: &Assignment) -> Lease {
    Lease { id: assignment.lease_id, job_id: assignment.job_id }
}

pub(crate) fn filter(commits: u32, before: Option<i32>, branch: Option<Branch>) -> TrendFilter<'static> {
    TrendFilter { before, branch, ..TrendFilter::of(Metric::INTERVAL_P95_MS, commits) }
}
