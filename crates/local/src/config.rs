//! Finding and reading a working tree's `pacegate.toml`.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pacegate_plan::config::{CONFIG_FILE, Config, MAX_CONFIG_BYTES};

/// The file's absolute path, and its content.
pub fn load(given: Option<&Path>) -> Result<(PathBuf, Config)> {
    let (path, text) = read(given)?;
    Ok((path, Config::parse(&text).map_err(anyhow::Error::msg)?))
}

/// The same with its text, unchecked.
pub fn read(given: Option<&Path>) -> Result<(PathBuf, String)> {
    let path = match given {
        Some(folder) if folder.is_dir() => std::path::absolute(folder.join(CONFIG_FILE))?,
        Some(file) => std::path::absolute(file)?,
        None => std::env::current_dir()?
            .ancestors()
            .map(|folder| folder.join(CONFIG_FILE))
            .find(|file| file.exists())
            .with_context(|| format!("there is no {CONFIG_FILE} here or in a folder above"))?,
    };
    let text = read_at_most(&path, MAX_CONFIG_BYTES as u64);
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok((path, text))
}

/// One byte more, if the file has it, so that the caller can refuse it without reading it all.
pub fn read_at_most(file: &Path, bytes: u64) -> io::Result<String> {
    io::read_to_string(std::fs::File::open(file)?.take(bytes + 1))
}

/// `unreadable` starts the error for a file that cannot be read.
pub fn read_small(file: &Path, unreadable: String) -> Result<String> {
    const MAX_KIB: u64 = 64;
    let text = read_at_most(file, MAX_KIB << 10).context(unreadable)?;
    anyhow::ensure!(text.len() as u64 <= MAX_KIB << 10, "{} is larger than {MAX_KIB} KiB", file.display());
    Ok(text)
}
