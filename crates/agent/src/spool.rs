//! A lease's evidence on disk, kept until the server has acknowledged all of it.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use pacegate_api::agent::{Finish, Heartbeat, HeartbeatReply, MAX_LOG_TAIL_BYTES, Upload};
use pacegate_api::{AttemptEnding, Client, ClientError};
use pacegate_core::run::{MAX_ARTIFACT_BYTES, RunRecord};
use pacegate_runner::{Evidence, sha256_of, write_json};

pub(crate) const SET_ASIDE: &str = "set-aside";
const JOB_FILE: &str = "job";
const FINISH_FILE: &str = "finish.json";
const INCOMPLETE_FILE: &str = "incomplete";
const MAX_FAILED_TRIES: u64 = 10;

pub(crate) struct Spool {
    data: PathBuf,
    folder: PathBuf,
    pub lease_id: i64,
    pub evidence: Evidence,
    finish: Option<Finish>,
}

impl Spool {
    pub(crate) fn open(data: &Path, lease_id: i64) -> Result<Self> {
        let folder = data.join("spool").join(lease_id.to_string());
        Ok(Self {
            data: data.to_owned(),
            evidence: Evidence::open(&folder.join("evidence"))?,
            finish: fs::read(folder.join(FINISH_FILE))
                .ok()
                .and_then(|bytes| serde_json::from_slice(&bytes).ok()),
            folder,
            lease_id,
        })
    }

    /// Spools that a crash or an outage left undelivered.
    pub(crate) fn left_in(data: &Path) -> Vec<Self> {
        crate::names_in(&data.join("spool"))
            .into_iter()
            .filter_map(|name| name.parse().ok())
            // One that a full disk left half made holds nothing, and must not keep the host from saying so.
            .filter_map(|id| Self::open(data, id).ok())
            .collect()
    }

    /// For the log of a later start.
    pub(crate) fn note_job(&self, job_id: i64) {
        write_json(&self.folder.join(JOB_FILE), &job_id).ok();
    }

    pub(crate) fn job_id(&self) -> Option<i64> {
        serde_json::from_slice(&fs::read(self.folder.join(JOB_FILE)).ok()?).ok()
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    /// On a full disk the ending is only remembered. If it is lost, the job goes on as after a crash.
    pub(crate) fn conclude(&mut self, ending: AttemptEnding, message: Option<String>) {
        let log_tail = self.evidence.log_tail(MAX_LOG_TAIL_BYTES).unwrap_or_default();
        let finish = self.finish.insert(Finish { ending, message, log_tail });
        write_json(&self.folder.join(FINISH_FILE), finish).ok();
    }

    /// Sends the run's files and then its record, which the server judges before it answers.
    pub(crate) fn send_run(&self, client: &Client, record: &RunRecord) -> Result<()> {
        let folder = record.folder();
        let receipt = self.folder.join("sent").join(&folder);
        if receipt.exists() {
            return Ok(());
        }
        self.upload(client, self.evidence.files(&folder), record.capture.as_ref())?;
        let run_id: Option<i64> = client.post(&self.route("runs"), record)?;
        tracing::info!(run_id, run = folder, "run sent");
        // Without a receipt the run is only sent again.
        fs::create_dir_all(receipt).ok();
        Ok(())
    }

    /// Sends all that is left and removes the spool. After an error it is still there for another try.
    pub(crate) fn deliver(mut self, client: &Client) -> Result<()> {
        let error = match self.send_everything(client) {
            Ok(()) if self.folder.join(INCOMPLETE_FILE).exists() => {
                return self.set_aside("some were not sent");
            }
            // A game can leave files in its home that cannot be deleted, and they must not stall the host.
            Ok(()) => {
                return fs::remove_dir_all(&self.folder).or_else(|error| self.set_aside(&error.to_string()));
            }
            Err(error) => error,
        };
        if !self.is_hopeless(&error)? {
            tracing::warn!("the job's results will be sent later: {error:#}");
            return Err(error);
        }
        let message = format!("the evidence could not be sent, and is set aside on the host: {error:#}");
        let finish = Finish { ending: AttemptEnding::Error, message: Some(message), log_tail: String::new() };
        client.post::<()>(&self.route("finish"), &finish).ok();
        self.set_aside(&format!("{error:#}"))
    }

    /// An outage is waited out however long it lasts. Any other fault gets a few tries.
    fn is_hopeless(&self, error: &anyhow::Error) -> Result<bool> {
        match error.downcast_ref::<ClientError>() {
            Some(ClientError::Refused { status: 500, .. }) | None => {
                let mut tally =
                    File::options().create(true).append(true).open(self.folder.join("failed-tries"))?;
                tally.write_all(b".")?;
                Ok(tally.metadata()?.len() >= MAX_FAILED_TRIES)
            }
            Some(error) => Ok(!error.is_transient()),
        }
    }

    /// True after a change of token, until the agent has reported with the new one.
    pub(crate) fn is_unknown_to(&self, client: &Client) -> bool {
        matches!(
            client.post::<HeartbeatReply>(&self.route("heartbeat"), &Heartbeat::default()),
            Err(ClientError::Refused { status: 404, .. })
        )
    }

    fn route(&self, action: &str) -> String {
        format!("agent/leases/{}/{action}", self.lease_id)
    }

    fn send_everything(&mut self, client: &Client) -> Result<()> {
        if self.finish.is_none() {
            self.evidence.log("Interrupted: the agent stopped before the job was done");
            self.conclude(AttemptEnding::Interrupted, None);
        }
        let mut others = self.evidence.files("");
        for record in self.evidence.records() {
            self.send_run(client, &record)?;
            let prefix = format!("{}/", record.folder());
            others.retain(|path| !path.starts_with(&prefix));
        }
        self.upload(client, others, None)?;
        Ok(client.post(&self.route("finish"), &self.finish)?)
    }

    /// A file that can never be sent must not cost the verdict, and stays on the host. But without its
    /// `capture` a run would be blamed for writing none.
    fn upload(&self, client: &Client, paths: Vec<String>, capture: Option<&String>) -> Result<()> {
        for path in paths {
            let Err(error) = self.upload_file(client, &path) else { continue };
            if Some(&path) == capture || error.downcast_ref().is_some_and(ClientError::is_transient) {
                return Err(error.context(path));
            }
            self.evidence.log(&format!("Artifact `{path}` stays on the host: {error}"));
            fs::write(self.folder.join(INCOMPLETE_FILE), "")?;
        }
        Ok(())
    }

    fn upload_file(&self, client: &Client, path: &str) -> Result<()> {
        let source = self.evidence.path(path);
        let file = File::open(&source)?;
        ensure!(file.metadata()?.len() <= MAX_ARTIFACT_BYTES, "it is too large");
        let upload = Upload { sha256: sha256_of(&source)?, path: path.to_owned() };
        Ok(client.upload(&self.route("artifacts"), &upload, file)?)
    }

    fn set_aside(&self, why: &str) -> Result<()> {
        let aside =
            self.data.join(SET_ASIDE).join(format!("{}-{:08x}", self.lease_id, rand::random::<u32>()));
        tracing::error!(folder = %aside.display(), "a lease's files were set aside: {why}");
        fs::create_dir_all(&aside)?;
        Ok(fs::rename(&self.folder, aside)?)
    }
}
