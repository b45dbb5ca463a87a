//! The list of a build's folders, links, files and chunks.
//!
//! Its records walk the tree depth first, with each folder's names in order. A record has only a name and a depth,
//! so whatever it lies in is a folder of the same listing, and no listing can name a place outside or below a link.
//!
//! | Record | After its tag |
//! |---|---|
//! | `D`, a folder, or `F`, a file | Depth, mode and name |
//! | `L`, a link | Depth, target and name |
//! | `C`, the next chunk of that file | Hash and size |
//!
//! Numbers are little-endian, and a text follows its length. A size has 32 bits, and the others 16.
//!
//! A listing is stored as chunks too, which are its pieces. One more chunk, the root, holds their hashes, and the
//! root's hash is the listing's name.

use anyhow::{Context, Result, bail, ensure};

use crate::chunk::{self, Chunk, Hash, LONGEST_CUT, MAX_CHUNK_BYTES, MAX_PACK_CONTENT};

pub const MAX_ENTRIES: u64 = 4_000_000;
pub const MAX_BUILD_BYTES: u64 = 1 << 40;
pub const MAX_LISTING_BYTES: usize = 1 << 30;
/// It leaves room for the folder that the build is fetched into.
pub const MAX_PATH_BYTES: usize = 2048;
/// So many fit in a pack, whatever their sizes, which the root does not give.
pub const PIECES_AT_ONCE: usize = MAX_PACK_CONTENT / LONGEST_CUT;
const MAX_NAME_BYTES: usize = 255;
const MAX_TARGET_BYTES: usize = 4095;
/// Without set-user-id, set-group-id and the sticky bit.
pub(crate) const MODE_BITS: u32 = 0o777;
const ROOT_HEADER: &[u8] = b"pacegate-listing/1\n";

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Folder { mode: u16 },
    File { mode: u16 },
    Link { target: Vec<u8> },
}

pub enum Record<'a> {
    /// With its whole path.
    Entry(&'a [u8], Kind),
    Chunk(Chunk),
}

/// Gives the root's content.
pub(crate) fn root_of(listing: &[u8]) -> Vec<u8> {
    ROOT_HEADER.iter().copied().chain(chunk::cut(listing).flat_map(|piece| Chunk::of(piece).hash)).collect()
}

pub fn pieces_of(root: &[u8]) -> Result<&[Hash]> {
    match root.strip_prefix(ROOT_HEADER).map(<[u8]>::as_chunks) {
        Some((pieces, [])) => Ok(pieces),
        _ => bail!("it is not a listing that this release can read"),
    }
}

/// `depth` is 0 for what lies at the top.
pub(crate) fn write_entry(listing: &mut Vec<u8>, depth: usize, name: &[u8], kind: &Kind, chunks: &[Chunk]) {
    let text = |text: &[u8]| [&(text.len() as u16).to_le_bytes()[..], text].concat();
    let (tag, detail) = match kind {
        Kind::Folder { mode } => (b'D', mode.to_le_bytes().to_vec()),
        Kind::File { mode } => (b'F', mode.to_le_bytes().to_vec()),
        Kind::Link { target } => (b'L', text(target)),
    };
    listing.extend([&[tag][..], &(depth as u16).to_le_bytes(), &detail, &text(name)].concat());
    for chunk in chunks {
        listing.push(b'C');
        listing.extend_from_slice(&chunk.hash);
        listing.extend_from_slice(&chunk.size.to_le_bytes());
    }
}

/// Checks a listing piece by piece, and keeps only the path that it has reached.
#[derive(Default)]
pub struct ListingReader {
    /// Links count as files.
    pub files: u64,
    pub bytes: u64,
    entries: u64,
    listing_bytes: usize,
    /// The start of a record that the last piece ended in.
    rest: Vec<u8>,
    path: Vec<u8>,
    /// Where each name starts in `path`.
    starts: Vec<usize>,
    is_in_folder: bool,
    is_in_file: bool,
}

enum Unchecked<'a> {
    Entry { depth: usize, name: &'a [u8], kind: Kind },
    Chunk(Chunk),
    Unknown,
}

impl ListingReader {
    pub fn read(&mut self, piece: &[u8], mut each: impl FnMut(Record)) -> Result<()> {
        self.listing_bytes += piece.len();
        ensure!(self.listing_bytes <= MAX_LISTING_BYTES, "the list of a build's files can be at most 1 GiB");
        let mut joined = std::mem::take(&mut self.rest);
        let mut input = piece;
        if !joined.is_empty() {
            joined.extend_from_slice(piece);
            input = &joined;
        }
        while let Some((record, rest)) = split_record(input) {
            input = rest;
            match record {
                Unchecked::Entry { depth, name, kind } => {
                    self.enter(depth, name, &kind)
                        .with_context(|| format!("a build cannot have `{}`", name.escape_ascii()))?;
                    each(Record::Entry(&self.path, kind));
                }
                Unchecked::Chunk(chunk) => {
                    let has_size = (1..=MAX_CHUNK_BYTES).contains(&(chunk.size as usize));
                    ensure!(self.is_in_file && has_size, "a chunk has no file, or an impossible size");
                    self.bytes += u64::from(chunk.size);
                    ensure!(self.bytes <= MAX_BUILD_BYTES, "a build can be at most 1 TiB");
                    each(Record::Chunk(chunk));
                }
                Unchecked::Unknown => bail!("a record is of no known kind"),
            }
        }
        self.rest = input.to_vec();
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        ensure!(self.rest.is_empty(), "the listing ends within a record");
        Ok(())
    }

