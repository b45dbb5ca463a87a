//! A listing that has been checked and read into memory.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::chunk::Chunk;
use crate::listing::{Kind, ListingReader, Record};

#[derive(Default)]
pub(super) struct Tree {
    pub listing: Vec<u8>,
    pub entries: Vec<Entry>,
    pub bytes: u64,
    chunks: Vec<Chunk>,
}

pub(super) struct Entry {
    pub path: PathBuf,
    pub kind: Kind,
    chunks: Range<usize>,
}

impl Tree {
    pub(super) fn parse(listing: Vec<u8>) -> Result<Self> {
        let (mut reader, mut entries, mut chunks) = (ListingReader::default(), Vec::new(), Vec::new());
        reader.read(&listing, |record| match record {
            Record::Entry(path, kind) => {
                entries.push(Entry {
                    path: OsStr::from_bytes(path).into(),
                    kind,
                    chunks: chunks.len()..chunks.len(),
                });
            }
            Record::Chunk(chunk) => {
                chunks.push(chunk);
                if let Some(file) = entries.last_mut() {
                    file.chunks.end += 1;
                }
            }
        })?;
        reader.finish()?;
        Ok(Self { listing, entries, bytes: reader.bytes, chunks })
    }

    pub(super) fn chunks_of(&self, entry: &Entry) -> &[Chunk] {
        &self.chunks[entry.chunks.clone()]
    }
}

/// For each of `paths`, its index among `others`. Both are in a listing's order.
pub(super) fn pair<'a>(
    paths: impl Iterator<Item = &'a Path>,
    others: impl Iterator<Item = &'a Path>,
) -> Vec<Option<usize>> {
    let mut others = others.enumerate().peekable();
    let find = |path: &Path| {
        while others.next_if(|(_, other)| *other < path).is_some() {}
        others.next_if(|(_, other)| other.as_os_str() == path.as_os_str()).map(|(index, _)| index)
    };
    paths.map(find).collect()
}
