//! A lease's evidence on disk, kept until the server has acknowledged all of it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use pacegate_api::agent::{Finish, MAX_LOG_TAIL_BYTES, Upload};
use pacegate_api::{AttemptEnding, Client, ClientError};
use pacegate_core::run::{MAX_ARTIFACT_BYTES, RunRecord};
use pacegate_runner::{Evidence, sha256_of, write_json};

const FINISH_FILE: &str = "finish.json";

pub(crate) struct Spool {
    data: PathBuf,
    folder: PathBuf,
    lease_id: i64,
    pub evidence: Evidence,
}

impl Spool {
    pub(crate) fn open(data: &Path, lease_id: i64) -> Result<Self> {
        let folder = data.join("spool").join(lease_id.to_string());
        Ok(Self {
            data: data.to_owned(),
            evidence: Evidence::open(&folder.join("evidence"))?,
            folder,
            lease_id,
        })
    }

    /// Spools that a crash or an outage left undelivered.
    pub(crate) fn left_in(data: &Path) -> Result<Vec<Self>> {
        let entries = fs::read_dir(data.join("spool")).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .map(|id| Self::open(data, id))
            .collect()
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    pub(crate) fn conclude(&self, ending: AttemptEnding, message: Option<String>) -> Result<()> {
        let log_tail = self.evidence.log_tail(MAX_LOG_TAIL_BYTES).unwrap_or_default();
        write_json(&self.folder.join(FINISH_FILE), &Finish { ending, message, log_tail })
    }

    /// Sends the run's files and then its record, which the server judges before it answers.
    pub(crate) fn send_run(&self, client: &Client, record: &RunRecord) -> Result<()> {
        let folder = record.slot.folder();
        let receipt = self.folder.join("sent").join(&folder);
        if receipt.exists() {
            return Ok(());
        }
        self.upload(client, self.evidence.files(&folder))?;
        client.post::<()>(&format!("agent/leases/{}/runs", self.lease_id), record)?;
        Ok(fs::create_dir_all(receipt)?)
    }

    /// Sends all that is left and removes the spool. After an error it is still there for another try.
    pub(crate) fn deliver(self, client: &Client) -> Result<()> {
        match self.send_everything(client) {
            Ok(()) => {
                // A game can leave files in its home that cannot be deleted, and they must not stall the host.
                fs::remove_dir_all(&self.folder).or_else(|error| self.set_aside(&error.to_string()))
            }
            Err(error) if error.downcast_ref().is_some_and(|error: &ClientError| !error.is_transient()) => {
                self.set_aside(&error.to_string())
            }
            Err(error) => Err(error),
        }
    }

    fn send_everything(&self, client: &Client) -> Result<()> {
        let finish_file = self.folder.join(FINISH_FILE);
        if !finish_file.exists() {
            self.evidence.log("Interrupted: the agent stopped before the job was done");
            self.conclude(AttemptEnding::Interrupted, None)?;
        }
        let finish: Finish = serde_json::from_slice(&fs::read(finish_file)?)?;
        let mut others = self.evidence.files("");
        for record in self.evidence.records() {
            self.send_run(client, &record)?;
            let prefix = format!("{}/", record.slot.folder());
            others.retain(|path| !path.starts_with(&prefix));
        }
        self.upload(client, others)?;
        Ok(client.post(&format!("agent/leases/{}/finish", self.lease_id), &finish)?)
    }

    /// A file that can never be sent is skipped: losing it is better than losing the verdict.
    fn upload(&self, client: &Client, paths: Vec<String>) -> Result<()> {
        for path in paths {
            let source = self.evidence.path(&path);
            let opened = File::open(&source)
                .ok()
                .filter(|file| file.metadata().is_ok_and(|m| m.len() <= MAX_ARTIFACT_BYTES));
            let Some(file) = opened else {
                tracing::warn!(path, "an artifact is unreadable or too large, and is left out");
                continue;
            };
            let upload = Upload { sha256: sha256_of(&source)?, path };
            match client.upload(&format!("agent/leases/{}/artifacts", self.lease_id), &upload, file) {
                Err(error @ ClientError::Refused { status: 413 | 422, .. }) => {
                    tracing::warn!(path = upload.path, "an artifact is left out: {error}");
                }
                sent => sent?,
            }
        }
        Ok(())
    }

    fn set_aside(&self, why: &str) -> Result<()> {
        let aside =
            self.data.join("set-aside").join(format!("{}-{:08x}", self.lease_id, rand::random::<u32>()));
        tracing::error!(folder = %aside.display(), "a lease's files were set aside: {why}");
        fs::create_dir_all(&aside)?;
        Ok(fs::rename(&self.folder, aside)?)
    }
}
