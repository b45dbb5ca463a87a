//! Chunks, and the packs that they travel and are stored in.
//!
//! A pack is a row of frames. A frame is a chunk's hash, the length of its compressed bytes, and those bytes.

use std::io::{self, Read};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use fastcdc::v2020::FastCDC;

/// The BLAKE3 hash of a chunk before compression.
pub type Hash = [u8; 32];

/// We cut smaller ones, but the root of a listing can be this large.
pub const MAX_CHUNK_BYTES: usize = 1 << 20;
pub const MAX_PACK_CHUNKS: usize = 4096;
/// What one pack holds, before compression.
pub const MAX_PACK_CONTENT: usize = 4 << 20;
/// What does not compress grows a little.
pub const MAX_PACK_BYTES: usize = MAX_PACK_CONTENT + (1 << 20);

/// The shortest, the usual and the longest chunk. Other sizes would cut every file differently, and so each would be
/// sent again. A change costs about two chunks more than its own bytes, and each chunk costs a row of the index.
const FINE: [usize; 3] = [8 << 10, 16 << 10, 128 << 10];
const COARSE: [usize; 3] = [32 << 10, 64 << 10, LONGEST_CUT];
pub(crate) const LONGEST_CUT: usize = 256 << 10;
/// The few files of this size hold most of a large game.
const COARSE_FROM_BYTES: u64 = 256 << 20;
const READ_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Chunk {
    pub hash: Hash,
    pub size: u32,
}

impl Chunk {
    pub fn of(content: &[u8]) -> Self {
        Self { hash: blake3::hash(content).into(), size: content.len() as u32 }
    }
}

pub fn bytes_of(chunks: &[Chunk]) -> u64 {
    chunks.iter().map(|chunk| u64::from(chunk.size)).sum()
}

pub fn to_hex(hash: &Hash) -> String {
    blake3::Hash::from(*hash).to_string()
}

pub fn from_hex(text: &str) -> Result<Hash> {
    Ok(blake3::Hash::from_hex(text).ok().context("a hash has 64 hexadecimal digits")?.into())
}

/// Cuts a listing into its pieces.
pub(crate) fn cut(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    cut_to(COARSE, listing)
}

/// Cuts where the content says, so that an insertion changes only the chunks around it.
fn cut_to([shortest, usual, longest]: [usize; 3], content: &[u8]) -> impl Iterator<Item = &[u8]> {
    FastCDC::new(content, shortest, usual, longest).map(|it| &content[it.offset..][..it.length])
}

/// Cuts a file that has `whole_bytes` when it is whole. `buffer` serves many files, where the library's own reader would
/// make one for each.
pub(crate) fn scan(
    mut file: impl Read,
    whole_bytes: u64,
    buffer: &mut Vec<u8>,
    go_on: impl Fn() -> Result<()>,
) -> Result<Vec<Chunk>> {
    let sizes = if whole_bytes < COARSE_FROM_BYTES { FINE } else { COARSE };
    buffer.resize(READ_BYTES, 0);
    let (mut chunks, mut filled) = (Vec::new(), 0);
    loop {
        let count = match file.read(&mut buffer[filled..]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read?,
        };
        filled += count;
        if count == 0 {
            chunks.extend(cut_to(sizes, &buffer[..filled]).map(Chunk::of));
            return Ok(chunks);
        }
        let mut used = 0;
        while filled - used >= LONGEST_CUT
            && let Some(content) = cut_to(sizes, &buffer[used..filled]).next()
        {
            chunks.push(Chunk::of(content));
            used += content.len();
        }
        buffer.copy_within(used..filled, 0);
        filled -= used;
        go_on()?;
    }
}

/// Splits `items` into runs that each fit in a pack.
pub(crate) fn batches<T>(mut items: &[T], size: impl Fn(&T) -> u32) -> Vec<&[T]> {
    let mut batches = Vec::new();
    while !items.is_empty() {
        let mut content = 0;
        let fits = items.iter().take(MAX_PACK_CHUNKS).take_while(|item| {
            content += size(item) as usize;
            content <= MAX_PACK_CONTENT
        });
        let (batch, rest) = items.split_at(fits.count().max(1));
        batches.push(batch);
        items = rest;
    }
    batches
}

pub struct PackWriter {
    compressor: zstd::bulk::Compressor<'static>,
    pub bytes: Vec<u8>,
}

impl PackWriter {
    pub fn new() -> Result<Self> {
        Ok(Self {
            compressor: zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?,
            bytes: Vec::new(),
        })
    }

