//! The folder that holds all that a job leaves behind.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pacegate_frames::text::printable;
use pacegate_host::JobUser;
use pacegate_plan::config::RelativePath;
use pacegate_plan::run::{MANIFEST_FILE, MAX_ARTIFACT_BYTES, RECORD_FILE, RunRecord};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::Secrets;
use crate::linux::make_readable;
use crate::shell::Shell;

pub const JOB_LOG: &str = "job.log";
pub(crate) const LOG_FILE: &str = "game.log";
const MAX_EXTRA_FILES: usize = 200;
const MAX_OUTPUT_FILES: usize = 1000;

#[derive(Debug, Clone)]
pub struct ArtifactFolder {
    root: PathBuf,
    secrets: Secrets,
}

impl ArtifactFolder {
    pub fn open(root: &Path) -> Result<Self> {
        fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;
        Ok(Self { root: root.canonicalize()?, secrets: Secrets::default() })
    }

    /// These are then masked in the log, and kept out of what is [released](Self::release).
    pub fn guarding(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub(crate) fn below(&self, folder: &str) -> Result<Self> {
        Ok(Self::open(&self.path(folder))?.guarding(self.secrets.clone()))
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
        let line = format!(
            "[{}] {}\n",
            chrono::Utc::now().format("%H:%M:%S"),
            printable(&self.secrets.mask(message))
        );
        let log = File::options().create(true).append(true).open(self.path(JOB_LOG));
        // A lost line of log is no reason to stop measuring.
        log.and_then(|mut log| log.write_all(line.as_bytes())).ok();
    }

    /// The end of the job's log.
    pub fn log_tail(&self, bytes: u64) -> io::Result<String> {
        self.tail(JOB_LOG, bytes)
    }

    pub(crate) fn tail(&self, name: &str, bytes: u64) -> io::Result<String> {
        let mut log = File::open(self.path(name))?;
        log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(bytes)))?;
        let mut tail = Vec::new();
        log.take(bytes).read_to_end(&mut tail)?;
        Ok(self.secrets.mask(&String::from_utf8_lossy(&tail)))
    }

    /// The files below `folder`, fit to leave this machine. This is the one check for secrets in them.
    ///
    /// A secret is masked in a name, and in a file that a verdict or its reader needs. Any other file that
    /// holds one is deleted: build systems copy their environment into caches, in forms that we cannot see.
    pub fn release(&self, folder: &str) -> Result<Vec<String>> {
        let captures: Vec<String> = self
            .records()
            .into_iter()
            .filter_map(|record| record.evidence.capture().map(String::from))
            .collect();
        for name in self.files(folder) {
            let path = self.path(&name);
            let is_needed = captures.contains(&name)
                || [JOB_LOG, LOG_FILE, MANIFEST_FILE, RECORD_FILE].iter().any(|own| path.ends_with(own));
            match self
                .secrets
                .are_in(&path)
                .with_context(|| format!("cannot read {}", self.secrets.mask(&name)))?
            {
                true if is_needed => self.secrets.mask_file(&path)?,
                true => {
                    fs::remove_file(&path)?;
                    self.log(&format!("Artifact `{name}` was left out: it holds a secret"));
                    continue;
                }
                false => {}
            }
            let masked = self.path(&self.secrets.mask(&name));
            if masked != path {
                fs::create_dir_all(masked.parent().unwrap_or(&self.root))?;
                fs::rename(&path, masked)?;
                // These may have the secret for a name. Only empty ones can go.
                path.ancestors().skip(1).try_for_each(fs::remove_dir).ok();
            }
        }
        Ok(self.files(folder))
    }

    /// The regular files below `folder`, named from the root. Links are never followed.
    fn files(&self, folder: &str) -> Vec<String> {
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
        // Part of a file must not pass for all of it.
        io::copy(&mut file.take(metadata.len()), &mut copy).inspect_err(|_| drop(fs::remove_file(&path)))?;
        make_readable(&copy, Some(&metadata))?;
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
            if let Err(error) = self.keep(file, base, &format!("{folder}/{name}"), shell.user) {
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

/// Atomic, so that a crash leaves the old content or the new.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let path = &std::path::absolute(path)?;
    let folder = path.parent().context("the path has no folder")?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", serde_json::to_string_pretty(value)?)?;
    make_readable(file.as_file(), None)?;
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
