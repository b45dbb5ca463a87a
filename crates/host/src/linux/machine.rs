//! Where probes look: a root folder and a session to run commands in. Tests supply their own.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pacegate_frames::text::excerpt;
use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::ForeignProgram;
use pacegate_processes::{Process, Processes};

use crate::text::number;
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

    pub(crate) fn processes(&self) -> Processes {
        Processes::below(&self.root)
    }

    /// A program that the rules name as a competitor, if one is running.
    pub(crate) fn competitor(&self, rules: &Rules) -> Option<ForeignProgram> {
        let processes = self.processes();
        let is_named = |process: &Process| rules.competitors.iter().any(|name| process.is_named(name));
        processes.all().into_iter().find(is_named).map(|process| processes.culprit(&process, 0.0))
    }

    /// The pid and the file name of each process whose executable has one of these names, busy or not.
    pub fn running(&self, names: &[&str]) -> Vec<(i32, String)> {
        let processes = self.processes();
        let named = |process: Process| {
            let name = processes.executable(process.pid)?.rsplit('/').next()?.to_owned();
            names.contains(&name.as_str()).then_some((process.pid, name))
        };
        processes.all().into_iter().filter_map(named).collect()
    }

    /// KWin's wrapper listens, and hands the socket to a child whose name its own begins with.
    pub(crate) fn wayland_compositor(&self) -> Option<i32> {
        let (listener, processes) = (self.session.wayland_listener()?, self.processes());
        let wrapped = processes.get(listener).and_then(|wrapper| {
            let is_wrapped = |it: &Process| {
                it.parent == listener && it.name != wrapper.name && wrapper.name.starts_with(&it.name)
            };
            processes.all().into_iter().find(is_wrapped)
        });
        Some(wrapped.map_or(listener, |child| child.pid))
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
