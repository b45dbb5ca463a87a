//! The artifact set: a folder that holds all that a job leaves behind.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use anyhow::{Context, Result, bail, ensure};
use pacegate_core::config::RelativePath;
use pacegate_core::run::{MAX_ARTIFACT_BYTES, RECORD_FILE, RunRecord};
use pacegate_core::text::printable;
use pacegate_host::JobUser;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::shell::Shell;

pub const JOB_LOG: &str = "job.log";
const MAX_EXTRA_FILES: usize = 200;
const MAX_OUTPUT_FILES: usize = 1000;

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

    /// Copies in a file from below `base`. Anything but a regular file that really lies there, and that
    /// `user` can read, is refused.
    pub(crate) fn keep(&self, source: &Path, base: &Path, name: &str, user: &JobUser) -> Result<PathBuf> {
        let (real, real_base) = user.act(|| (source.canonicalize(), base.canonicalize()));
        let real = real?;
        ensure!(real.starts_with(real_base?), "it leads outside {}", base.display());
        let file = user.open(&real)?;
        let metadata = file.metadata()?;
        ensure!(metadata.len() <= MAX_ARTIFACT_BYTES, "it is larger than {} GiB", MAX_ARTIFACT_BYTES >> 30);
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
        let mut copy = File::create(&path)?;
        io::copy(&mut file.take(metadata.len()), &mut copy)?;
        // An input may be a program. A set-user-id bit would be ours on the copy.
        copy.set_permissions(PermissionsExt::from_mode(0o644 | (metadata.permissions().mode() & 0o111)))?;
        Ok(path)
    }

    /// Keeps the files of `tree` that match a configuration's `artifacts`. Misses are logged, not fatal.
    pub(crate) fn keep_matching(&self, tree: &Path, patterns: &[RelativePath], folder: &str, shell: &Shell) {
        for pattern in patterns.iter().map(RelativePath::as_str) {
            let files: Vec<_> = shell
                .user
                .act(|| matching(tree, pattern).flat_map(all_below).take(MAX_EXTRA_FILES + 1).collect());
            if files.is_empty() || files.len() > MAX_EXTRA_FILES {
                self.log(&format!("Artifact pattern `{pattern}` should match 1 to {MAX_EXTRA_FILES} files"));
            }
            self.keep_each(&files[..files.len().min(MAX_EXTRA_FILES)], tree, folder, shell);
        }
    }

    /// Keeps what a game wrote in `output` in place of the run's `folder`. Our own files there stay.
    pub(crate) fn keep_output(&self, output: &Path, folder: &str, shell: &Shell) {
        let is_ours = |file: &PathBuf| {
            let top = file.strip_prefix(output).ok().and_then(|name| name.iter().next());
            top.is_some_and(|top| self.path(folder).join(top).exists())
        };
        let mut files: Vec<_> = shell.user.act(|| all_below(output.to_owned()).collect());
        files.retain(|file| !is_ours(file));
        // The capture lies at the top, and must not be crowded out.
        files.sort_by_key(|file| file.components().count());
        if files.len() > MAX_OUTPUT_FILES {
            self.log(&format!("The game wrote {} files, of which {MAX_OUTPUT_FILES} are kept", files.len()));
            files.truncate(MAX_OUTPUT_FILES);
        }
        self.keep_each(&files, output, folder, shell);
    }

    fn keep_each(&self, files: &[PathBuf], base: &Path, folder: &str, shell: &Shell) {
        for file in files {
            let name =
                file.strip_prefix(base).unwrap_or(file).to_string_lossy().replace(char::is_control, "_");
            let kept = self.keep(file, base, &format!("{folder}/{name}"), shell.user);
            if let Err(error) = kept.and_then(|copy| remove_if_secret(&copy, &shell.masked)) {
                self.log(&format!("Artifact `{name}` was left out: {error}"));
            }
        }
    }
}

/// All but folders. Links are not followed.
fn all_below(top: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(top).follow_root_links(false).into_iter().flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path)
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
    sha256_of_content(File::open(path)?)
}

pub(crate) fn sha256_of_content(mut file: File) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}
