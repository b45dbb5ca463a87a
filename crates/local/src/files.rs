//! Capture files, and folders of them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};

const EXTENSIONS: [&str; 6] = ["csv", "tsv", "json", "jsonl", "gz", "zst"];
const MAX_FILES: usize = 10_000;

pub struct CaptureFile {
    pub path: PathBuf,
    /// Found in a folder, where other files lie too.
    pub is_found: bool,
}

/// Each folder gives way to the files below it, in order of name.
pub fn gather(paths: &[PathBuf]) -> Result<Vec<CaptureFile>> {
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
    pub fn name(&self) -> String {
        if self.path == Path::new("-") {
            "standard input".to_owned()
        } else {
            self.path.display().to_string()
        }
    }
}

/// `-` is standard input.
pub fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// The newest first, as paths below the folder.
pub(crate) fn newest_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = gather(&[folder.to_owned()])?;
    files.sort_by_cached_key(|file| std::cmp::Reverse(changed_at(&file.path)));
    Ok(files.iter().map(|file| file.path.strip_prefix(folder).unwrap_or(&file.path).to_owned()).collect())
}

pub(crate) fn changed_at(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|it| it.modified()).ok()
}
