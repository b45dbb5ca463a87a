//! The machine-wide lock: whoever holds it may build and measure, and nobody else.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use pacegate_host::JobUser;
use pacegate_lock::MeasurementLock;
use pacegate_processes::tree;

use crate::Cancel;

const MARK_VARIABLE: &str = "PACEGATE_LOCK_MARK";

/// Supervisors share the open file, so the lock outlives a killed holder until its game is gone too.
#[derive(Debug)]
pub struct MachineLock {
    file: File,
    mark: String,
}

impl MachineLock {
    /// Nothing, if the machine is busy.
    pub fn try_acquire() -> Result<Option<Self>> {
        let file = MeasurementLock::of_this_machine().machine_file()?;
        match file.try_lock() {
            Ok(()) => Self::holding(file).map(Some),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot take the machine's lock"),
        }
    }

    /// Calls `on_wait` once if the machine is busy.
    pub fn acquire(cancel: &Cancel, on_wait: impl FnOnce()) -> Result<Self> {
        if let Some(lock) = Self::try_acquire()? {
            return Ok(lock);
        }
        on_wait();
        // A blocked call gets its turn as soon as the holder lets go, where polling could miss every gap.
        let file = MeasurementLock::of_this_machine().machine_file()?;
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(file.lock().map(|()| file)));
        loop {
            cancel.check()?;
            if let Ok(locked) = receiver.recv_timeout(Duration::from_millis(250)) {
                return Self::holding(locked?);
            }
        }
    }

    fn holding(file: File) -> Result<Self> {
        let metadata = file.metadata()?;
        let born = metadata.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        let mark = format!("{}-{}-{}", metadata.dev(), metadata.ino(), born.unwrap_or_default().as_nanos());
        let lock = Self { file, mark };
        lock.kill_strays(&JobUser::default()).map(|()| lock)
    }

    /// Between commands, anything that carries this lock's mark has lost its supervisor.
    pub fn kill_strays(&self, owner: &JobUser) -> Result<()> {
        Ok(owner.act(|| tree::kill_all_with(&format!("{MARK_VARIABLE}={}", self.mark)))?)
    }

    pub(crate) fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// The variable that every process started under the lock inherits.
    pub(crate) fn mark(&self) -> (String, String) {
        (MARK_VARIABLE.to_owned(), self.mark.clone())
    }
}
