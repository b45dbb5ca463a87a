//! Makes the sandbox that all jobs share, from the operator's settings and what this kernel allows.

mod defaults;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use pacegate_host::{JobUser, Machine};
use pacegate_plan::run::Ending;

use super::sandbox::{Access, Method, Sandbox};
use super::supervisor::Supervised;
use crate::order::Order;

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
            match try_out(&sandbox, &machine.user) {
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

fn try_out(sandbox: &Sandbox, user: &JobUser) -> Result<()> {
    let trial = Order::for_tool(["sh", "-c", ":"], "/dev/null");
    let order = Order { user: user.clone(), sandbox: Some(sandbox.clone()), ..trial };
    let report = Supervised::start(order, None)?.wait(TRIAL_PATIENCE)?.context("a trial did not end")?;
    let problem = match report.ending {
        Ending::NotStarted { reason } => Some(reason),
        ending => ending.problem().map(|problem| format!("a trial {problem}")),
    };
    problem.map_or(Ok(()), |problem| Err(anyhow!("{}: {problem}", sandbox.method())))
}
