//! Looks at what a folder holds now, and never follows a link.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::record::Stamp;
use crate::listing::{Kind, MAX_PATH_BYTES};

pub(super) struct Found {
    pub path: PathBuf,
    pub shape: Shape,
    pub mode: u32,
    pub stamp: Stamp,
}

#[derive(PartialEq)]
pub(super) enum Shape {
    Folder,
    File,
    Link(Vec<u8>),
    /// No build has it. A file with a second name counts too, since writing to it would change the other.
    Other,
}

impl Shape {
    pub(super) fn is(&self, kind: &Kind) -> bool {
        match (self, kind) {
            (Self::Folder, Kind::Folder { .. }) | (Self::File, Kind::File { .. }) => true,
            (Self::Link(found), Kind::Link { target }) => found == target,
            _ => false,
        }
    }
}

/// In a listing's order. It leaves every folder open to its owner.
pub(super) fn survey(folder: &Path) -> Result<Vec<Found>> {
    make_folder(folder)?;
    let (mut found, mut pending) = (Vec::new(), children(folder, Path::new(""))?);
    while let Some(next) = pending.pop() {
        if next.shape == Shape::Folder {
            open_to_owner(&folder.join(&next.path), next.mode)?;
            pending.extend(children(folder, &next.path)?);
        }
        found.push(next);
    }
    Ok(found)
}

/// Last name first.
fn children(folder: &Path, parent: &Path) -> Result<Vec<Found>> {
    let (mut children, place) = (Vec::new(), folder.join(parent));
    for entry in fs::read_dir(&place).with_context(|| format!("cannot read {}", place.display()))? {
        let entry = entry?;
        let (metadata, path) = (entry.metadata()?, parent.join(entry.file_name()));
        let shape = match metadata.file_type() {
            _ if path.as_os_str().len() > MAX_PATH_BYTES => Shape::Other,
            it if it.is_dir() => Shape::Folder,
            it if it.is_file() && metadata.nlink() == 1 => Shape::File,
            it if it.is_symlink() => Shape::Link(fs::read_link(entry.path())?.into_os_string().into_vec()),
            _ => Shape::Other,
        };
        children.push(Found { path, shape, mode: metadata.mode() & 0o7777, stamp: Stamp::of(&metadata) });
    }
    children.sort_unstable_by(|a, b| b.path.as_os_str().cmp(a.path.as_os_str()));
    Ok(children)
}

/// Whatever else lies there is removed.
pub(super) fn make_folder(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => open_to_owner(path, found.mode()),
        _ => {
            remove(path)?;
            fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
        }
    }
}

pub(super) fn remove(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

fn open_to_owner(folder: &Path, mode: u32) -> Result<()> {
    if mode & 0o700 == 0o700 { Ok(()) } else { set_mode(folder, mode | 0o700) }
}

pub(super) fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
        .with_context(|| format!("cannot set the mode of {}", path.display()))
}
