//! Reads a zip archive's entries.

use std::fs::File;
use std::io::{BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use zip::ZipArchive;

use super::destination::{Destination, Entry, MAX_NAME_BYTES, USUAL_FOLDER_MODE, about};

const KIND_BITS: u32 = 0o170_000;
const REGULAR_FILE: u32 = 0o100_000;
const USUAL_FILE_MODE: u32 = 0o644;
/// How a Linux program and a script begin.
const PROGRAM_HEADS: [&[u8]; 2] = [b"\x7fELF", b"#!"];

pub(super) fn unpack(file: &File, destination: &mut Destination) -> Result<()> {
    let mut archive = ZipArchive::new(BufReader::new(file)).context("it is damaged or cut short")?;
    // The `zip` crate shows only one of them.
    ensure!(!archive.has_duplicate_names(), "two of its entries have the same name");
    // Windows and GitHub's artifacts keep no modes, and then no file at all is executable.
    let has_modes = (0..archive.len())
        .flat_map(|index| archive.by_index_data(index))
        .any(|it| it.is_file() && it.unix_mode().is_some_and(|mode| mode & 0o111 != 0));
    for index in 0..archive.len() {
        // Some of Windows' tools write its own separator, against the format's rules.
        let name = archive.by_index_data(index)?.name()?.replace('\\', "/");
        let mut file = archive.by_index(index).with_context(|| about(&name))?;
        let (mode, size) = (file.unix_mode(), file.size());
        let mut head = Vec::new();
        let read = (&mut file).take(MAX_NAME_BYTES as u64).read_to_end(&mut head);
        read.with_context(|| format!("{}: it is damaged", about(&name)))?;
        if file.is_dir() || name.ends_with('/') {
            let mode = mode.filter(|_| has_modes).unwrap_or(USUAL_FOLDER_MODE);
            destination.add(&name, Entry::Folder { mode })?;
        } else if file.is_symlink() {
            let target = String::from_utf8(head).with_context(|| about(&name))?;
            destination.add(&name, Entry::SymbolicLink { target })?;
        } else if mode.is_some_and(|mode| ![0, REGULAR_FILE].contains(&(mode & KIND_BITS))) {
            bail!("{}: it is neither a file, a folder nor a link", about(&name));
        } else {
            let mut mode = mode.filter(|mode| mode & 0o777 != 0).unwrap_or(USUAL_FILE_MODE);
            if !has_modes && PROGRAM_HEADS.iter().any(|it| head.starts_with(it)) {
                mode |= 0o111;
            }
            destination.add(&name, Entry::File { mode, size, content: &mut head.as_slice().chain(file) })?;
        }
    }
    Ok(())
}