    pub fn add(&mut self, hash: &Hash, content: &[u8]) -> Result<()> {
        let compressed = self.compressor.compress(content)?;
        self.bytes.extend_from_slice(hash);
        self.bytes.extend_from_slice(&(compressed.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(&compressed);
        Ok(())
    }
}

/// A chunk that matches its hash.
pub struct Frame<'a> {
    pub chunk: Chunk,
    pub content: &'a [u8],
    /// Where the frame lies in its pack.
    pub place: Range<usize>,
}

/// Gives out only what it has verified, and decompresses no more than a pack may hold.
pub struct PackReader<'a> {
    pack: &'a [u8],
    position: usize,
    chunks: usize,
    content_bytes: usize,
    decompressor: zstd::bulk::Decompressor<'static>,
    content: Vec<u8>,
}

impl<'a> PackReader<'a> {
    pub fn new(pack: &'a [u8]) -> Result<Self> {
        let (decompressor, content) = (zstd::bulk::Decompressor::new()?, Vec::with_capacity(MAX_CHUNK_BYTES));
        Ok(Self { pack, position: 0, chunks: 0, content_bytes: 0, decompressor, content })
    }

    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>> {
        let (start, pack) = (self.position, self.pack);
        if start == pack.len() {
            return Ok(None);
        }
        let split = || {
            let (hash, rest) = pack[start..].split_first_chunk::<32>()?;
            let (length, rest) = rest.split_first_chunk()?;
            Some((*hash, rest.split_at_checked(u32::from_le_bytes(*length) as usize)?))
        };
        let (hash, (compressed, rest)) = split().context("the pack ends within a chunk")?;
        self.content.clear();
        let is_read = self.decompressor.decompress_to_buffer(compressed, &mut self.content).is_ok();
        ensure!(is_read, "chunk {} is damaged, or larger than 1 MiB", to_hex(&hash));
        let chunk = Chunk::of(&self.content);
        ensure!(chunk.hash == hash, "chunk {} does not match its hash", to_hex(&hash));
        self.position = pack.len() - rest.len();
        self.chunks += 1;
        self.content_bytes += self.content.len();
        ensure!(
            self.chunks <= MAX_PACK_CHUNKS && self.content_bytes <= MAX_PACK_CONTENT,
            "a pack holds at most {MAX_PACK_CHUNKS} chunks and 4 MiB"
        );
        Ok(Some(Frame { chunk, content: &self.content, place: start..self.position }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(bytes: usize) -> Vec<u8> {
        let mut noise = vec![0; bytes];
        blake3::Hasher::new().finalize_xof().fill(&mut noise);
        noise
    }

    #[test]
    fn a_file_is_cut_the_same_however_it_is_read_and_an_insertion_stays_local() {
        let mut content = noise(5_000_001);
        let whole = Vec::from_iter(cut(&content).map(Chunk::of));
        let in_parts = content[..77].chain(&content[77..300_000]).chain(&content[300_000..]);
        assert_eq!(scan(in_parts, COARSE_FROM_BYTES, &mut Vec::new(), || Ok(())).unwrap(), whole);
        content.splice(2_000_000..2_000_000, *b"ab");
        assert_eq!(cut(&content).filter(|it| !whole.contains(&Chunk::of(it))).count(), 1);
    }

    #[test]
    fn a_pack_is_refused_for_a_wrong_hash_a_cut_or_too_much_content() {
        let pack = |content: &[u8], copies| {
            let mut pack = PackWriter::new().unwrap();
            (0..copies).for_each(|_| pack.add(&Chunk::of(content).hash, content).unwrap());
            pack.bytes
        };
        let refusal = |pack: &[u8]| {
            let mut reader = PackReader::new(pack).unwrap();
            std::iter::from_fn(|| reader.next_frame().map(|it| it.map(drop)).transpose())
                .find_map(Result::err)
                .map_or(String::new(), |error| error.to_string())
        };
        let mut good = pack(b"content", 2);
        assert_eq!(refusal(&good), "");
        assert_eq!(refusal(&good[..good.len() - 1]), "the pack ends within a chunk");
        good[0] ^= 1;
        assert!(refusal(&good).ends_with("does not match its hash"));
        assert!(refusal(&pack(&vec![0; MAX_CHUNK_BYTES + 1], 1)).ends_with("larger than 1 MiB"));
        assert!(refusal(&pack(&vec![0; MAX_CHUNK_BYTES], 5)).starts_with("a pack holds at most"));
    }
}
