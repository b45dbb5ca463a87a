//! Keeps mirrors, kept trees and set-aside results under a limit, and the disk from filling. The spool is never touched.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use bytesize::ByteSize;
use pacegate_api::LeaseId;
use pacegate_hardware::profile::Rules;
use pacegate_host::{JobUser, disk_failure};
use pacegate_runner::MachineLock;
use sha2::{Digest, Sha256};

use crate::names_in;
use crate::spool::{SET_ASIDE, lease_of_set_aside};
use crate::workspace::Workspace;

const PROJECTS: &str = "work";
const EVICTED: &str = "evicted";
/// In a project's folder: a hash of what its builds were given.
const TERMS_FILE: &str = "terms";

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

    /// The folder of a project's checkout, which now counts as the one used last. It is emptied if its last
    /// job had other `terms`, such as a secret that we no longer know to mask.
    pub(crate) fn take(
        &mut self,
        project: &str,
        terms: &str,
        workspace: Option<&Workspace>,
    ) -> Result<PathBuf> {
        let folder = self.data.join(PROJECTS).join(project);
        let (terms_file, terms) = (folder.join(TERMS_FILE), hex::encode(Sha256::digest(terms)));
        if fs::read_to_string(&terms_file).ok().as_ref() != Some(&terms) {
            self.evict(&folder, Some(project), workspace)?;
            fs::create_dir_all(&folder)?;
            fs::write(terms_file, terms)?;
        }
        File::open(&folder)?.set_modified(SystemTime::now())?;
        self.sizes.remove(&folder);
        Ok(folder)
    }

    /// Set-aside results go only once `tell` has told their lease's job. Takes the lock as proof that no job
    /// is using the caches, and that no run is disturbed.
    pub(crate) fn trim(
        &mut self,
        workspace: Option<&Workspace>,
        rules: &Rules,
        tell: impl Fn(LeaseId, &str) -> Result<()>,
        _lock: &MachineLock,
    ) {
        self.empty_bin();
        let mut caches = self.list(workspace);
        // Set-aside results go last, since they cannot be made again.
        caches.sort_by_key(|cache| (cache.project.is_none(), cache.used_at));
        let mut total: u64 = caches.iter().map(|cache| cache.bytes).sum();
        for Cache { folder, project, bytes, .. } in caches {
            let trees = workspace.filter(|_| project.is_some()).map(|workspace| &workspace.root);
            let why = if total > self.limit.as_u64() {
                format!("to keep the host's caches under {}", self.limit)
            } else if trees.into_iter().chain([&self.data]).any(|disk| disk_failure(rules, disk).is_some()) {
                "to free the host's disk".to_owned()
            } else {
                continue;
            };
            let lease_id = lease_of_set_aside(&folder).filter(|_| project.is_none());
            let told = lease_id.map_or(Ok(()), |lease_id| tell(lease_id, &why));
            match told.and_then(|()| self.evict(&folder, project.as_deref(), workspace)) {
                Ok(()) => {
                    total -= bytes;
                    tracing::info!(folder = %folder.display(), bytes, "removed, {why}");
                }
                Err(error) => tracing::warn!(folder = %folder.display(), "it is not removed yet: {error:#}"),
            }
        }
    }

    pub(crate) fn bytes_of_projects(&mut self, workspace: Option<&Workspace>) -> u64 {
        self.list(workspace).iter().filter(|cache| cache.project.is_some()).map(|cache| cache.bytes).sum()
    }

    /// Returns how many bytes they took.
    pub(crate) fn remove_projects(
        &mut self,
        workspace: Option<&Workspace>,
        is_meant: impl Fn(&str) -> bool,
    ) -> Result<u64> {
        let mut caches = self.list(workspace);
        caches.retain(|cache| cache.project.as_deref().is_some_and(&is_meant));
        for cache in &caches {
            self.evict(&cache.folder, cache.project.as_deref(), workspace)?;
        }
        Ok(caches.iter().map(|cache| cache.bytes).sum())
    }

    pub(crate) fn projects(&self, workspace: Option<&Workspace>) -> BTreeSet<String> {
        let handed_over = workspace.into_iter().flat_map(Workspace::projects);
        names_in(&self.data.join(PROJECTS)).into_iter().chain(handed_over).collect()
    }

    fn list(&mut self, workspace: Option<&Workspace>) -> Vec<Cache> {
        let (projects, aside) = (self.data.join(PROJECTS), self.data.join(SET_ASIDE));
        let folders = self.projects(workspace).into_iter().map(|name| (projects.join(&name), Some(name)));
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
    fn evict(&mut self, folder: &Path, project: Option<&str>, workspace: Option<&Workspace>) -> Result<()> {
        self.sizes.remove(folder);
        if let Some((workspace, project)) = workspace.zip(project) {
            workspace.forget(project)?;
        }
        if folder.exists() {
            let bin = self.data.join(EVICTED);
            // A full disk has no room for a folder to move it to.
            let moved = fs::create_dir_all(&bin)
                .and_then(|()| fs::rename(folder, bin.join(format!("{:016x}", rand::random::<u64>()))));
            moved.or_else(|_| JobUser::default().remove(folder))?;
            self.empty_bin();
        }
        Ok(())
    }

    fn empty_bin(&self) {
        if let Err(error) = JobUser::default().remove(&self.data.join(EVICTED)) {
            tracing::warn!("an evicted cache cannot be deleted: {error}");
        }
    }
}

pub(crate) fn bytes_on_disk(folder: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.blocks() * 512).sum()
}
