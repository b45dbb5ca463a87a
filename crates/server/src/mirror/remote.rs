//! Git commands that talk to a remote, which may be slow or may never answer.

use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use pacegate_frames::text::excerpt;
use pacegate_lab::forge::Tips;
use pacegate_plan::git::{GitAccess, RepoUrl, Revision};
use pacegate_processes::{Progress, REMOTE_SILENCE, Work};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::git::{self, GIT_PATIENCE};
use crate::error::{AppError, ErrorKind, Result};
use crate::measurement_lock::{BackgroundPermit, MeasurementLock};

const TICK: Duration = Duration::from_secs(1);
const NOTABLE_BYTES: u64 = 64 << 10;
const MAX_OUTPUT_BYTES: u64 = 8 << 20;
const MAX_POLLED_BRANCHES: usize = 20_000;

/// Git and its helpers. Dropping it ends them with a signal on which git removes its lock files.
struct Group(Option<Pid>);

/// Checks that the repository can be read and has the `wanted` branch, or else finds its default one.
pub(crate) async fn default_branch(
    lock: &MeasurementLock,
    repo: &RepoUrl,
    access: Option<&GitAccess>,
    wanted: Option<&Revision>,
) -> Result<Revision> {
    let mut git = git::command(Path::new("/nonexistent"), access);
    git.args(["ls-remote", "--symref", "--", repo.as_str(), "HEAD", "refs/heads/*"]);
    let listed = run(git, repo, lock, &mut lock.background_permit().await).await;
    let listing =
        listed.and_then(|it| stdout_of(repo, it)).map_err(|error| AppError::invalid(error.message))?;
    let head = listing.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
    let candidates = match wanted {
        Some(wanted) => vec![Some(wanted.as_str().trim_start_matches("refs/heads/"))],
        // In someone's own clone HEAD is whatever they are working on, which must not get to set the gate.
        None if repo.is_local() => vec![Some("main"), Some("master"), head],
        None => vec![head, Some("main"), Some("master")],
    };
    let exists = |branch: &&str| listing.contains(&format!("\trefs/heads/{branch}\n"));
    candidates.into_iter().flatten().find(exists).and_then(|branch| branch.parse().ok()).ok_or_else(|| {
        AppError::invalid(match wanted {
            Some(wanted) => format!("{repo} has no branch `{wanted}`"),
            None => format!("{repo} has no default branch; push a commit, or name one with --default-branch"),
        })
    })
}

/// Asks the remote where its branches are, and fetches nothing.
pub(crate) async fn tips(lock: &MeasurementLock, repo: &RepoUrl) -> Result<Tips> {
    let mut git = git::command(Path::new("/nonexistent"), None);
    git.args(["ls-remote", "--heads", "--", repo.as_str()]);
    let listing = stdout_of(repo, run(git, repo, lock, &mut lock.background_permit().await).await?)?;
    let branches = listing.lines().filter_map(|line| line.split_once("\trefs/heads/"));
    let tips: Tips = branches.filter_map(|(sha, name)| Some((name.to_owned(), sha.parse().ok()?))).collect();
    match tips.len() {
        // Or all would count as new once it is restored.
        0 => Err(AppError::invalid(format!("{repo} has no branches"))),
        count if count > MAX_POLLED_BRANCHES || listing.len() as u64 >= MAX_OUTPUT_BYTES => {
            Err(AppError::invalid(format!(
                "{repo} has too many branches to poll; the limit is {MAX_POLLED_BRANCHES}"
            )))
        }
        _ => Ok(tips),
    }
}

pub(super) fn stdout_of(repo: &RepoUrl, output: Output) -> Result<String> {
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let why = excerpt(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default(), 300);
    Err(AppError::new(ErrorKind::RemoteFailed, format!("cannot read the repository {repo}: {why}")))
}

/// While git works, `permit` keeps a measurement from starting. While git only waits, a measurement may go first,
/// and git is stopped until that is over.
pub(super) async fn run(
    mut git: Command,
    repo: &RepoUrl,
    lock: &MeasurementLock,
    permit: &mut BackgroundPermit,
) -> Result<Output> {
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
            return Err(AppError::new(ErrorKind::RemoteFailed, message));
        }
        if !now.is_ahead_of(std::mem::replace(&mut last, now), NOTABLE_BYTES) {
            group.signal(Signal::STOP);
            lock.give_way(permit).await;
            group.signal(Signal::CONT);
        }
    }
    let message = format!("cannot read the repository {repo} within {} minutes", GIT_PATIENCE.as_secs() / 60);
    Err(AppError::new(ErrorKind::GitTimedOut, message))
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
        self.0.map(|group| Work::of_group(group.as_raw_pid())).unwrap_or_default()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
    }
}
