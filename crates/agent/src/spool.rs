//! A lease's evidence on disk, kept until the server has acknowledged all of it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use pacegate_api::agent::{Finish, Heartbeat, HeartbeatReply, MAX_LOG_TAIL_BYTES, SetAside, Upload};
use pacegate_api::{AttemptEnding, Client, ClientError, JobId, LeaseId, RunId, Side};
use pacegate_host::JobUser;
use pacegate_plan::run::{MAX_ARTIFACT_BYTES, RunRecord};
use pacegate_runner::{ArtifactFolder, Secrets, sha256_of, write_json};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::CALL_PATIENCE;

pub(crate) const SET_ASIDE: &str = "set-aside";
const JOB_FILE: &str = "job";
const FINISH_FILE: &str = "finish.json";
const INCOMPLETE_FILE: &str = "incomplete";
/// The job's own, since the operator may change them before the evidence is sent.
const SECRETS_FILE: &str = "secrets.json";
/// A line for each delivery that failed although the server had just answered.
const FAILURES_FILE: &str = "failed-tries";
const MAX_FAILED_TRIES: usize = 5;
/// For a job that was cancelled, or has gone to another host.
const MAX_UNWANTED_TRIES: usize = 3;

/// How an attempt ended, and why.
pub(crate) type Conclusion = (AttemptEnding, Option<String>);

pub(crate) struct Spool {
    data: PathBuf,
    folder: PathBuf,
    pub lease_id: LeaseId,
    pub artifacts: ArtifactFolder,
    finish: Option<Finish>,
}

