//! Results go to standard output, as JSON or as text that can drive neither a terminal nor an Actions runner.

use std::io::{ErrorKind, Write};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use pacegate_frames::text::{excerpt, printable};
use serde::Serialize;

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub json: bool,
}

impl Output {
    /// Returns the exit code of success, for commands that end here.
    pub(crate) fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<u8> {
        let shown = if self.json {
            serde_json::to_string_pretty(value)?.replace("##[", r"##\u005b")
        } else {
            inert(text().trim_end())
        };
        print(&(shown + "\n"))?;
        Ok(0)
    }
}

/// A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub(crate) fn progress(text: &str) {
    writeln!(std::io::stderr(), "{}", inert(text)).ok();
}

/// An Actions runner obeys a line that starts with `::`, and `##[` anywhere.
fn inert(text: &str) -> String {
    let text = printable(text).replace("##[", "## [");
    let disarmed = |line: &str| {
        if line.trim_start().starts_with("::") { line.replacen("::", ": :", 1) } else { line.to_owned() }
    };
    text.split_inclusive('\n').map(disarmed).collect()
}

pub(crate) fn remarking_if_slow<T>(remark: &'static str, work: impl FnOnce() -> T) -> T {
    let (_working, done) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if done.recv_timeout(Duration::from_secs(3)) == Err(mpsc::RecvTimeoutError::Timeout) {
            progress(remark);
        }
    });
    work()
}

/// Aligned columns under a header, or `empty` if there are no rows.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    empty: &str,
) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| excerpt(&cell, 240)));
    let rows: Vec<[String; N]> = [header.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return empty.to_owned();
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
