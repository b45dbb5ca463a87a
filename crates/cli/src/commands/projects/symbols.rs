//! `pacegate symbols`.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use pacegate_api::{Client, NewSymbolFile, SymbolFile};
use pacegate_plan::run::MAX_ARTIFACT_BYTES;
use pacegate_symbols::{contents_of, files_below};
use serde_json::json;

use crate::commands::name_of;
use crate::output::{Output, table};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Name the stacks of the project's past and future runs that have these files' build ids
    Upload {
        #[arg(value_parser = name_of("project"))]
        project: String,
        /// Unstripped ELF files or split debug files, or folders that hold some
        #[arg(required = true, value_name = "FILE")]
        paths: Vec<PathBuf>,
    },
    /// List the project's symbol files, newest first
    List {
        #[arg(value_parser = name_of("project"))]
        project: String,
    },
    /// Delete a symbol file
    Delete {
        #[arg(value_parser = name_of("project"))]
        project: String,
        #[arg(value_parser = build_id)]
        build_id: String,
    },
}

pub(crate) fn run(command: Command, client: Client, out: Output) -> Result<u8> {
    match command {
        Command::Upload { project, paths } => {
            let sent = gather(&paths)?.into_iter().map(|path| upload(&client, &project, &path));
            let files = sent.collect::<Result<Vec<_>>>()?;
            out.show(&files, || describe(&files))
        }
        Command::List { project } => {
            let files: Vec<SymbolFile> = client.get(&format!("projects/{project}/symbols"))?;
            out.show(&files, || describe(&files))
        }
        Command::Delete { project, build_id } => {
            client.delete(&format!("projects/{project}/symbols/{build_id}"))?;
            out.show(&json!({ "build_id": build_id }), || format!("Deleted the symbols of {build_id}."))
        }
    }
}

fn build_id(text: &str) -> Result<String, &'static str> {
    let id = hex::decode(text).ok().filter(|bytes| !bytes.is_empty()).map(hex::encode);
    id.ok_or("a build id is hexadecimal, as `pacegate symbols list` shows it")
}

/// One file for each build id, with lines if any has them. A file that is named must be usable, and a folder's
/// other files are passed over.
fn gather(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for given in paths {
        for path in files_below(given) {
            let path = path?;
            let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
            match contents_of(&file) {
                Ok(contents) => {
                    found.push((contents.build_id, !contents.has_lines, file.metadata()?.len(), path))
                }
                Err(why) if path == *given => return Err(anyhow!("cannot use {}: {why}", path.display())),
                Err(_) => {}
            }
        }
    }
    ensure!(!found.is_empty(), "there is no ELF file there with a build id and symbols");
    found.sort();
    found.dedup_by(|later, first| later.0 == first.0);
    for (.., size, path) in &found {
        ensure!(
            *size <= MAX_ARTIFACT_BYTES,
            "{} is larger than {} GiB; `objcopy --only-keep-debug` makes it smaller",
            path.display(),
            MAX_ARTIFACT_BYTES >> 30
        );
    }
    Ok(found.into_iter().map(|(.., path)| path).collect())
}

fn upload(client: &Client, project: &str, path: &Path) -> Result<SymbolFile> {
    let query = NewSymbolFile { file_name: path.file_name().map(|name| name.to_string_lossy().into_owned()) };
    let sent =
        client.post_file(&format!("projects/{project}/symbols"), (&query, &(), &()), File::open(path)?);
    sent.with_context(|| format!("cannot upload {}", path.display()))
}

fn describe(files: &[SymbolFile]) -> String {
    let row = |file: &SymbolFile| {
        [
            file.build_id.clone(),
            file.name.clone(),
            ByteSize(file.size).to_string(),
            if file.has_lines { "functions and lines" } else { "functions" }.to_owned(),
            format!("{} by {}", file.uploaded_at.format("%F"), file.uploaded_by),
        ]
    };
    let empty = "No symbol files; `pacegate symbols upload` adds some.";
    table(["BUILD ID", "FILE", "SIZE", "NAMES", "UPLOADED"], files.iter().map(row), empty)
}
