//! `pacegate backup` and `restore`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use pacegate_host::Chore;
use pacegate_store::backup;
use pacegate_store::cluster::Cluster;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::daemon::Database;
use crate::output::{Output, remarking_if_slow};

#[derive(clap::Args)]
pub(crate) struct Backup {
    /// The file to write, which must be new. It holds the GitHub App's key
    file: PathBuf,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
pub(crate) struct Restore {
    /// A file that `pacegate backup` wrote
    file: PathBuf,
    #[command(flatten)]
    database: Database,
    /// Discard what the database holds now
    #[arg(long)]
    replace: bool,
}

impl Backup {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let Self { file, mut database } = self;
        ensure!(!file.exists(), "{} exists; a backup never overwrites a file", file.display());
        ensure!(
            database.external_url()?.is_some() || Cluster::exists(&database.cluster_folder()),
            "there is no database in {}; give the daemon's --data, or its DATABASE_URL",
            database.data.display()
        );
        let _chore = between_measurements();
        database.visit(|url| Runtime::new()?.block_on(backup::save(url, &file)))?;
        let bytes = file.metadata()?.len();
        out.show(&json!({ "file": file, "bytes": bytes }), || {
            format!("Saved {} ({})", file.display(), ByteSize(bytes))
        })
    }
}

impl Restore {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let Self { file, mut database, replace } = self;
        let content = File::open(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let _chore = between_measurements();
        database.visit(|url| Runtime::new()?.block_on(backup::restore(url, content, replace)))?;
        out.show(&json!({ "restored": file }), || {
            format!(
                "Restored {}. Tokens are as they were then: revoke again any that you have revoked since.",
                file.display()
            )
        })
    }
}

fn between_measurements() -> Option<Chore> {
    remarking_if_slow("Waiting for a measurement on this machine to end", || Chore::begin().ok())
}
