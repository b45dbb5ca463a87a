//! Where Standard of Iron plugs into a job: what `capture = "standard-of-iron"` adds to its launches.

pub(crate) mod scenario;
mod symbols;
pub(crate) mod tracing;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub use scenario::set_environment;
use serde_json::Value;
pub use symbols::{binary_mismatch, symbolise};

const MAX_JSON_MIB: u64 = 16;

/// A missing file is told in Python's words, as the game's own runner tells it.
pub fn read_json(path: &Path) -> Result<Value, String> {
    let bytes = read_small(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => format!("[Errno 2] No such file or directory: '{}'", path.display()),
        _ => error.to_string(),
    })?;
    serde_json::from_slice(&bytes).map_err(|error| error.to_string())
}

pub fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take((MAX_JSON_MIB << 20) + 1).read_to_end(&mut bytes)? as u64 > MAX_JSON_MIB << 20 {
        return Err(io::Error::other(format!("it is larger than {MAX_JSON_MIB} MiB")));
    }
    Ok(bytes)
}
