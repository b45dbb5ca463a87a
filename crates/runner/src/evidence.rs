//! The artifact set: a folder that holds all that a job leaves behind.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result, bail, ensure};
use pacegate_core::config::RelativePath;
use pacegate_core::run::{MAX_ARTIFACT_BYTES, RunRecord};
use pacegate_core::text::printable;
use serde::Serialize;
use sha2::{Digest, Sha256};

pub const JOB_LOG: &str = "job.log";
const RECORD_FILE: &str = "run.json";
const MAX_EXTRA_FILES: usize = 200;

#[derive(Debug, Clone)]
pub struct Evidence {
    root: PathBuf,
}

impl Evidence {
    pub fn open(root: &Path) -> Result<Self> {
        fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;
        Ok(Self { root: root.canonicalize()? })
    }

    /// In `folder`, which must be new or empty, or else in a new folder of `tree` that git ignores.
    pub fn fresh(folder: Option<&Path>, tree: &Path) -> Result<Self> {
        let Some(folder) = folder else {
            let all = tree.join("pacegate-artifacts");
            fs::create_dir_all(&all)?;
            fs::write(all.join(".gitignore"), "*\n")?;
            return Self::open(&all.join(chrono::Utc::now().format("%Y%m%dT%H%M%S%.3fZ").to_string()));
        };
        let is_used = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
        ensure!(
            !is_used,
            "{} is not empty; an old capture there could be taken for a new one",
            folder.display()
        );
        Self::open(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Adds a line of our own to the job's log.
    pub fn log(&self, message: &str) {
        let line = format!("[{}] {}\n", chrono::Utc::now().format("%H:%M:%S"), printable(message));
        let log = File::options().create(true).append(true).open(self.path(JOB_LOG));
        // A lost line of log is no reason to stop measuring.
        log.and_then(|mut log| log.write_all(line.as_bytes())).ok();
    }

    /// The end of the job's log.
    pub fn log_tail(&self, bytes: u64) -> io::Result<String> {
        let mut log = File::open(self.path(JOB_LOG))?;
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(bytes)))?;
        let mut tail = Vec::new();
        log.take(bytes).read_to_end(&mut tail)?;
        Ok(String::from_utf8_lossy(&tail).into_owned())
    }

    /// The regular files below `folder`, named from the root. Links are never followed.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = walkdir::WalkDir::new(self.path(folder)).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files
            .filter_map(|file| Some(file.path().strip_prefix(&self.root).ok()?.to_str()?.to_owned()))
            .collect()
    }

    /// Every run that was started, finished or not, oldest first.
    pub fn records(&self) -> Vec<RunRecord> {
        let is_record = |name: &String| name.split('/').skip(3).eq([RECORD_FILE]);
        let read = |name: String| serde_json::from_slice(&fs::read(self.path(&name)).ok()?).ok();
        let mut records: Vec<RunRecord> =
            self.files("runs").into_iter().filter(is_record).filter_map(read).collect();
        records.sort_by_key(|record| record.started_at);
        records
    }

    pub fn write_record(&self, record: &RunRecord) -> Result<()> {
        write_json(&self.path(&record.folder()).join(RECORD_FILE), record)
    }

    /// Copies in a file from below `base`. Anything but a regular file that really lies there is refused.
    pub(crate) fn keep(&self, source: &Path, base: &Path, name: &str) -> Result<PathBuf> {
        let real = source.canonicalize()?;
        ensure!(real.starts_with(base.canonicalize()?), "it leads outside {}", base.display());
        let metadata = real.metadata()?;
        ensure!(metadata.is_file(), "it is not a regular file");
        ensure!(metadata.len() <= MAX_ARTIFACT_BYTES, "it is larger than {} GiB", MAX_ARTIFACT_BYTES >> 30);
        let copy = self.path(name);
        fs::create_dir_all(copy.parent().unwrap_or(&self.root))?;
        fs::copy(real, &copy)?;
        Ok(copy)
    }

    /// Keeps the files of `tree` that match a configuration's `artifacts`. Misses are logged, not fatal.
    pub(crate) fn keep_matching(
        &self,
        tree: &Path,
        patterns: &[RelativePath],
        folder: &str,
        secrets: &[String],
    ) {
        for pattern in patterns.iter().map(RelativePath::as_str) {
            let matches = matching(tree, pattern);
            let below =
                matches.flat_map(|path| walkdir::WalkDir::new(path).follow_root_links(false)).flatten();
            let files: Vec<_> =
                below.filter(|entry| !entry.file_type().is_dir()).take(MAX_EXTRA_FILES + 1).collect();
            if files.is_empty() || files.len() > MAX_EXTRA_FILES {
                self.log(&format!("Artifact pattern `{pattern}` should match 1 to {MAX_EXTRA_FILES} files"));
            }
            for file in files.iter().take(MAX_EXTRA_FILES) {
                let name = file.path().strip_prefix(tree).unwrap_or(file.path()).to_string_lossy();
                let name = name.replace(char::is_control, "_");
                let kept = self.keep(file.path(), tree, &format!("{folder}/{name}"));
                if let Err(error) = kept.and_then(|copy| remove_if_secret(&copy, secrets)) {
                    self.log(&format!("Artifact `{name}` was left out: {error}"));
                }
            }
        }
    }
}

pub(crate) fn matching(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let full = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&full).into_iter().flatten().flatten()
}

/// Build systems copy their environment into logs and caches, which every viewer could then download.
fn remove_if_secret(path: &Path, secrets: &[String]) -> Result<()> {
    let secrets: Vec<&String> = secrets.iter().filter(|secret| !secret.is_empty()).collect();
    if !secrets.is_empty() && AhoCorasick::new(secrets)?.stream_find_iter(File::open(path)?).next().is_some()
    {
        fs::remove_file(path)?;
        bail!("it holds a secret");
    }
    Ok(())
}

/// Atomic, so that a crash leaves the old content or the new.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let path = &std::path::absolute(path)?;
    let folder = path.parent().context("the path has no folder")?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", serde_json::to_string_pretty(value)?)?;
    file.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
    file.as_file().sync_data()?;
    file.persist(path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

pub fn sha256_of(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}
