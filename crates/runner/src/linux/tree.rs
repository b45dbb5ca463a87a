//! A started command, and the endings of all that it starts.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use pacegate_host::{JobUser, OWN_PROGRAM};
use pacegate_plan::run::Ending;
use rustix::process::{WaitOptions, wait};

pub(crate) struct Tree {
    /// The process of ours that reaps it, as the host numbers processes.
    pub root: u32,
    /// This pid and those of the endings are as the command sees them.
    pub command: u32,
    /// `CLOCK_MONOTONIC` just before the command was started.
    pub started_ns: u64,
    /// Runs out when the whole tree has ended.
    pub endings: Box<dyn Iterator<Item = (u32, Ending)> + Send>,
}

/// One of our hidden subcommands, with no environment.
pub(crate) fn own_program(subcommand: &str) -> Command {
    let mut command = Command::new(OWN_PROGRAM);
    command.arg0("pacegate").arg(subcommand).env_clear();
    command
}

pub(crate) fn spawn(
    words: &[String],
    cwd: &Path,
    env: &BTreeMap<String, String>,
    output: OwnedFd,
    user: &JobUser,
) -> Result<u32> {
    let (program, arguments) = words.split_first().context("the command is empty")?;
    ensure!(user.act(|| cwd.is_dir()), "the folder {} does not exist", cwd.display());
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(cwd)
        .envs(env)
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .process_group(0);
    Ok(user.spawn(&mut command).with_context(|| format!("`{program}`"))?.id())
}

/// Collects our children and every orphan that they leave, until none is left.
pub(crate) fn reaped() -> impl Iterator<Item = (u32, Ending)> {
    std::iter::from_fn(|| {
        loop {
            match wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) => {
                    let ending = match status.terminating_signal() {
                        Some(signal) => Ending::Signalled { signal },
                        None => Ending::Exited { code: status.exit_status().unwrap_or(-1) },
                    };
                    return Some((pid.as_raw_pid() as u32, ending));
                }
                Ok(None) | Err(rustix::io::Errno::INTR) => {}
                Err(_) => return None,
            }
        }
    })
}
