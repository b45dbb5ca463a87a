//! Keeps a job to its own files, the display, the GPU and the system's tools.
//!
//! A [`Sandbox`] lists what is open. Namespaces enforce it by showing the job nothing else, and Landlock
//! does where the system allows no namespaces. Neither filters system calls, so neither slows a frame.

mod defaults;
mod init;
mod landlock;
mod namespaces;
mod refusals;
mod view;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
pub(crate) use init::start;
pub use init::{INIT_COMMAND, init};
pub use namespaces::{UNSHARE_COMMAND, unshare};
use pacegate_host::{JobUser, Machine};
use pacegate_plan::run::Ending;
pub(crate) use refusals::COMPLAINT_BYTES;
use serde::{Deserialize, Serialize};

use self::view::View;
use crate::shell::inherited;
use crate::supervisor::{Order, Supervised};

const TRIAL_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Confinement {
    /// Namespaces, or else Landlock if it can keep jobs from the service's sockets and processes.
    Auto,
    /// Whatever this kernel's Landlock can do.
    Landlock,
    Off,
}

/// What the operator has said of confinement.
#[derive(Debug, Clone)]
pub struct Policy {
    pub confinement: Confinement,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// The service's own files, which stay closed even inside a folder that is open.
    pub private: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sandbox {
    method: Method,
    /// The deepest path decides, and of two for one path the later.
    rules: Vec<(PathBuf, Access)>,
    private: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Method {
    Namespaces,
    /// A strict one fails on a kernel whose Landlock lets sockets or signals through.
    Landlock {
        is_strict: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Access {
    Hidden,
    Read,
    /// A device or a socket, which can be used and not changed.
    Use,
    Write,
    /// The job has a folder of its own in this one's place: the named one, or else an empty one in memory.
    Replaced(Option<PathBuf>),
}

impl Policy {
    /// What all jobs have in common, once a command has really run in it. Nothing, if confinement is off.
    pub fn sandbox(&self, machine: &Machine) -> Result<Option<Sandbox>> {
        let methods = match self.confinement {
            // Another user is kept from our sockets and processes by their owner alone.
            Confinement::Auto => {
                vec![Method::Namespaces, Method::Landlock { is_strict: !machine.user.is_another() }]
            }
            Confinement::Landlock => vec![Method::Landlock { is_strict: false }],
            Confinement::Off => return Ok(None),
        };
        let mut rules = defaults::rules(machine);
        for (paths, access, flag) in
            [(&self.read, Access::Read, "read"), (&self.write, Access::Write, "write")]
        {
            for path in paths {
                ensure!(path.exists(), "--job-{flag} names {}, which does not exist", path.display());
                rules.push((std::path::absolute(path)?, access.clone()));
            }
        }
        let private: Vec<PathBuf> = self.private.iter().flat_map(std::path::absolute).collect();
        rules.extend(private.iter().map(|path| (path.clone(), Access::Hidden)));

        let mut failures = Vec::new();
        for method in methods {
            let mut sandbox = Sandbox { method, rules: rules.clone(), private: private.clone() };
            if method != Method::Namespaces && machine.user.is_another() {
                // Semaphores live there, and Landlock cannot give a job its own. As our user, it would
                // reach the database's memory.
                sandbox.rules.push(("/dev/shm".into(), Access::Write));
            }
            match sandbox.try_out(&machine.user) {
                Ok(()) => return Ok(Some(sandbox)),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        bail!(
            "jobs cannot be confined here ({}); allow user namespaces, pass --job-user, or accept the risk \
             with --confinement",
            failures.join("; ")
        )
    }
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

    fn try_out(&self, user: &JobUser) -> Result<()> {
        let order = Order {
            command: ["sh", "-c", ":"].map(String::from).into(),
            cwd: "/".into(),
            env: inherited(&["PATH"]),
            log: "/dev/null".into(),
            user: user.clone(),
            sandbox: Some(self.clone()),
            ..Order::default()
        };
        let report = Supervised::start(order, None)?.wait(TRIAL_PATIENCE)?.context("a trial did not end")?;
        let problem = match report.ending {
            Ending::NotStarted { reason } => Some(reason),
            ending => ending.problem().map(|problem| format!("a trial {problem}")),
        };
        problem.map_or(Ok(()), |problem| Err(anyhow!("{}: {problem}", self.method())))
    }
}
