//! The store for builds by itself: a lease without an agent, and a real MinIO.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use pacegate_api::Client;
use pacegate_builds::Remote;

use crate::process::target_folder;
use crate::{Lab, Process, eventually};

/// An open attempt that may both send and fetch, on a host of its own. It lasts for a day.
pub struct Attempt {
    pub token: String,
    pub scope: String,
    client: Client,
    job_id: String,
}

impl Attempt {
    pub fn open(lab: &Lab, project: &str) -> Self {
        let host = format!("host-{}", lab.sql("SELECT count(*) FROM tokens"));
        let token = lab.cli(&format!("token create {host} --role agent")).stdout.trim().to_owned();
        let ids = lab.sql(&format!(
            "WITH commit AS (
                 INSERT INTO commits (project_id, sha, parents, subject, author, committed_at)
                 SELECT id, left(md5('{host}') || md5(''), 40), '{{}}', 'A commit', 'test', now() FROM projects WHERE name = '{project}'
                 RETURNING project_id, sha
             ), host AS (
                 INSERT INTO hosts (name, token_id, agent_key, agent_version, labels, profile, failures, last_seen_at)
                 SELECT name, id, name, '0.1.0', '{{}}', 'software', '{{}}', now() + '1 day' FROM tokens WHERE name = '{host}' RETURNING id
             ), epoch AS (
                 INSERT INTO epochs (host_id, number, profile, fingerprint, changes) SELECT id, 1, 'software', '{{}}', '{{}}' FROM host
                 RETURNING id, host_id
             ), job AS (
                 INSERT INTO jobs (project_id, sha, labels, priority, planned_runs, playing_seconds, needs, state)
                 SELECT project_id, sha, '{{}}', 0, 1, 1, '{{}}', 'running' FROM commit RETURNING id
             )
             INSERT INTO leases (job_id, fence, host_id, epoch_id, heartbeat_at, deadline_at, is_build)
             SELECT job.id, 1, host_id, epoch.id, now() + '1 day', now() + '1 day', true FROM job, epoch RETURNING id || ' ' || job_id"
        ));
        let ids = Vec::from_iter(ids.split_whitespace());
        let client = Client::new(&lab.url, Some(token.clone())).unwrap();
        Self { token, scope: format!("agent/leases/{}", ids[0]), client, job_id: ids[1].to_owned() }
    }

    pub fn remote(&self) -> Remote<'_> {
        Remote { client: &self.client, scope: self.scope.clone() }
    }

    /// Registers the listing as a build of the job's commit, and gives it to the job.
    pub fn take(&self, lab: &Lab, listing: &str) {
        lab.sql(&format!(
            "INSERT INTO builds (project_id, sha, listing, files, bytes, supplied_by)
             SELECT project_id, sha, '{listing}', 0, 0, 'test' FROM jobs WHERE id = {0} ON CONFLICT DO NOTHING;
             INSERT INTO job_builds (job_id, side, build_id) SELECT {0}, 'commit', max(id) FROM builds WHERE listing = '{listing}'
             ON CONFLICT (job_id, side) DO UPDATE SET build_id = excluded.build_id",
            self.job_id
        ));
    }
}

/// On loopback, with a bucket `studio`. Its test is marked `#[ignore = "needs MinIO"]`.
pub struct Minio {
    pub process: Option<Process>,
    address: String,
}

impl Minio {
    pub const KEY: &str = "a-test-key";
    pub const SECRET: &str = "a-test-secret";

    pub fn start(lab: &Lab) -> Self {
        std::fs::create_dir_all(lab.path("minio/studio")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut minio = Self { process: None, address };
        minio.serve(lab);
        minio
    }

    pub fn serve(&mut self, lab: &Lab) {
        let path = format!("{}:{}/minio/bin", std::env::var("PATH").unwrap(), target_folder().display());
        let mut minio = Command::new("minio");
        minio
            .env_clear()
            .env("PATH", path)
            .env("HOME", lab.path(""))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        minio.envs([("MINIO_ROOT_USER", Self::KEY), ("MINIO_ROOT_PASSWORD", Self::SECRET)]);
        // It would otherwise look for a newer release on the internet, and open a second port.
        minio.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        minio.args(["server", "--quiet", "--address", &self.address]).arg(lab.path("minio"));
        self.process = Some(Process(minio.spawn().expect("`minio` is not on the PATH")));
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let health = format!("http://{}/minio/health/cluster", self.address);
        eventually("MinIO", || client.get(&health).send().ok()?.error_for_status().ok());
    }

    pub fn variables(&self) -> [(&str, String); 3] {
        [
            ("AWS_ENDPOINT_URL", format!("http://{}", self.address)),
            ("AWS_ACCESS_KEY_ID", Self::KEY.to_owned()),
            ("AWS_SECRET_ACCESS_KEY", Self::SECRET.to_owned()),
        ]
    }
}
