//! Finds what is to be sent, in a listing's order, and never follows a link.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use crate::listing::{Kind, MAX_BUILD_BYTES, MAX_ENTRIES, MODE_BITS};

pub(super) struct Source {
    pub path: PathBuf,
    pub depth: usize,
    pub kind: Kind,
    /// 0 unless it is a file.
    pub size: u64,
}

pub(super) fn walk(folder: &Path, paths: &[PathBuf], go_on: impl Fn() -> Result<()>) -> Result<Vec<Source>> {
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    let paths = paths.iter().map(|path| locate(folder, path)).collect::<Result<Vec<_>>>()?;
    let is_wanted = |found: &Path| {
        paths.is_empty() || paths.iter().any(|path| found.starts_with(path) || path.starts_with(found))
    };
    let mut unseen = BTreeSet::from_iter(paths.iter().map(PathBuf::as_path).filter(|path| *path != folder));
    let (mut sources, mut bytes) = (Vec::new(), 0);
    let entries = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| is_wanted(entry.path())) {
        let entry = entry?;
        let (metadata, depth, path) = (entry.metadata()?, entry.depth() - 1, entry.into_path());
        let (kind, size) = match metadata.file_type() {
            it if it.is_dir() => (Kind::Folder { mode: mode_of(&metadata) }, 0),
            it if it.is_file() => (Kind::File { mode: mode_of(&metadata) }, metadata.len()),
            it if it.is_symlink() => (Kind::Link { target: target_of(&path)? }, 0),
            _ => bail!("{} is a device, a socket or a FIFO, which a build cannot have", path.display()),
        };
        unseen.remove(path.as_path());
        bytes += size;
        sources.push(Source { path, depth, kind, size });
        ensure!(bytes <= MAX_BUILD_BYTES, "a build can be at most 1 TiB");
        ensure!(
            sources.len() as u64 <= MAX_ENTRIES,
            "a build can have at most {MAX_ENTRIES} files and folders"
        );
        go_on()?;
    }
    match unseen.first() {
        Some(path) => bail!("there is no `{}` in the build", path.strip_prefix(folder)?.display()),
        None => Ok(sources),
    }
}

fn locate(folder: &Path, given: &Path) -> Result<PathBuf> {
    let below = if given.is_absolute() { given.strip_prefix(folder).unwrap_or(given) } else { given };
    let mut path = folder.to_owned();
    for part in below.components().filter(|part| *part != Component::CurDir) {
        ensure!(matches!(part, Component::Normal(_)), "`{}` leads outside the build", given.display());
        ensure!(
            path == folder || !path.is_symlink(),
            "`{}` lies below a link; name the folder that the link leads to",
            given.display()
        );
        path.push(part);
    }
    Ok(path)
}

/// It may have become a link or a FIFO since the walk.
pub(super) fn open(path: &Path) -> Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    {
        use rustix::fs::OFlags;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, flags.bits() as i32);
    }
    options.read(true).open(path).with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(unix)]
fn mode_of(metadata: &Metadata) -> u16 {
    (std::os::unix::fs::MetadataExt::mode(metadata) & MODE_BITS) as u16
}

/// Windows cannot say which files are programs, so all of them may be.
#[cfg(not(unix))]
fn mode_of(_: &Metadata) -> u16 {
    (MODE_BITS & !0o022) as u16
}

fn target_of(link: &Path) -> Result<Vec<u8>> {
    let target = fs::read_link(link)?.into_os_string().into_encoded_bytes();
    Ok(target.into_iter().map(|byte| if cfg!(windows) && byte == b'\\' { b'/' } else { byte }).collect())
}
