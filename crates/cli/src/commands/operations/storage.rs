//! `pacegate storage`.

use anyhow::{Context, Result};
use bytesize::ByteSize;
use pacegate_api::{Artifact, Client, Keeping, Pruned, Storage};
use pacegate_frames::text::counted;

use crate::commands::confirmation::Confirm;
use crate::output::{Output, table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what the space of the database and of the stored builds is used for
    Show,
    /// Apply retention now, instead of within the hour
    Prune,
    /// Keep the files of a run, and of its job, for ever
    Pin { run: i64 },
    /// Leave them to retention again
    Unpin { run: i64 },
    /// Delete a run, an upload or one file
    #[command(subcommand, alias = "remove")]
    Delete(Deleted),
}

#[derive(clap::Subcommand)]
pub(crate) enum Deleted {
    /// A measured run with its files; its job keeps its outcome
    Run {
        id: i64,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// An uploaded run with its file
    Upload {
        id: i64,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// One file of a job
    File {
        job: i64,
        /// As the job's page lists it
        path: String,
        #[command(flatten)]
        confirm: Confirm,
    },
}

pub(crate) fn run(command: Command, client: Client, out: Output) -> Result<u8> {
    match command {
        Command::Show => {
            let storage: Storage = client.get("storage")?;
            out.show(&storage, || describe(&storage))
        }
        Command::Prune => {
            let pruned: Pruned = client.post("storage/prune", &())?;
            out.show(&pruned, || {
                let files = format!(
                    "Removed {} ({})",
                    counted(pruned.files as usize, "file"),
                    ByteSize(pruned.bytes)
                );
                match pruned.builds {
                    0 => files,
                    builds => format!("{files} and {}", counted(builds as usize, "build")),
                }
            })
        }
        Command::Delete(Deleted::Run { id, confirm }) => confirm.delete(&client, "runs", id, out),
        Command::Delete(Deleted::Upload { id, confirm }) => confirm.delete(&client, "uploads", id, out),
        Command::Delete(Deleted::File { job, path, confirm }) => {
            let files: Vec<Artifact> = client.get(&format!("jobs/{job}/artifacts"))?;
            let file = files.iter().find(|file| file.path == path);
            let file = file.with_context(|| format!("job {job} has no file `{path}`"))?;
            confirm.delete(&client, "artifacts", file.id, out)
        }
        Command::Pin { run } => {
            let keeping: Keeping = client.put(&format!("runs/{run}/pin"), &())?;
            out.show(&keeping, || format!("Run {run} is pinned."))
        }
        Command::Unpin { run } => {
            client.delete(&format!("runs/{run}/pin"))?;
            out.show(&serde_json::json!({ "unpinned": run }), || format!("Run {run} is not pinned."))
        }
    }
}

fn describe(storage: &Storage) -> String {
    let uses = storage.uses.iter().map(|part| [part.name.clone(), ByteSize(part.bytes).to_string()]);
    let projects = storage.projects.iter().map(|row| {
        let name = row.project.clone().unwrap_or("(uploads)".to_owned());
        [name, row.files.to_string(), ByteSize(row.bytes).to_string()]
    });
    let pins = storage
        .pins
        .iter()
        .map(|pin| [pin.run_id.to_string(), pin.project.clone().unwrap_or_default(), pin.pinned_by.clone()]);
    let builds = storage.builds.projects.iter().map(|row| {
        let [fetched, stored] = [row.bytes, row.stored_bytes].map(|bytes| ByteSize(bytes).to_string());
        [row.project.clone(), row.builds.to_string(), fetched, stored]
    });
    format!(
        "The database takes {}. Bulky files are kept: {}.\nBuilds take {} of at most {}. Unused builds are kept: {}.\n\n{}\n{}\n{}\n{}",
        ByteSize(storage.database_bytes),
        storage.retention().to_lowercase(),
        ByteSize(storage.builds.stored_bytes()),
        ByteSize(storage.builds.max_bytes),
        storage.builds.retention().to_lowercase(),
        table(["USE", "ON DISK"], uses, ""),
        table(["PROJECT", "FILES", "AS DOWNLOADED"], projects, "No files have been counted.\n"),
        table(["PROJECT", "BUILDS", "AS FETCHED", "STORED"], builds, "No build is stored.\n"),
        table(["PINNED RUN", "PROJECT", "BY"], pins, "No run is pinned."),
    )
}
