//! Sends and fetches builds in content-defined chunks. It never knows what a build is for.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use pacegate_api::{Client, StoredFiles};

/// One project's part of the server's store.
pub struct Remote<'a> {
    pub client: &'a Client,
    /// `agent/leases/ID` or `projects/NAME`, below which the store's routes lie.
    pub scope: String,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub done_bytes: u64,
    pub total_bytes: u64,
    /// What has crossed the network, in both directions.
    pub transferred_bytes: u64,
}

/// In an error's chain if the store no longer has all of a build. The server has then forgotten that build.
#[derive(Debug, thiserror::Error)]
#[error("the store has lost a part of this build")]
pub struct Lost;

/// In an error's chain if the server or its store stayed away, which is not the build's fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub String);

/// Is called often, from any thread, and during an outage too. An error ends the transfer.
pub type OnProgress<'a> = &'a (dyn Fn(Progress) -> Result<()> + Sync);

impl Remote<'_> {
    /// Stores `paths`, which lie below `folder`, may overlap, and are all of it if there are none.
    pub fn send(&self, _folder: &Path, _paths: &[PathBuf], _progress: OnProgress) -> Result<StoredFiles> {
        bail!("not built yet")
    }

    /// Makes `folder` hold exactly these files. `state` is a folder beside it, which no game can write.
    pub fn fetch(&self, _listing: &str, _folder: &Path, _state: &Path, _progress: OnProgress) -> Result<()> {
        bail!("not built yet")
    }
}
