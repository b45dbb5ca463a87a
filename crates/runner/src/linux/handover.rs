//! Hands a checkout and its inputs to a job that has fewer rights than we have.
//!
//! We read our own files with our rights and write the job's with its rights, so no path that a job
//! has laid is ever followed with ours. Where the two are one user, the job can write only inside folders
//! that it cannot replace, and we follow no link there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use pacegate_host::JobUser;
use walkdir::WalkDir;

use crate::Sandbox;

/// What describes one working tree, and so differs between a repository and its copy.
const TREE_STATE: [&str; 2] = ["HEAD", "index"];
const NOT_HANDED_OVER: [&str; 4] = ["hooks", "logs", "FETCH_HEAD", "ORIG_HEAD"];

/// Where a job that is confined, or runs as another user, finds its commit.
#[derive(Debug, Clone)]
pub struct Handover {
    /// The job's own `git` folder and `tree` are made here.
    pub folder: PathBuf,
    /// The build's `HOME`.
    pub home: PathBuf,
    /// A folder that the job can read and not write.
    pub inputs: PathBuf,
    /// What all jobs may reach. The job adds its own folders.
    pub sandbox: Option<Sandbox>,
}

#[derive(PartialEq)]
enum Entry {
    Folder,
    File { bytes: u64, modified: SystemTime },
    Other,
}

/// Makes the job's git folder hold what the mirror does: objects, refs, LFS files and submodules.
/// Git can then check out there with no network and no credentials.
pub(crate) fn copy_repository(mirror: &Path, copy: &Path, user: &JobUser) -> Result<()> {
    let is_one_of = |names: &[&str], path: &Path| {
        // A branch can have such a name too.
        names.iter().any(|name| path.ends_with(name))
            && ["config", "objects", "HEAD"].iter().all(|it| mirror.join(path.with_file_name(it)).exists())
    };
    let wanted = list(mirror, |path| !is_one_of(&NOT_HANDED_OVER, path) && !is_one_of(&["index"], path))?;
    let mut present = user.act(|| fs::create_dir_all(copy).and_then(|()| list(copy, |_| true)))?;
    for (path, entry) in &present {
        let is_own_state = matches!(entry, Entry::File { .. }) && is_one_of(&TREE_STATE, path);
        if !is_own_state && wanted.get(path) != Some(entry) {
            user.remove(&copy.join(path)).with_context(|| format!("cannot remove {}", path.display()))?;
        }
    }
    present = user.act(|| list(copy, |_| true))?;
    for (path, entry) in wanted.iter().filter(|(path, _)| !present.contains_key(*path)) {
        let target = copy.join(path);
        let copied = match entry {
            Entry::Folder => user.act(|| fs::create_dir(&target)),
            Entry::File { modified, .. } => File::open(mirror.join(path)).and_then(|mut source| {
                user.act(|| {
                    let mut file = File::create_new(&target)?;
                    io::copy(&mut source, &mut file).and_then(|_| file.set_modified(*modified))
                })
            }),
            Entry::Other => Ok(()),
        };
        copied.with_context(|| format!("cannot write {}", target.display()))?;
    }
    Ok(())
}

/// Parents come before their children.
fn list(root: &Path, is_wanted: impl Fn(&Path) -> bool) -> io::Result<BTreeMap<PathBuf, Entry>> {
    let relative = |entry: &walkdir::DirEntry| entry.path().strip_prefix(root).unwrap_or(root).to_owned();
    let entries = WalkDir::new(root).min_depth(1).into_iter().filter_entry(|it| is_wanted(&relative(it)));
    let describe = |entry: walkdir::Result<walkdir::DirEntry>| {
        let entry = entry?;
        let kind = match entry.metadata()? {
            it if it.is_dir() => Entry::Folder,
            it if it.is_file() => Entry::File { bytes: it.len(), modified: it.modified()? },
            _ => Entry::Other,
        };
        Ok((relative(&entry), kind))
    };
    entries.map(describe).collect()
}

/// Copies a folder of ours to `root/name`, where others can read it whatever our umask.
pub(crate) fn publish(source: &Path, root: &Path, name: &Path) -> Result<()> {
    for (path, entry) in list(source, |_| true)? {
        let target = root.join(name).join(&path);
        if matches!(entry, Entry::File { .. }) {
            let folder = target.parent().unwrap_or(root);
            fs::create_dir_all(folder)?;
            for folder in folder.ancestors().take_while(|&folder| folder != root) {
                fs::set_permissions(folder, PermissionsExt::from_mode(0o755))?;
            }
            fs::copy(source.join(path), target)?;
        }
    }
    Ok(())
}

/// Lets every user read a file of ours. The copy of a program stays one, but not set-user-id, which would be ours.
pub(crate) fn make_readable(file: &File, original: Option<&fs::Metadata>) -> io::Result<()> {
    let executable = original.map_or(0, |original| original.permissions().mode() & 0o111);
    file.set_permissions(PermissionsExt::from_mode(0o644 | executable))
}