impl Spool {
    pub(crate) fn open(data: &Path, lease_id: LeaseId) -> Result<Self> {
        let folder = data.join("spool").join(lease_id.to_string());
        let secrets: Vec<String> = match fs::read(folder.join(SECRETS_FILE)) {
            // One that was cut short was never handed to a build.
            Ok(bytes) => serde_json::from_slice(&bytes).unwrap_or_default(),
            Err(_) => Vec::new(),
        };
        Ok(Self {
            data: data.to_owned(),
            artifacts: ArtifactFolder::open(&folder.join("evidence"))?.guarding(Secrets::new(&secrets)),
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

    /// Keeps these out of all that is sent, by a later start too.
    pub(crate) fn guard(&mut self, secrets: &[String]) -> Result<()> {
        self.artifacts = self.artifacts.clone().guarding(Secrets::new(secrets));
        if secrets.is_empty() {
            return Ok(());
        }
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(self.folder.join(SECRETS_FILE))?;
        file.write_all(&serde_json::to_vec(secrets)?)?;
        Ok(file.sync_data()?)
    }

    /// For the log of a later start.
    pub(crate) fn note_job(&self, job_id: JobId) {
        write_json(&self.folder.join(JOB_FILE), &job_id).ok();
    }

    pub(crate) fn job_id(&self) -> Option<JobId> {
        serde_json::from_slice(&fs::read(self.folder.join(JOB_FILE)).ok()?).ok()
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    /// On a full disk the ending is only remembered. If it is lost, the job goes on as after a crash.
    pub(crate) fn conclude(&mut self, ending: AttemptEnding, message: Option<String>, side: Side) {
        let failed_side = (ending == AttemptEnding::Error).then_some(side);
        let log_tail = self.artifacts.log_tail(MAX_LOG_TAIL_BYTES).unwrap_or_default();
        let finish = self.finish.insert(Finish { ending, message, failed_side, log_tail });
        write_json(&self.folder.join(FINISH_FILE), finish).ok();
    }

    /// Sends the run's files and then its record, which the server judges before it answers.
    pub(crate) fn send_run(&self, client: &Client, record: &RunRecord) -> Result<()> {
        let folder = record.folder();
        let receipt = self.folder.join("sent").join(&folder);
        if receipt.exists() {
            return Ok(());
        }
        self.upload(client, self.artifacts.release(&folder)?, record.evidence.capture())?;
        let run_id: Option<RunId> = self.post(client, "runs", record)?;
        tracing::info!(run_id = run_id.map(i64::from), run = folder, "run sent");
        // Without a receipt the run is only sent again.
        fs::create_dir_all(receipt).ok();
        Ok(())
    }

    /// Sends all that is left and removes the spool. After an error it is still there for another try.
    pub(crate) fn deliver(mut self, client: &Client) -> Result<()> {
        // It may be large, and no part of the results.
        JobUser::default().remove(&self.scratch()).ok();
        // An outage is waited out however long it lasts. But what we send may be what brings the server down,
        // so every failure counts that follows an answer.
        let tries = match self.beat(client) {
            Ok(HeartbeatReply { stop: false }) => MAX_FAILED_TRIES,
            Ok(HeartbeatReply { stop: true }) => MAX_UNWANTED_TRIES,
            Err(error) if error.is_transient() => return Err(postponed(error.into())),
            Err(error) => return self.set_aside(&error.to_string()),
        };
        let failures = fs::read_to_string(self.folder.join(FAILURES_FILE)).unwrap_or_default();
        if let Some(last) = failures.lines().skip(tries - 1).last() {
            return self.give_up(
                client,
                &format!("{} tries failed, the last because {last}", failures.lines().count()),
            );
        }
        let error = match self.send_everything(client) {
            Ok(()) if self.folder.join(INCOMPLETE_FILE).exists() => {
                return self.tell_and_set_aside(client, "some files could not be sent");
            }
            // A game can leave files in its home that cannot be deleted, and they must not stall the host.
            Ok(()) => {
                return fs::remove_dir_all(&self.folder).or_else(|error| self.set_aside(&error.to_string()));
            }
            Err(error) => error,
        };
        match error.downcast_ref::<ClientError>() {
            Some(refusal) if !refusal.is_transient() => return self.give_up(client, &format!("{error:#}")),
            // A busy server has asked us to wait. The lease's deadline bounds that.
            Some(ClientError::Refused { status: 429 | 503, .. }) if tries == MAX_FAILED_TRIES => {}
            _ => {
                let mut tally =
                    File::options().create(true).append(true).open(self.folder.join(FAILURES_FILE))?;
                writeln!(tally, "{}", format!("{error:#}").replace('\n', " "))?;
            }
        }
        Err(postponed(error))
    }

    fn give_up(&self, client: &Client, why: &str) -> Result<()> {
        let message = format!("the evidence could not be sent, and is set aside on the host: {why}");
        let log_tail = self.artifacts.log_tail(MAX_LOG_TAIL_BYTES).unwrap_or_default();
        let finish = Finish {
            ending: AttemptEnding::Error,
            message: Some(message),
            failed_side: Some(Side::Commit),
            log_tail,
        };
        match self.post(client, "finish", &finish) {
            // Or the job would be tried again, and fail in the same way.
            Err(error) if matches!(error.downcast_ref(), Some(ClientError::Unreachable { .. })) => Err(error),
            Ok(()) | Err(_) => self.tell_and_set_aside(client, why),
        }
    }

    fn tell_and_set_aside(&self, client: &Client, why: &str) -> Result<()> {
        let why = self.artifacts.secrets().mask(why);
        // Unlike their removal, this need not wait for the server.
        if let Err(error) = tell(client, self.lease_id, &SetAside::Kept { why: why.clone() }) {
            tracing::warn!("the job was not told of its results: {error:#}");
        }
        self.set_aside(&why)
    }

    /// True after a change of token, until the agent has reported with the new one.
    pub(crate) fn is_unknown_to(&self, client: &Client) -> bool {
        matches!(self.beat(client), Err(ClientError::Refused { status: 404, .. }))
    }

    fn beat(&self, client: &Client) -> Result<HeartbeatReply, ClientError> {
        client.with_patience(CALL_PATIENCE).post(&route(self.lease_id, "heartbeat"), &Heartbeat::default())
    }

    /// Every message about the job's results goes through here, as every file goes through `release`.
    fn post<T: DeserializeOwned>(&self, client: &Client, action: &str, body: &impl Serialize) -> Result<T> {
        let body = self.artifacts.secrets().mask_json(serde_json::to_value(body)?);
        Ok(client.post(&route(self.lease_id, action), &body)?)
    }

    fn send_everything(&mut self, client: &Client) -> Result<()> {
        if self.finish.is_none() {
            self.artifacts.log("Interrupted: the agent stopped before the job was done");
            self.conclude(AttemptEnding::Interrupted, None, Side::Commit);
        }
        let mut others = self.artifacts.release("")?;
        for record in self.artifacts.records() {
            self.send_run(client, &record)?;
            let prefix = format!("{}/", record.folder());
            others.retain(|path| !path.starts_with(&prefix));
        }
        self.upload(client, others, None)?;
        self.post(client, "finish", &self.finish)
    }

    /// A file that can never be sent must not cost the verdict, and stays on the host. But without its
    /// `capture` a run would be blamed for writing none.
    fn upload(&self, client: &Client, paths: Vec<String>, capture: Option<&str>) -> Result<()> {
        for path in paths {
            let Err(error) = self.upload_file(client, &path) else { continue };
            if Some(path.as_str()) == capture || error.downcast_ref().is_some_and(ClientError::is_transient) {
                return Err(error.context(path));
            }
            self.artifacts.log(&format!("Artifact `{path}` stays on the host: {error}"));
            fs::write(self.folder.join(INCOMPLETE_FILE), "")?;
        }
        Ok(())
    }

    fn upload_file(&self, client: &Client, path: &str) -> Result<()> {
        let source = self.artifacts.path(path);
        let file = File::open(&source)?;
        ensure!(file.metadata()?.len() <= MAX_ARTIFACT_BYTES, "it is too large");
        let upload = Upload { sha256: sha256_of(&source)?, path: path.to_owned() };
        Ok(client.upload(&route(self.lease_id, "artifacts"), &upload, file)?)
    }

    fn set_aside(&self, why: &str) -> Result<()> {
        let aside =
            self.data.join(SET_ASIDE).join(format!("{}-{:08x}", self.lease_id, rand::random::<u32>()));
        tracing::error!(folder = %aside.display(), "a lease's files were set aside: {why}");
        fs::create_dir_all(&aside)?;
        Ok(fs::rename(&self.folder, aside)?)
    }
}

pub(crate) fn lease_of_set_aside(folder: &Path) -> Option<LeaseId> {
    folder.file_name()?.to_str()?.split_once('-')?.0.parse().ok()
}

/// Succeeds once the lease's job has been told, or if there is no such job any more.
pub(crate) fn tell(client: &Client, lease_id: LeaseId, news: &SetAside) -> Result<()> {
    match client.with_patience(CALL_PATIENCE).post(&route(lease_id, "set-aside"), news) {
        Err(ClientError::Refused { status: 404, .. }) => Ok(()),
        answer => Ok(answer?),
    }
}

fn route(lease_id: LeaseId, action: &str) -> String {
    format!("agent/leases/{lease_id}/{action}")
}

fn postponed(error: anyhow::Error) -> anyhow::Error {
    tracing::warn!("the job's results will be sent later: {error:#}");
    error
}
