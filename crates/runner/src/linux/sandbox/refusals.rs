//! Tells a job which of the paths that it missed were refused by its sandbox.
//!
//! The kernel does not say, and to the job a closed path simply is not there. So we look for the paths in
//! its complaints.

use std::collections::BTreeSet;
use std::path::Path;

use super::view::View;
use super::{Access, Sandbox};

/// How much of the end of a command's output is worth searching.
pub(crate) const COMPLAINT_BYTES: u64 = 64 << 10;
const DENIED: [&str; 2] = ["permission denied", "read-only file system"];
const MISSING: [&str; 8] =
    ["no such", "not found", "not exist", "nonexistent", "cannot", "can't", "could not", "unable to"];
const MAX_NOTES: usize = 10;

impl Sandbox {
    /// A sentence for each refused path that `output` complains of.
    pub(crate) fn refusals_in(&self, output: &str) -> Vec<String> {
        let (view, mut notes) = (View::of(self), BTreeSet::new());
        for line in output.lines() {
            let says = |phrases: &[&str]| phrases.iter().any(|phrase| line.to_lowercase().contains(phrase));
            let is_denied = says(&DENIED);
            if is_denied || says(&MISSING) {
                let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’“”()[]<>:;,=".contains(c));
                let paths =
                    words.map(|word| Path::new(word.trim_end_matches('.'))).filter(|it| it.is_absolute());
                notes.extend(paths.filter_map(|path| self.refusal(&view, path, is_denied)));
            }
        }
        notes.into_iter().take(MAX_NOTES).collect()
    }

    fn refusal(&self, view: &View, path: &Path, is_denied: bool) -> Option<String> {
        // A file that was to be made does not exist, and its folder does.
        let real = path.canonicalize().or_else(|_| path.parent().unwrap_or(path).canonicalize()).ok()?;
        let is_there = is_denied || path.exists();
        let why = match view.access_to(&real) {
            _ if path.starts_with("/proc") => return None,
            Some(Access::Hidden) if self.private.iter().any(|private| real.starts_with(private)) => {
                "it is the service's own"
            }
            Some(Access::Read) if is_denied => "jobs may only read it. The host's --job-write opens it",
            Some(Access::Read | Access::Use | Access::Write) => return None,
            Some(Access::Replaced(_)) if !is_there => return None,
            None if !is_there && real == Path::new("/") => return None,
            _ => "it is closed to jobs. The host's --job-read or --job-write opens it",
        };
        Some(format!("Confinement refused {}: {why}", path.display()))
    }
}
