//! A command for a supervisor to run, and how it ended.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pacegate_host::JobUser;
use pacegate_plan::run::Ending;
use serde::{Deserialize, Serialize};

use crate::linux::{Access, Sandbox};

/// Sent over the socket, so that secrets appear in no argument list.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Order {
    pub command: Vec<String>,
    pub cwd: PathBuf,
    /// The whole environment: nothing is inherited.
    pub env: BTreeMap<String, String>,
    /// Output and errors are appended here together.
    pub log: PathBuf,
    pub masked: Vec<String>,
    /// Texts whose every appearance in the output is reported at once.
    pub watched: BTreeSet<String>,
    pub timeout_seconds: Option<f64>,
    /// It also times out when its whole tree has done nothing for as long as a remote may be silent.
    pub must_progress: bool,
    /// The command may be a launcher: after it has succeeded, what it started goes on.
    pub may_leave_first: bool,
    /// Who runs the command. The supervisor stays ours, out of the command's reach.
    pub user: JobUser,
    /// Without one, the command can reach all that its user can.
    pub sandbox: Option<Sandbox>,
    /// What this command may reach beyond the rest of its job. The shell adds it to the sandbox.
    #[serde(skip)]
    pub opened: Vec<(PathBuf, Access)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Report {
    pub ending: Ending,
    pub lived_seconds: Option<f64>,
}

impl Order {
    /// For one of the system's tools, which needs nothing of our environment but the `PATH`.
    pub(crate) fn for_tool(words: impl IntoIterator<Item = impl ToString>, log: impl Into<PathBuf>) -> Self {
        let command = words.into_iter().map(|word| word.to_string()).collect();
        Self { command, cwd: "/".into(), env: inherited(&["PATH"]), log: log.into(), ..Self::default() }
    }
}

/// The named variables of our own environment, where they are set.
pub(crate) fn inherited(names: &[&str]) -> BTreeMap<String, String> {
    names.iter().filter_map(|&name| Some((name.to_owned(), std::env::var(name).ok()?))).collect()
}

/// All of our own environment that is text.
pub fn own_environment() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect()
}