    fn enter(&mut self, depth: usize, name: &[u8], kind: &Kind) -> Result<()> {
        let is_name =
            !matches!(name, b"" | b"." | b"..") && !name.iter().any(|byte| matches!(byte, b'/' | 0));
        ensure!(
            is_name && name.len() <= MAX_NAME_BYTES,
            "that is not a name of up to {MAX_NAME_BYTES} bytes"
        );
        if let Some(&start) = self.starts.get(depth) {
            let end = self.starts.get(depth + 1).map_or(self.path.len(), |next| next - 1);
            ensure!(&self.path[start..end] < name, "it is listed twice, or out of order");
            self.path.truncate(start);
            self.starts.truncate(depth);
        } else if self.entries > 0 || depth > 0 {
            ensure!(self.is_in_folder && depth == self.starts.len(), "it lies in no folder");
            self.path.push(b'/');
        }
        self.starts.push(self.path.len());
        self.path.extend_from_slice(name);
        ensure!(self.path.len() <= MAX_PATH_BYTES, "its path is longer than {MAX_PATH_BYTES} bytes");
        match kind {
            Kind::Folder { mode } | Kind::File { mode } => {
                ensure!(u32::from(*mode) <= MODE_BITS, "its mode has more than permissions");
            }
            Kind::Link { target } => {
                let is_path = (1..=MAX_TARGET_BYTES).contains(&target.len()) && !target.contains(&0);
                ensure!(is_path, "its target is not a path");
            }
        }
        self.is_in_folder = matches!(kind, Kind::Folder { .. });
        self.is_in_file = matches!(kind, Kind::File { .. });
        self.files += u64::from(!self.is_in_folder);
        self.entries += 1;
        ensure!(self.entries <= MAX_ENTRIES, "there are more than {MAX_ENTRIES} files and folders");
        Ok(())
    }
}

/// Nothing if the record is not whole yet.
fn split_record(input: &[u8]) -> Option<(Unchecked<'_>, &[u8])> {
    fn number(input: &[u8]) -> Option<(u16, &[u8])> {
        input.split_first_chunk().map(|(bytes, rest)| (u16::from_le_bytes(*bytes), rest))
    }
    fn text(input: &[u8]) -> Option<(&[u8], &[u8])> {
        number(input).and_then(|(length, rest)| rest.split_at_checked(length.into()))
    }
    let (&tag, rest) = input.split_first()?;
    if tag == b'C' {
        let (&hash, rest) = rest.split_first_chunk()?;
        let (&size, rest) = rest.split_first_chunk()?;
        return Some((Unchecked::Chunk(Chunk { hash, size: u32::from_le_bytes(size) }), rest));
    }
    let (depth, rest) = number(rest)?;
    let (kind, rest) = match tag {
        b'D' => number(rest).map(|(mode, rest)| (Kind::Folder { mode }, rest))?,
        b'F' => number(rest).map(|(mode, rest)| (Kind::File { mode }, rest))?,
        b'L' => text(rest).map(|(target, rest)| (Kind::Link { target: target.to_vec() }, rest))?,
        _ => return Some((Unchecked::Unknown, rest)),
    };
    let (name, rest) = text(rest)?;
    Some((Unchecked::Entry { depth: depth.into(), name, kind }, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a tag, a depth and a name. It is read a byte at a time, and gives the paths or the refusal.
    #[track_caller]
    fn check(records: &str, expected: &str) {
        let mut listing = Vec::new();
        for word in records.split(' ').map(str::as_bytes) {
            let (kind, chunks) = match word[0] {
                b'D' => (Kind::Folder { mode: 0o755 }, 0),
                b'd' => (Kind::Folder { mode: 0o755 }, 1),
                b'F' => (Kind::File { mode: 0o644 }, 2),
                b'S' => (Kind::File { mode: 0o4755 }, 0),
                _ => (Kind::Link { target: b"/etc".to_vec() }, 0),
            };
            write_entry(
                &mut listing,
                (word[1] - b'0').into(),
                &word[2..],
                &kind,
                &vec![Chunk::of(b"x"); chunks],
            );
        }
        let (mut reader, mut paths) = (ListingReader::default(), Vec::new());
        let read = listing.chunks(1).try_for_each(|piece| {
            reader.read(piece, |record| {
                if let Record::Entry(path, _) = record {
                    paths.push(path.escape_ascii().to_string());
                }
            })
        });
        let read = read.and_then(|()| reader.finish());
        assert_eq!(read.map_or_else(|error| error.root_cause().to_string(), |()| paths.join(" ")), expected);
    }

    #[test]
    fn a_listing_names_only_places_inside_its_own_folders() {
        check("D0a D1b F2c L1d F0a.txt D0e", "a a/b a/b/c a/d a.txt e");
        for name in ["..", ".", "", "a/b", "/a", "a\0"] {
            check(&format!("F0{name}"), "that is not a name of up to 255 bytes");
        }
        for records in ["L0a F1b", "F0a F1b", "F1a", "D0a F2b"] {
            check(records, "it lies in no folder");
        }
        check("L0a D0a", "it is listed twice, or out of order");
        check("D0b F1c F0a", "it is listed twice, or out of order");
        check("S0a", "its mode has more than permissions");
        check("d0a", "a chunk has no file, or an impossible size");
    }
}
