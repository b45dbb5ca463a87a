//! Saved captures: their names, and how many are kept.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::frame::Frame;
use super::native::Context;
use super::{Format, chrome};

/// Of each kind.
const KEPT_FILES: usize = 8;
const MAX_CAUSE_LENGTH: usize = 40;
const NATIVE: &str = "jsonl";
const CHROME: &str = "chrome.json";

pub(super) fn write(
    format: Format,
    out: &mut impl Write,
    frames: &[&Frame],
    context: &Context,
    spike: Option<Value>,
) -> io::Result<()> {
    let header = context.header(frames, spike);
    match format {
        Format::Chrome => chrome::write(out, frames, context, &header),
        Format::Native => {
            writeln!(out, "{header}")?;
            frames.iter().try_for_each(|frame| context.write_frame(out, frame, frames[0].start_ns))
        }
    }
}

/// A file is whole or absent, and older ones go only once it is whole.
pub(super) fn save(
    kind: &str,
    cause: &str,
    frames: &[&Frame],
    context: &Context,
    spike: Option<Value>,
) -> io::Result<PathBuf> {
    let folder = &context.config.folder;
    let file = new_path(folder, kind, cause)?;
    let chrome = context.config.writes_chrome_traces.then(|| (Format::Chrome, file.with_extension(CHROME)));
    for (format, path) in [(Format::Native, file.clone())].into_iter().chain(chrome) {
        let draft = path.with_extension("part");
        let written = File::create(&draft).map(BufWriter::new).and_then(|mut out| {
            write(format, &mut out, frames, context, spike.clone())?;
            out.flush()
        });
        written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft))?;
    }
    for (_, old) in saved(folder, kind)?.iter().rev().skip(KEPT_FILES) {
        fs::remove_file(old.with_extension(CHROME)).ok();
        fs::remove_file(old).ok();
    }
    Ok(file)
}

/// `KIND-MILLISECONDS-CAUSE.jsonl`. It sorts after the folder's others, even if the date was set back.
pub(super) fn new_path(folder: &Path, kind: &str, cause: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    let now_ms = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64);
    let stamp =
        saved(folder, kind)?.last().map_or(now_ms, |(newest, _)| now_ms.max(newest.saturating_add(1)));
    let words: Vec<&str> =
        cause.split(|sign: char| !sign.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let cause: String = words.join("-").chars().take(MAX_CAUSE_LENGTH).collect();
    Ok(folder.join(format!("{kind}-{stamp}-{cause}.{NATIVE}")))
}

/// Oldest first. No other file in the folder is ever touched.
fn saved(folder: &Path, kind: &str) -> io::Result<Vec<(u64, PathBuf)>> {
    let stamped = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (stamp, _) = name.strip_prefix(kind)?.strip_prefix('-')?.strip_suffix(NATIVE)?.split_once('-')?;
        Some((stamp.parse().ok().filter(|_| stamp.len() >= 13)?, entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(stamped).collect();
    files.sort();
    Ok(files)
}
