//! A sandbox's rules, with every path resolved as the file system stands.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Access, Sandbox};

/// The kernel's own limit on a chain of links.
const MAX_LINKS: u32 = 40;

#[derive(Default)]
pub(super) struct View {
    /// By real path, so that parents come before their children.
    pub rules: BTreeMap<PathBuf, Access>,
    /// The symbolic links that lead to open paths, each with its text.
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl View {
    /// A rule for a path that does not exist is left out.
    pub(super) fn of(sandbox: &Sandbox) -> Self {
        let mut view = Self::default();
        for (path, access) in &sandbox.rules {
            let Ok(real) = path.canonicalize() else { continue };
            if *access != Access::Hidden {
                view.note_links(path, MAX_LINKS);
            }
            // Opening more never takes away what was open.
            match (access, view.access_to(&real)) {
                (Access::Read, Some(Access::Read)) | (Access::Read | Access::Use, Some(Access::Write)) => {
                    continue;
                }
                (Access::Write, _) => {
                    view.rules.retain(|below, it| !below.starts_with(&real) || *it != Access::Read);
                }
                _ => {}
            }
            view.rules.insert(real, access.clone());
        }
        view
    }

    pub(super) fn access_to(&self, real: &Path) -> Option<&Access> {
        real.ancestors().find_map(|folder| self.rules.get(folder))
    }

    pub(super) fn access_through_links(&self, path: &Path) -> Option<&Access> {
        self.access_to(&path.canonicalize().ok()?)
    }

    fn note_links(&mut self, path: &Path, links_left: u32) {
        for step in path.ancestors().filter(|_| links_left > 0) {
            let folder = step.parent().and_then(|folder| folder.canonicalize().ok());
            if let (Ok(text), Some(folder), Some(name)) = (fs::read_link(step), folder, step.file_name()) {
                self.note_links(&folder.join(&text), links_left - 1);
                self.links.insert(folder.join(name), text);
            }
        }
    }
}
