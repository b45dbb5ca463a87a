//! Where a lab keeps its state, as `up`, `server`, `backup` and `restore` are told.

use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::PathBuf;

use anyhow::{Context, Result};
use pacegate_store::postgres::cluster::PrivateCluster;
use rustix::fs::OFlags;

use crate::linux::settings;

#[derive(clap::Args)]
pub(crate) struct Database {
    /// The folder for the service's own files
    #[arg(long, value_name = "DIR", default_value = Database::DEFAULT_FOLDER)]
    pub data: PathBuf,
    /// An existing Postgres; without one, `up` runs a private cluster
    #[arg(long, value_name = "URL", env = "DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// A file that holds that URL
    #[arg(long, value_name = "FILE")]
    pub database_url_file: Option<PathBuf>,
}

impl Database {
    pub(crate) const DEFAULT_FOLDER: &str = ".pacegate";

    pub(crate) fn external_url(&self) -> Result<Option<String>> {
        let (given, file) = (self.database_url.as_deref(), self.database_url_file.as_deref());
        settings::secret("the database's URL", given, file)
    }

    pub(crate) fn cluster_folder(&self) -> PathBuf {
        self.data.join("postgres")
    }

    /// Creates the folder, and keeps other daemons out of it while the returned file is open.
    pub(crate) fn claim(&mut self) -> Result<File> {
        self.try_claim()?.with_context(|| format!("another pacegate is using {}", self.data.display()))
    }

    fn try_claim(&mut self) -> Result<Option<File>> {
        let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.data);
        // Root may come here, and must not be led to another file.
        let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let claim = created.and_then(|()| {
            Ok(File::from(rustix::fs::open(self.data.join("server.lock"), flags, 0o600.into())?))
        });
        let claim = claim.with_context(|| format!("cannot write to {}", self.data.display()))?;
        self.data = self.data.canonicalize()?;
        // So that root's visit does not shut the service's own user out.
        fchown(&claim, Some(self.data.metadata()?.uid()), None).ok();
        Ok(claim.try_lock().is_ok().then_some(claim))
    }

    /// Gives `work` the database's URL. A private cluster that no daemon is running is started for as long.
    pub(crate) fn visit<T>(&mut self, work: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        if let Some(url) = self.external_url()? {
            return work(&url);
        }
        let Some(_claim) = self.try_claim()? else {
            let cluster = PrivateCluster::at(&self.cluster_folder())
                .context("the daemon there has no private cluster; give its DATABASE_URL")?;
            return work(&cluster.url());
        };
        let cluster = PrivateCluster::start(&self.cluster_folder())?;
        let result = work(&cluster.url());
        let stopped = cluster.stop();
        result.and_then(|done| stopped.map(|()| done))
    }
}
