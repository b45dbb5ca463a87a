//! A file of `/proc` or `/sys` that is read in every sample. Keeping it open halves the cost.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

const USUAL_BYTES: usize = 4096;

#[derive(Debug)]
pub struct KernelFile(File);

impl KernelFile {
    pub fn open(path: impl AsRef<Path>) -> Option<Self> {
        File::open(path).ok().map(Self)
    }

    /// The kernel writes the content anew for each read from the start, and gives all that fits.
    pub fn text(&self) -> Option<String> {
        let mut bytes = vec![0; USUAL_BYTES];
        loop {
            let length = self.0.read_at(&mut bytes, 0).ok()?;
            if length < bytes.len() {
                return Some(String::from_utf8_lossy(&bytes[..length]).into_owned());
            }
            bytes.resize(length * 4, 0);
        }
    }
}
