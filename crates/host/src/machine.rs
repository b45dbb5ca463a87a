//! Where probes look: a root folder and a session to run commands in. Tests supply their own.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pacegate_frames::text::excerpt;

use crate::{JobUser, Session};

const MAX_VALUE_CHARS: usize = 200;

#[derive(Debug, Clone)]
pub struct Machine {
    pub session: Session,
    /// Who runs the games. Probes run as that user too, so that they find what a game will.
    pub user: JobUser,
    pub(crate) root: PathBuf,
    /// How long a probe may take.
    pub patience: Duration,
}

impl Machine {
    pub fn new(session: Session) -> Self {
        Self { session, user: JobUser::default(), root: "/".into(), patience: Duration::from_secs(15) }
    }

    /// The paths that match a pattern below the root, in order.
    pub(crate) fn find(&self, pattern: &str) -> Vec<PathBuf> {
        let root = glob::Pattern::escape(&self.root.to_string_lossy());
        glob::glob(&Path::new(&root).join(pattern).to_string_lossy())
            .into_iter()
            .flatten()
            .flatten()
            .collect()
    }

    /// The different values of the files that match, or that there is none.
    pub(crate) fn values(&self, pattern: &str) -> Result<String, String> {
        let mut values: Vec<String> = self.find(pattern).iter().filter_map(value_in).collect();
        values.sort();
        values.dedup();
        if values.is_empty() {
            Err(format!("the kernel offers no `{}`", pattern.rsplit('/').next().unwrap_or(pattern)))
        } else {
            Ok(values.join(", "))
        }
    }
}

/// The content of a file of `/sys` that holds one value.
pub(crate) fn value_in(file: impl AsRef<Path>) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    Some(excerpt(text.trim(), MAX_VALUE_CHARS)).filter(|value| !value.is_empty())
}

pub(crate) fn number_in(file: impl AsRef<Path>) -> Option<f64> {
    number(&value_in(file)?)
}

/// The finite number that a text starts with, as in `320.00 W`.
pub(crate) fn number(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.trim_end_matches('%').parse().ok().filter(|value: &f64| value.is_finite())
}

/// The value on the first line of the form `label: value`.
pub(crate) fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    let value = text.lines().find_map(|line| line.trim().strip_prefix(label)?.trim_start().strip_prefix(':'));
    value.map(str::trim).filter(|value| !value.is_empty())
}
