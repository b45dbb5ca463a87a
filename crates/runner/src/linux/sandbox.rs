//! Keeps a job to its own files, the display, the GPU and the system's tools.
//!
//! A [`Sandbox`] lists what is open. Namespaces enforce it by showing the job nothing else, and Landlock
//! does where the system allows no namespaces. Neither filters system calls, so neither slows a frame.

mod init;
mod landlock;
mod namespaces;
mod refusals;
mod view;

use std::path::{Path, PathBuf};

pub use init::{INIT_COMMAND, UNSHARE_COMMAND, init, unshare};
pub(crate) use refusals::COMPLAINT_BYTES;
use serde::{Deserialize, Serialize};

use self::view::View;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sandbox {
    pub(super) method: Method,
    /// The deepest path decides, and of two for one path the later.
    pub(super) rules: Vec<(PathBuf, Access)>,
    pub(super) private: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Method {
    Namespaces,
    /// A strict one fails on a kernel whose Landlock lets sockets or signals through.
    Landlock {
        is_strict: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    Read,
    /// A device or a socket, which can be used and not changed.
    Use,
    Write,
    /// The job has a folder of its own in this one's place: the named one, or else an empty one in memory.
    Replaced(Option<PathBuf>),
}

impl Sandbox {
    pub fn method(&self) -> &'static str {
        match self.method {
            Method::Namespaces => "namespaces",
            Method::Landlock { .. } => "Landlock",
        }
    }

    pub(crate) fn with(mut self, rules: impl IntoIterator<Item = (PathBuf, Access)>) -> Self {
        self.rules.extend(rules);
        self
    }

    /// Opens the whole machine but for the service's own files.
    pub(crate) fn widened(&self) -> Self {
        let hidden = self.private.iter().map(|path| (path.clone(), Access::Hidden));
        Self { rules: vec![("/".into(), Access::Write)], ..self.clone() }.with(hidden)
    }

    pub(crate) fn can_read(&self, path: &Path) -> bool {
        matches!(View::of(self).access_through_links(path), Some(Access::Read | Access::Write))
    }

    pub(crate) fn can_write(&self, path: &Path) -> bool {
        View::of(self).access_through_links(path) == Some(&Access::Write)
    }
}
