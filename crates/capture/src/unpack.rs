//! From a file's bytes to its text, within limits.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::{ReadError, Result};

const MAX_TEXT_GIB: u64 = 8;
/// Real captures shrink a hundredfold at most, but a short synthetic one can do far better.
const MAX_RATIO: u64 = 500;
const ANY_RATIO_MIB: u64 = 128;

pub(crate) type Source<'a> = Box<dyn Read + Send + 'a>;

/// Its `limit` runs down as it is read, which counts the bytes.
type Packed<R> = BufReader<io::Take<R>>;

struct Bounded<D> {
    decoder: D,
    packed_bytes: fn(&D) -> u64,
    bytes: u64,
}

/// Past a limit, reading fails with `FileTooLarge` and the limit's name.
pub(crate) fn text_of<'a, R: Read + Send + 'a>(source: R) -> Result<Source<'a>> {
    fn counted<R>(packed: &Packed<R>) -> u64 {
        u64::MAX - packed.get_ref().limit()
    }
    let mut source = BufReader::new(source.take(u64::MAX));
    Ok(match source.fill_buf()? {
        [0x1f, 0x8b, ..] => decoded(MultiGzDecoder::new(source), |gzip| counted(gzip.get_ref())),
        // The second is a frame to skip, with which `pzstd` begins.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            decoded(zstd::Decoder::with_buffer(source)?, |zstd| counted(zstd.get_ref()))
        }
        [b'P', b'K', 3, 4, ..] => {
            let advice = "it is a zip archive or a workbook; unpack it, or save the sheet as CSV";
            return Err(ReadError::Unusable(advice.to_owned()));
        }
        _ => decoded(source, counted),
    })
}

fn decoded<'a, D: Read + Send + 'a>(decoder: D, packed_bytes: fn(&D) -> u64) -> Source<'a> {
    Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(Bounded {
        decoder,
        packed_bytes,
        bytes: 0,
    }))
}

impl<D: Read> Read for Bounded<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(buffer).map_err(with_its_kind)?;
        self.bytes += length as u64;
        let limit = if self.bytes > MAX_TEXT_GIB << 30 {
            format!("{MAX_TEXT_GIB} GiB of text")
        } else if self.bytes > (ANY_RATIO_MIB << 20) + (self.packed_bytes)(&self.decoder) * MAX_RATIO {
            format!("{MAX_RATIO} times its compressed size")
        } else {
            return Ok(length);
        };
        Err(io::Error::new(io::ErrorKind::FileTooLarge, limit))
    }
}

/// zstd gives all of its errors one kind, and a lack of memory is no damage to the file.
fn with_its_kind(error: io::Error) -> io::Error {
    if error.to_string().starts_with("Allocation error") { io::ErrorKind::OutOfMemory.into() } else { error }
}
