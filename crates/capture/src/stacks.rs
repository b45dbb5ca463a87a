//! The file that holds a run's stacks: JSON, compressed with zstd.

use std::io::{self, BufReader, Read};

use pacegate_frames::stacks::Stacks;
use pacegate_frames::text::excerpt;
use serde::{Deserialize, Serialize};

use crate::{ReadError, Result};

pub const FORMAT: &str = "pacegate-stacks/1";
/// A sampler keeps less detail until its file is no larger.
pub const MAX_BYTES: usize = 500_000;
const MAX_TEXT_MIB: u64 = 32;
const MAX_NAME_LENGTH: usize = 300;
const LEVEL: i32 = 12;

#[derive(Serialize, Deserialize)]
struct Document<S> {
    format: String,
    stacks: S,
}

pub fn read(source: impl Read) -> Result<Stacks> {
    let mut text = zstd::Decoder::new(source)?.take(MAX_TEXT_MIB << 20);
    let read = serde_json::from_reader(BufReader::new(&mut text));
    let Document::<Stacks> { format, mut stacks } = read.map_err(|error| match text.limit() {
        0 => ReadError::PastLimit(format!("{MAX_TEXT_MIB} MiB of text")),
        _ => ReadError::Broken(excerpt(&error.to_string(), MAX_NAME_LENGTH)),
    })?;
    if format != FORMAT {
        return Err(ReadError::Unusable(format!("its format is `{}`, not `{FORMAT}`", excerpt(&format, 40))));
    }
    stacks.check().map_err(ReadError::Broken)?;
    stacks.edit_texts(|text| excerpt(text, MAX_NAME_LENGTH));
    Ok(stacks)
}

pub fn write(stacks: &Stacks) -> io::Result<Vec<u8>> {
    zstd::bulk::compress(&serde_json::to_vec(&Document { format: FORMAT.to_owned(), stacks })?, LEVEL)
}
