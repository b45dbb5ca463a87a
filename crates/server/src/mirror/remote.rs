//! Runs a git command that talks to a remote, which may be slow or may never answer.

use std::process::{Output, Stdio};
use std::time::Duration;

use axum::http::StatusCode;
use pacegate_host::Chore;
use pacegate_host::progress::{Progress, REMOTE_SILENCE, Work};
use pacegate_plan::git::RepoUrl;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::GIT_PATIENCE;
use crate::chores;
use crate::error::{AppError, Result};

const TICK: Duration = Duration::from_secs(1);
const NOTABLE_BYTES: u64 = 64 << 10;
const MAX_OUTPUT_BYTES: u64 = 8 << 20;

/// Git and its helpers. Dropping it ends them with a signal on which git removes its lock files.
struct Group(Option<Pid>);

/// While git works, `chore` keeps a measurement from starting. While git only waits, a measurement may go first,
/// and git is stopped until that is over.
pub(super) async fn run(mut git: Command, repo: &RepoUrl, chore: &mut Option<Chore>) -> Result<Output> {
    let mut child =
        git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()?;
    let mut group = Group(child.id().and_then(|pid| Pid::from_raw(pid.cast_signed())));
    let (stdout, stderr) = (start_of(child.stdout.take()), start_of(child.stderr.take()));
    let mut ended = std::pin::pin!(async { tokio::try_join!(child.wait(), stdout, stderr) });
    let (mut last, mut progress) = (Work::default(), Progress::begin());
    for _ in 0..GIT_PATIENCE.as_secs() / TICK.as_secs() {
        if let Ok(ended) = tokio::time::timeout(TICK, &mut ended).await {
            let (status, stdout, stderr) = ended?;
            group.0 = None;
            return Ok(Output { status, stdout, stderr });
        }
        let now = tokio::task::block_in_place(|| group.work());
        if progress.has_stalled(now) {
            let message = format!(
                "cannot read the repository {repo}: it was silent for {} s",
                REMOTE_SILENCE.as_secs()
            );
            return Err(AppError::new(StatusCode::BAD_GATEWAY, message));
        }
        if !now.is_ahead_of(std::mem::replace(&mut last, now), NOTABLE_BYTES) {
            group.signal(Signal::STOP);
            *chore = None;
            *chore = chores::turn().await;
            group.signal(Signal::CONT);
        }
    }
    let message = format!("cannot read the repository {repo} within {} minutes", GIT_PATIENCE.as_secs() / 60);
    Err(AppError::new(StatusCode::GATEWAY_TIMEOUT, message))
}

/// A remote can make git print without end.
async fn start_of(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut start = Vec::new();
    if let Some(mut pipe) = pipe {
        (&mut pipe).take(MAX_OUTPUT_BYTES).read_to_end(&mut start).await?;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    }
    Ok(start)
}

impl Group {
    fn signal(&self, signal: Signal) {
        self.0.map(|group| kill_process_group(group, signal));
    }

    fn work(&self) -> Work {
        Work::of(|stat| self.0.is_some_and(|group| stat.pgrp == group.as_raw_pid()))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
    }
}
