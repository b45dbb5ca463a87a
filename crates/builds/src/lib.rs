//! Sends and fetches builds in content-defined chunks. It never knows what a build is for.

pub mod archive;
pub mod chunk;
#[cfg(target_os = "linux")]
mod fetch;
pub mod layout;
pub mod listing;
mod parallel;
mod send;
mod transfer;

use std::path::{Path, PathBuf};

use anyhow::Result;
use pacegate_api::{Client, StoredFiles};

use crate::transfer::Transfer;
pub use crate::transfer::{Lost, OnProgress, Progress, Unavailable};

/// One project's part of the server's store.
pub struct Remote<'a> {
    pub client: &'a Client,
    /// `agent/leases/ID` or `projects/NAME`, below which the store's routes lie.
    pub scope: String,
}

impl Remote<'_> {
    /// Stores `paths`, which lie below `folder`, may overlap, and are all of it if there are none.
    pub fn send(&self, folder: &Path, paths: &[PathBuf], progress: OnProgress) -> Result<StoredFiles> {
        send::send(&Transfer::new(self.client, &self.scope, progress), folder, paths)
    }

    /// Makes `folder` hold exactly these files. `state` is a folder beside it, which no game can write.
    #[cfg(target_os = "linux")]
    pub fn fetch(&self, listing: &str, folder: &Path, state: &Path, progress: OnProgress) -> Result<()> {
        fetch::fetch(&Transfer::new(self.client, &self.scope, progress), listing, folder, state)
    }
}
