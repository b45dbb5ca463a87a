//! Reads a tar archive's entries.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tar::{Archive, EntryType};

use super::destination::{Destination, Entry, about};

/// For an entry's headers, which the `tar` crate reads into memory, and for the padding after the last.
const MAX_HEADER_BYTES: u64 = 16 << 20;

/// A stream that gives only as much as is allowed, and notes its own end.
struct Metered<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
    has_ended: bool,
}

pub(super) fn unpack(stream: impl Read, destination: &mut Destination) -> Result<()> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = Archive::new(Metered { stream, allowance: &allowance, has_ended: false });
    for entry in archive.entries()? {
        let entry = entry.context("it is damaged")?;
        if entry.header().entry_type() != EntryType::XGlobalHeader {
            allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
            add(entry, destination)?;
        }
        allowance.set(MAX_HEADER_BYTES);
    }
    let rest = archive.into_inner();
    // The `tar` crate is content with an archive that stops between two entries.
    ensure!(!rest.has_ended, "it is cut short");
    // Reading to the very end also has the checksum of its compression checked.
    let mut rest = BufReader::new(rest);
    while let padding @ [_, ..] = rest.fill_buf().context("it is damaged")? {
        ensure!(padding.iter().all(|&byte| byte == 0), "it goes on after its end, as joined archives do");
        let length = padding.len();
        rest.consume(length);
    }
    Ok(())
}

fn add(mut entry: tar::Entry<impl Read>, destination: &mut Destination) -> Result<()> {
    let name = text(&entry.path_bytes())?;
    destination.add(&name, describe(&mut entry).with_context(|| about(&name))?)
}

fn describe<'a>(entry: &'a mut tar::Entry<impl Read>) -> Result<Entry<'a>> {
    // The `tar` crate would take the map of its holes for its content.
    let mut extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
    if extensions.any(|it| it.key_bytes().starts_with(b"GNU.sparse.")) {
        bail!(
            "it is a sparse file in the pax format; make the archive with `--format=gnu`, or pass the folder"
        );
    }
    let (mode, size) = (entry.header().mode()?, entry.size());
    let target = text(&entry.link_name_bytes().unwrap_or_default());
    Ok(match entry.header().entry_type() {
        EntryType::Directory => Entry::Folder { mode },
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            Entry::File { mode, size, content: entry }
        }
        EntryType::Symlink => Entry::SymbolicLink { target: target? },
        EntryType::Link => Entry::HardLink { target: target? },
        _ => bail!("it is neither a file, a folder nor a link"),
    })
}

fn text(name: &[u8]) -> Result<String> {
    let not_text = |_| anyhow!("{}: its name is not UTF-8", about(&String::from_utf8_lossy(name)));
    str::from_utf8(name).map(String::from).map_err(not_text)
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        self.has_ended |= length == 0 && !buffer.is_empty();
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header or its padding is too long"))?);
        Ok(length)
    }
}
