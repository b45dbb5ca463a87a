//! `pacegate backup` and `restore`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::ArgMatches;
use clap::parser::ValueSource;
use pacegate_runner::{Cancel, MachineLock};
use pacegate_store::access::keys::KEY_FILE;
use pacegate_store::postgres::backup;
use pacegate_store::postgres::cluster::PrivateCluster;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::linux::daemon::Database;
use crate::output::{Output, progress};

#[derive(clap::Args)]
pub(crate) struct Backup {
    /// The file to write, which must be new. Keep the data folder's secrets.key and webhook.secret apart from it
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
        check_exists(&database)?;
        let _lock = between_jobs();
        database.visit(|url| Runtime::new()?.block_on(backup::save(url, &file)))?;
        let bytes = file.metadata()?.len();
        out.show(&json!({ "file": file, "bytes": bytes }), || {
            format!(
                "Saved {} ({}). It leaves out stored builds and the server's {KEY_FILE}. The GitHub App's secrets and the notify \
                 addresses can be read only with that file or with the webhook secret, so keep one of them, apart \
                 from the backup.",
                file.display(),
                ByteSize(bytes)
            )
        })
    }
}

impl Restore {
    pub(crate) fn run(self, out: Output) -> Result<u8> {
        let Self { file, mut database, replace } = self;
        let content = File::open(&file).with_context(|| format!("cannot read {}", file.display()))?;
        if replace {
            check_exists(&database)?;
        }
        let _lock = between_jobs();
        let secrets =
            database.visit(|url| Runtime::new()?.block_on(backup::restore(url, content, replace)))?;
        let target = match database.external_url()? {
            Some(_) => "the database that the URL names".to_owned(),
            None => database.data.display().to_string(),
        };
        out.show(&json!({ "restored": file, "into": target, "secrets": secrets }), || {
            let done = format!("Restored into {target}. Revoke again any token that you have revoked since the backup.");
            if secrets.is_empty() {
                return done;
            }
            format!(
                "{done}\nTo read {}, the server needs the old {KEY_FILE} in its data folder, or the old webhook secret.",
                secrets.join(", ")
            )
        })
    }
}

/// A restore never guesses where it goes.
pub(crate) fn check_target(flags: &ArgMatches) -> Result<()> {
    let has_url = ["database_url", "database_url_file"]
        .iter()
        .any(|id| flags.get_raw(id).is_some_and(|mut values| values.any(|value| !value.is_empty())));
    let is_typed = flags.value_source("data") == Some(ValueSource::CommandLine);
    let is_named =
        is_typed || flags.get_one::<PathBuf>("data").is_some_and(|data| *data != *Database::DEFAULT_FOLDER);
    ensure!(has_url || is_named, "say where to restore: --data DIR, or DATABASE_URL");
    ensure!(!has_url || !is_typed, "both --data and a database's URL are given; restore into one of them");
    Ok(())
}

fn check_exists(database: &Database) -> Result<()> {
    ensure!(
        database.external_url()?.is_some() || PrivateCluster::exists(&database.cluster_folder()),
        "there is no database in {}; give the daemon's --data, or its DATABASE_URL",
        database.data.display()
    );
    Ok(())
}

/// Nothing on a machine without the lock file, where no agent can be measuring.
fn between_jobs() -> Option<MachineLock> {
    MachineLock::acquire(&Cancel::default(), || progress("Waiting for the job on this machine to end")).ok()
}
