//! Reads chunks from the store, and verifies each.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};

use crate::chunk::{self, Chunk, Hash, PackReader};
use crate::listing::{self, MAX_LISTING_BYTES};
use crate::transfer::{Transfer, Unavailable};

/// Only the pieces that the `earlier` listing lacks are read.
pub(super) fn listing(transfer: &Transfer, name: &str, earlier: &[u8]) -> Result<Vec<u8>> {
    let mut root = Vec::new();
    chunks(transfer, name, &[chunk::from_hex(name)?], |_, content| {
        root = content.to_vec();
        Ok(())
    })?;
    let known: HashMap<Hash, &[u8]> =
        chunk::cut(earlier).map(|piece| (Chunk::of(piece).hash, piece)).collect();
    let mut listing = Vec::new();
    for pieces in listing::pieces_of(&root)?.chunks(listing::PIECES_AT_ONCE) {
        let absent = Vec::from_iter(pieces.iter().copied().filter(|hash| !known.contains_key(hash)));
        let mut read = HashMap::new();
        chunks(transfer, name, &absent, |index, content| {
            read.insert(absent[index], content.to_vec());
            Ok(())
        })?;
        for hash in pieces {
            listing.extend_from_slice(known.get(hash).copied().unwrap_or_else(|| &read[hash]));
        }
        ensure!(listing.len() <= MAX_LISTING_BYTES, "the list of a build's files can be at most 1 GiB");
    }
    Ok(listing)
}

/// They must fit in a pack. `each` gets every chunk once, in order, with its index.
pub(super) fn chunks(
    transfer: &Transfer,
    listing: &str,
    hashes: &[Hash],
    mut each: impl FnMut(usize, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut done = 0;
    // After a bad chunk the server looks for itself, and finds out whether its store or the network did it.
    for verify in [false, true, true] {
        if done == hashes.len() {
            break;
        }
        let route = format!("chunk-reads?listing={listing}&verify={verify}");
        let pack = transfer.post(&route, hashes[done..].as_flattened())?;
        let mut reader = PackReader::new(&pack)?;
        while let Ok(Some(frame)) = reader.next_frame()
            && hashes.get(done) == Some(&frame.chunk.hash)
        {
            each(done, frame.content)?;
            done += 1;
        }
    }
    if done < hashes.len() {
        bail!(Unavailable("chunks that the store has whole keep arriving damaged".to_owned()));
    }
    Ok(())
}
