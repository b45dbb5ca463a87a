//! Reads capture files. The format is chosen by content, and damage is reported rather than hidden.

mod lines;
mod mangohud;
mod native;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use pacegate_core::frames::Capture;

use crate::lines::Lines;

const MAX_FRAMES: usize = 20_000_000;
const MAX_HOURS: f64 = 48.0;
/// Bounding each value keeps every sum finite.
const MAX_VALUE: f64 = 1e15;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is empty")]
    Empty,
    #[error("it is neither a pacegate-trace/1 trace nor a MangoHud log with `fps` and `frametime` columns")]
    Unrecognised,
    #[error("{0}")]
    Unusable(String),
    #[error("it is past the limit of {0}")]
    PastLimit(String),
}

pub fn read_file(path: &Path) -> Result<Capture, ReadError> {
    read(File::open(path)?)
}

/// Reads a plain, gzip or zstd capture.
pub fn read(source: impl Read) -> Result<Capture, ReadError> {
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(decompressed(source)?);
    let mut lines = Lines::new(BufReader::with_capacity(1 << 16, text));
    if !lines.advance()? {
        return Err(lines.damage().map_or(ReadError::Empty, ReadError::Unusable));
    }
    let mut capture =
        if lines.text().starts_with(b"{") { native::read(&mut lines)? } else { mangohud::read(&mut lines)? };
    capture.flaws.extend(lines.damage());
    if capture.total_seconds() > MAX_HOURS * 3600.0 {
        return Err(ReadError::PastLimit(format!("{MAX_HOURS} hours of frames")));
    }
    Ok(capture)
}

fn decompressed<'a>(source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut source = BufReader::new(source);
    Ok(match source.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(source)?),
        _ => Box::new(source),
    })
}

/// Adds a frame and returns its index.
fn push_frame(capture: &mut Capture, interval_ms: f64) -> Result<usize, ReadError> {
    if capture.interval_ms.len() == MAX_FRAMES {
        return Err(ReadError::PastLimit(format!("{MAX_FRAMES} frames")));
    }
    capture.interval_ms.push(interval_ms);
    Ok(capture.interval_ms.len() - 1)
}
