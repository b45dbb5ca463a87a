//! Starts git.

use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use pacegate_plan::git::{GitAccess, UNATTENDED};
use tokio::process::Command;

use crate::error::{AppError, ErrorKind, Result};

pub(super) const GIT_PATIENCE: Duration = Duration::from_secs(1800);

pub(super) fn command(git_dir: &Path, access: Option<&GitAccess>) -> Command {
    // A trial host on this machine does not hold git back.
    let mut git = Command::new("nice");
    git.args(["-n", "19", "git", "-c", "pack.threads=1"]);
    git.env("GIT_DIR", git_dir)
        .env("LC_ALL", "C")
        .envs(UNATTENDED)
        .envs(access.map(GitAccess::environment).unwrap_or_default());
    git
}

pub(super) async fn run(mut git: Command, arguments: &[&str]) -> Result<Output> {
    git.args(arguments).stdin(Stdio::null());
    // Not killed when a caller hangs up: git would leave its lock files behind.
    let child = git.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let pid = child.id().and_then(|pid| rustix::process::Pid::from_raw(pid as i32));
    let Ok(output) = tokio::time::timeout(GIT_PATIENCE, child.wait_with_output()).await else {
        pid.map(|pid| rustix::process::kill_process(pid, rustix::process::Signal::TERM));
        return Err(AppError::new(ErrorKind::GitTimedOut, format!("git {} timed out", arguments[0])));
    };
    Ok(output?)
}
