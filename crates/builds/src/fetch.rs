//! Turns a folder that holds anything into a build, and rewrites as little as it can.
//!
//! It learns which chunks the folder's files have: from its record where a file is untouched, and else by reading the
//! file. So an earlier build, a game's changes and a fetch that was killed are all the same to it.

mod download;
mod edits;
mod record;
mod shifts;
mod survey;
mod tree;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::{panic, thread};

use anyhow::{Context, Result};

use self::edits::{Edit, Held};
use self::record::{Record, Stamp};
use self::survey::{Found, Shape, set_mode};
use self::tree::{Tree, pair};
use crate::chunk::{self, Chunk};
use crate::listing::Kind;
use crate::parallel;
use crate::transfer::Transfer;

pub(crate) fn fetch(transfer: &Transfer, name: &str, folder: &Path, state: &Path) -> Result<()> {
    chunk::from_hex(name)?;
    let (found, trees) = thread::scope(|scope| {
        let found = scope.spawn(|| survey::survey(folder));
        let record = survey::make_folder(state).map(|()| Record::load(state, folder));
        let trees = record.and_then(|record| {
            let tree = Tree::parse(download::listing(transfer, name, &record.tree.listing)?)?;
            Ok((record, tree))
        });
        (found.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), trees)
    });
    let (found, (record, tree)) = (found?, trees?);
    transfer.expect(tree.bytes, tree.bytes)?;

    // What lies at each entry's path, if it is of the same kind.
    let mut present = pair(tree.entries.iter().map(|it| &*it.path), found.iter().map(|it| &*it.path));
    let mut kept_for = vec![None; found.len()];
    for (entry, index) in tree.entries.iter().zip(&mut present) {
        *index = index.filter(|&index| found[index].shape.is(&entry.kind));
        if let Some(index) = *index {
            kept_for[index] = Some(tree.chunks_of(entry));
        }
    }
    let held = learn_contents(transfer, folder, &found, &kept_for, &record)?;
    let edits = Vec::from_iter(tree.entries.iter().zip(&present).filter_map(|(entry, index)| {
        let (had, wanted) = (index.map(|index| &*held[index].chunks), tree.chunks_of(entry));
        let is_stale = matches!(entry.kind, Kind::File { .. }) && had != Some(wanted);
        is_stale.then(|| Edit { path: folder.join(&entry.path), had, wanted })
    }));
    let plan = edits::plan(transfer, &edits, &held, folder, state)?;

    for (stray, _) in found.iter().zip(&kept_for).rev().filter(|(_, wanted)| wanted.is_none()) {
        survey::remove(&folder.join(&stray.path))?;
        transfer.go_on()?;
    }
    for (entry, _) in tree.entries.iter().zip(&present).filter(|(_, index)| index.is_none()) {
        let path = folder.join(&entry.path);
        let made = match &entry.kind {
            Kind::Folder { .. } => fs::create_dir(&path),
            Kind::Link { target } => symlink(OsStr::from_bytes(target), &path),
            Kind::File { .. } => Ok(()),
        };
        made.with_context(|| format!("cannot create {}", path.display()))?;
    }
    plan.carry_out(transfer, name, tree.bytes)?;

    // Backwards, since a folder's mode may shut us out of it.
    let mut stamps = vec![Stamp::default(); tree.entries.len()];
    for ((entry, index), stamp) in tree.entries.iter().zip(&present).zip(&mut stamps).rev() {
        let (Kind::Folder { mode } | Kind::File { mode }) = entry.kind else { continue };
        let untouched = index.filter(|&index| {
            let held = &held[index];
            held.is_trusted && found[index].mode == u32::from(mode) && *held.chunks == *tree.chunks_of(entry)
        });
        *stamp = match untouched {
            Some(index) => found[index].stamp,
            None => {
                let path = folder.join(&entry.path);
                set_mode(&path, mode.into())?;
                Stamp::of(&path.symlink_metadata()?)
            }
        };
    }
    Record { tree, stamps }.save(state).with_context(|| format!("cannot write to {}", state.display()))
}

/// A file that the record does not vouch for is read only if the build has one at its path.
fn learn_contents<'a>(
    transfer: &Transfer,
    folder: &Path,
    found: &'a [Found],
    kept_for: &[Option<&[Chunk]>],
    record: &'a Record,
) -> Result<Vec<Held<'a>>> {
    let recorded = pair(found.iter().map(|it| &*it.path), record.tree.entries.iter().map(|it| &*it.path));
    let mut held = Vec::from_iter(found.iter().zip(recorded).map(|(file, index)| {
        let index = index.filter(|&index| file.shape == Shape::File && record.stamps[index] == file.stamp);
        let chunks = index.map_or(&[][..], |index| record.tree.chunks_of(&record.tree.entries[index]));
        Held { path: &file.path, chunks: Cow::Borrowed(chunks), is_trusted: index.is_some() }
    }));
    let is_unknown = |&index: &usize| {
        kept_for[index].is_some() && found[index].shape == Shape::File && !held[index].is_trusted
    };
    let unknown = Vec::from_iter((0..found.len()).filter(is_unknown));
    let contents = parallel::map(&unknown, |&index, buffer| {
        let path = folder.join(&found[index].path);
        set_mode(&path, 0o600)?;
        let whole_bytes = chunk::bytes_of(kept_for[index].unwrap_or_default());
        chunk::scan(File::open(&path)?, whole_bytes, buffer, || transfer.go_on())
    })?;
    for (index, chunks) in unknown.into_iter().zip(contents) {
        held[index].chunks = Cow::Owned(chunks);
    }
    Ok(held)
}
