//! Sends a folder. It offers the listing's name, and sends whatever the server says that it lacks: the root, then
//! pieces, then the files' chunks. So starting, resuming and mending a loss are all the same.

mod walk;

use std::collections::HashSet;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pacegate_api::{ListingState, MAX_MISSING_CHUNKS, StoredFiles};

use self::walk::Source;
use crate::chunk::{self, Chunk, Hash, PackWriter};
use crate::listing::{self, Kind, ListingReader};
use crate::parallel;
use crate::transfer::{Transfer, Unavailable};

/// Besides those that the build's size calls for. A sweep or a loss on the server costs a few.
const SPARE_ROUNDS: usize = 16;

enum Place<'a> {
    Listing(&'a [u8]),
    File(&'a Path, u64),
}

pub(crate) fn send(transfer: &Transfer, folder: &Path, paths: &[PathBuf]) -> Result<StoredFiles> {
    let sources = walk::walk(folder, paths, || transfer.go_on())?;
    let total = sources.iter().map(|source| source.size).sum();
    transfer.expect(total, total)?;
    let contents = parallel::map(&sources, |source, buffer| {
        if !matches!(source.kind, Kind::File { .. }) {
            return Ok(Vec::new());
        }
        let scanned = chunk::scan(walk::open(&source.path)?, source.size, buffer, || transfer.go_on());
        scanned.with_context(|| format!("stopped reading {}", source.path.display()))
    })?;
    let listing = listing_of(&sources, &contents)?;
    let root = listing::root_of(&listing);
    let offer = format!("listings?listing={}", chunk::to_hex(&Chunk::of(&root).hash));

    for _ in 0..SPARE_ROUNDS + 2 * contents.iter().map(Vec::len).sum::<usize>() / MAX_MISSING_CHUNKS {
        let answer = serde_json::from_slice(&transfer.post(&offer, &[])?);
        let missing = match answer.context("the server's answer is not about a build")? {
            ListingState::Stored(files) => return transfer.expect(total, 0).map(|()| files),
            ListingState::Missing(hashes) => hashes,
        };
        let mut missing =
            missing.iter().map(|hash| chunk::from_hex(hash)).collect::<Result<HashSet<Hash>>>()?;
        let pieces = chunk::cut(&listing).chain([&root[..]]).map(|it| (Chunk::of(it), Place::Listing(it)));
        let of_files = sources.iter().zip(&contents).flat_map(|(source, chunks)| {
            chunks.iter().scan(0, move |end, &chunk| {
                let offset = std::mem::replace(end, *end + u64::from(chunk.size));
                Some((chunk, Place::File(&source.path, offset)))
            })
        });
        let wanted = Vec::from_iter(pieces.chain(of_files).filter(|(chunk, _)| missing.remove(&chunk.hash)));
        let wanted_bytes = bytes_of_files(&wanted);
        if wanted_bytes > 0 {
            transfer.expect(total, wanted_bytes)?;
        }
        parallel::map(&chunk::batches(&wanted, |(chunk, _)| chunk.size), |batch, buffer| {
            transfer.post("chunks", &pack(batch, buffer)?)?;
            transfer.advance(bytes_of_files(batch))
        })?;
    }
    bail!(Unavailable("the store keeps losing what it is sent".to_owned()))
}

fn listing_of(sources: &[Source], contents: &[Vec<Chunk>]) -> Result<Vec<u8>> {
    let mut listing = Vec::new();
    for (source, chunks) in sources.iter().zip(contents) {
        let name = source.path.file_name().unwrap_or_default().as_encoded_bytes();
        listing::write_entry(&mut listing, source.depth, name, &source.kind, chunks);
    }
    ListingReader::default().read(&listing, |_| {})?;
    Ok(listing)
}

fn bytes_of_files(chunks: &[(Chunk, Place)]) -> u64 {
    chunks.iter().filter(|it| matches!(it.1, Place::File(..))).map(|it| u64::from(it.0.size)).sum()
}

fn pack(batch: &[(Chunk, Place)], buffer: &mut Vec<u8>) -> Result<Vec<u8>> {
    let mut pack = PackWriter::new()?;
    for (chunk, place) in batch {
        match *place {
            Place::Listing(content) => pack.add(&chunk.hash, content)?,
            Place::File(path, offset) => {
                let mut file = walk::open(path)?;
                buffer.resize(chunk.size as usize, 0);
                let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer));
                ensure!(
                    read.is_ok() && Chunk::of(buffer) == *chunk,
                    "{} changed while it was being sent",
                    path.display()
                );
                pack.add(&chunk.hash, buffer)?;
            }
        }
    }
    Ok(pack.bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_list_of_missing_chunks_is_read_whole() {
        let answer = ListingState::Missing(vec![chunk::to_hex(&[0; 32]); MAX_MISSING_CHUNKS]);
        assert!(serde_json::to_vec(&answer).unwrap().len() <= chunk::MAX_PACK_BYTES);
    }
}
