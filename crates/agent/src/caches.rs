//! Keeps mirrors, kept trees and set-aside results under a limit. The spool is never touched.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use bytesize::ByteSize;
use pacegate_host::JobUser;
use pacegate_runner::MachineLock;

use crate::names_in;
use crate::spool::SET_ASIDE;
use crate::workspace::Workspace;

const PROJECTS: &str = "work";
const EVICTED: &str = "evicted";

pub(crate) struct Caches {
    data: PathBuf,
    limit: ByteSize,
    /// Measuring a large tree takes a while, and only a job changes one.
    sizes: HashMap<PathBuf, u64>,
}

struct Cache {
    folder: PathBuf,
    project: Option<String>,
    used_at: Option<SystemTime>,
    bytes: u64,
}

impl Caches {
    pub(crate) fn new(data: &Path, limit: ByteSize) -> Self {
        Self { data: data.to_owned(), limit, sizes: HashMap::new() }
    }

    /// The folder of a project's checkout, which now counts as the one used last.
    pub(crate) fn take(&mut self, project: &str) -> Result<PathBuf> {
        let folder = self.data.join(PROJECTS).join(project);
        fs::create_dir_all(&folder)?;
        File::open(&folder)?.set_modified(SystemTime::now())?;
        self.sizes.remove(&folder);
        Ok(folder)
    }

    /// Takes the lock as proof that no job is using them, and that no run is disturbed.
    pub(crate) fn trim(&mut self, workspace: Option<&Workspace>, _lock: &MachineLock) {
        let mut caches = self.list(workspace);
        // Set-aside results go last, since they cannot be made again.
        caches.sort_by_key(|cache| (cache.project.is_none(), cache.used_at));
        let mut total: u64 = caches.iter().map(|cache| cache.bytes).sum();
        for cache in caches {
            if total <= self.limit.as_u64() {
                break;
            }
            let (folder, bytes) = (cache.folder.display(), cache.bytes);
            match self.evict(&cache, workspace) {
                Ok(()) => {
                    total -= bytes;
                    tracing::info!(%folder, bytes, "removed, to keep the caches under {}", self.limit);
                }
                Err(error) => tracing::warn!(%folder, "a cache cannot be removed: {error:#}"),
            }
        }
        if let Err(error) = JobUser::default().remove(&self.data.join(EVICTED)) {
            tracing::warn!("an evicted cache cannot be deleted: {error}");
        }
    }

    fn list(&mut self, workspace: Option<&Workspace>) -> Vec<Cache> {
        let (projects, aside) = (self.data.join(PROJECTS), self.data.join(SET_ASIDE));
        let mut names = BTreeSet::from_iter(names_in(&projects));
        names.extend(workspace.into_iter().flat_map(Workspace::projects));
        let folders = names.into_iter().map(|name| (projects.join(&name), Some(name)));
        let folders = folders.chain(names_in(&aside).into_iter().map(|name| (aside.join(name), None)));
        let describe = |(folder, project): (PathBuf, Option<String>)| {
            let handed_over = || workspace?.inspect(project.as_ref()?, bytes_on_disk);
            let measure = || bytes_on_disk(&folder) + handed_over().unwrap_or(0);
            let bytes = *self.sizes.entry(folder.clone()).or_insert_with(measure);
            Cache { used_at: folder.metadata().and_then(|it| it.modified()).ok(), folder, project, bytes }
        };
        folders.map(describe).collect()
    }

    /// Moved away first, so that a crash cannot leave half a repository to the next job.
    fn evict(&mut self, cache: &Cache, workspace: Option<&Workspace>) -> Result<()> {
        self.sizes.remove(&cache.folder);
        if let Some((workspace, project)) = workspace.zip(cache.project.as_ref()) {
            workspace.forget(project)?;
        }
        if cache.folder.exists() {
            let bin = self.data.join(EVICTED);
            // A full disk has no room for a folder to move it to.
            let moved = fs::create_dir_all(&bin).and_then(|()| {
                fs::rename(&cache.folder, bin.join(format!("{:016x}", rand::random::<u64>())))
            });
            moved.or_else(|_| JobUser::default().remove(&cache.folder))?;
        }
        Ok(())
    }
}

fn bytes_on_disk(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.blocks() * 512).sum()
}
