//! Unpacks an archive into a temporary folder. One that cannot be unpacked whole and in safety is refused.

mod destination;
mod tars;
#[cfg(all(test, unix))]
mod tests;
mod zips;

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use flate2::read::MultiGzDecoder;
use tempfile::TempDir;

use self::destination::{Destination, Limits, set_mode};
use crate::{OnProgress, Progress};

/// A tar file's first header, in which `ustar` stands.
const HEAD_BYTES: u64 = 512;

/// Its files are removed when it is dropped.
pub struct Unpacked {
    /// Only we may enter it, whatever modes the archive has.
    shelter: TempDir,
}

impl Unpacked {
    pub fn folder(&self) -> PathBuf {
        self.shelter.path().join("build")
    }
}

/// The format is told by the content. `progress` counts the bytes of the archive itself.
pub fn unpack(archive: &Path, progress: OnProgress) -> Result<Unpacked> {
    let file = File::open(archive)?;
    unpack_within(&file, Limits::of_archive(file.metadata()?.len()), progress)
}

fn unpack_within(mut file: &File, limits: Limits, progress: OnProgress) -> Result<Unpacked> {
    let shelter = TempDir::with_prefix("pacegate-build-").context("cannot make a temporary folder")?;
    set_mode(shelter.path(), 0o700)?;
    let (unpacked, total_bytes) = (Unpacked { shelter }, file.metadata()?.len());
    let report = move || {
        let done_bytes = { file }.stream_position()?;
        progress(Progress { done_bytes, total_bytes, ..Progress::default() })
    };
    let mut destination = Destination::create(unpacked.folder(), limits, &report)?;
    let head = head_of(file)?;
    file.rewind()?;
    match head[..] {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => zips::unpack(file, &mut destination)?,
        [0x1f, 0x8b, ..] => unpack_tar(MultiGzDecoder::new(file), &mut destination)?,
        // The second is a frame that decoders skip, with which pzstd begins.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            unpack_tar(zstd::Decoder::new(file)?, &mut destination)?
        }
        _ => unpack_tar(BufReader::new(file), &mut destination)?,
    }
    destination.finish()?;
    Ok(unpacked)
}

fn unpack_tar(mut stream: impl Read, destination: &mut Destination) -> Result<()> {
    let head = head_of(&mut stream)?;
    if head.get(257..262) != Some(b"ustar") {
        bail!("it is neither a zip nor a tar archive, plain or compressed with gzip or zstd");
    }
    tars::unpack(head.as_slice().chain(stream), destination)
}

fn head_of(stream: impl Read) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    stream.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}
