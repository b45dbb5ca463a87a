//! The files that a command is pointed at.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pacegate_capture::ReadError;

use crate::output::progress;

const EXTENSIONS: [&str; 6] = ["csv", "tsv", "json", "jsonl", "gz", "zst"];
const MAX_FILES: usize = 10_000;

pub(super) struct CaptureFile {
    pub path: PathBuf,
    /// Found in a folder, where other files lie too.
    pub is_found: bool,
}

/// Each folder gives way to the files below it, in order of name.
pub(super) fn gather(paths: &[PathBuf]) -> Result<Vec<CaptureFile>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(CaptureFile { path: path.clone(), is_found: false });
            continue;
        }
        let walk = walkdir::WalkDir::new(path).sort_by_file_name().into_iter();
        for entry in walk
            .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.'))
        {
            let path = entry?.into_path();
            let extension = path.extension().unwrap_or_default();
            if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && path.is_file() {
                files.push(CaptureFile { path, is_found: true });
                ensure!(files.len() <= MAX_FILES, "there are more than {MAX_FILES} files");
            }
        }
    }
    ensure!(!files.is_empty(), "there is no file there that ends in .{}", EXTENSIONS.join(", ."));
    Ok(files)
}

impl CaptureFile {
    pub(super) fn name(&self) -> String {
        if self.path == Path::new("-") {
            "standard input".to_owned()
        } else {
            self.path.display().to_string()
        }
    }

    /// Says so, if the file is one of a folder's other files, such as a summary.
    pub(super) fn is_passed_over(&self, error: &ReadError) -> bool {
        let is_other = self.is_found && matches!(error, ReadError::NoCapture(_));
        if is_other {
            progress(&format!("Skipped {}: {error}", self.name()));
        }
        is_other
    }
}

/// `-` is standard input.
pub(super) fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

pub(super) fn read<T>(
    path: &Path,
    reader: impl FnOnce(Box<dyn Read + Send>) -> Result<T, ReadError>,
) -> Result<T> {
    open(path)
        .map_err(ReadError::from)
        .and_then(reader)
        .with_context(|| format!("cannot read {}", path.display()))
}
