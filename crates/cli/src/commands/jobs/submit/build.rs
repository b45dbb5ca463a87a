//! `pacegate submit --build`: checks the request, unpacks and sends the build, and asks for its jobs.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pacegate_api::{BuildCheck, Client, ClientError, Job, NewBuild, StoredFiles, Submission};
use pacegate_builds::{Progress, Remote, archive, layout};
use pacegate_frames::text::{counted, excerpt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::SLOW_SERVER;
use crate::commands::jobs::wait::OUTAGE_PATIENCE;
use crate::output::{progress, remarking_if_slow};
use crate::platform::BackgroundWork;

/// The time between two lines of progress, where there is no terminal to draw a bar on.
const LINE_PAUSE: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub(super) fn submit(
    client: &Client,
    project: &str,
    submission: Submission,
    path: &Path,
) -> Result<Vec<Job>> {
    path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    // Only a workflow run's request is known again by the server, and so is safe to repeat.
    let patience = if submission.workflow_run.is_some() { OUTAGE_PATIENCE } else { Duration::ZERO };
    let check: BuildCheck = post(client, &format!("projects/{project}/build-checks"), &submission, patience)?;
    let commit = format!("{} {}", check.sha.short(), excerpt(&check.subject, 60));
    progress(&format!("Supplying {} as the build of {commit}", path.display()));
    let stored = send(&Remote { client, scope: format!("projects/{project}") }, path, &check)?;
    let new = NewBuild { listing: stored.listing, sha: check.sha, source_root: source_root(), submission };
    post(client, &format!("projects/{project}/builds"), &new, patience)
}

fn send(remote: &Remote, path: &Path, check: &BuildCheck) -> Result<StoredFiles> {
    let watch = Watch::start()?;
    let unpacked = if path.is_dir() {
        None
    } else {
        let meter = Meter::start("Unpacking")?;
        let unpacked = archive::unpack(path, &|news| watch.go_on().map(|()| meter.show(news)));
        Some(unpacked.with_context(|| format!("cannot unpack {}", path.display()))?)
    };
    let folder = unpacked.as_ref().map_or(path.to_owned(), archive::Unpacked::folder);
    let root =
        layout::root(&folder, &check.paths).with_context(|| format!("cannot measure {}", path.display()))?;

    let meter = Meter::start("Sending")?;
    let stored = remote.send(&root, &[], &|news| watch.go_on().map(|()| meter.show(news)))?;
    let sent = ByteSize(meter.finish().transferred_bytes);
    progress(&format!(
        "Sent {sent} for {} of {}",
        counted(stored.files as usize, "file"),
        ByteSize(stored.bytes)
    ));
    Ok(stored)
}

fn post<T: DeserializeOwned>(
    client: &Client,
    route: &str,
    body: &impl Serialize,
    patience: Duration,
) -> Result<T> {
    let started = Instant::now();
    loop {
        match remarking_if_slow(SLOW_SERVER, || client.post(route, body)) {
            Err(ClientError::Unreachable { .. } | ClientError::Refused { status: 429 | 500.., .. })
                if started.elapsed() < patience =>
            {
                std::thread::sleep(RETRY_PAUSE)
            }
            answer => return Ok(answer?),
        }
    }
}

/// A pipeline submits from the checkout that it built in.
fn source_root() -> Option<String> {
    let git = Command::new("git").args(["rev-parse", "--show-toplevel"]).output().ok();
    let top = git.filter(|git| git.status.success()).and_then(|git| String::from_utf8(git.stdout).ok());
    top.map(|top| top.trim_end().to_owned())
        .or_else(|| Some(std::env::current_dir().ok()?.to_str()?.to_owned()))
}

/// While it lives, the work gives way to measurements, and a first Ctrl-C lets it remove what it has unpacked.
struct Watch {
    work: BackgroundWork,
    is_stopped: Arc<AtomicBool>,
}

impl Watch {
    fn start() -> Result<Self> {
        let is_stopped = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_default(signal, is_stopped.clone())?;
            signal_hook::flag::register(signal, is_stopped.clone())?;
        }
        Ok(Self { work: BackgroundWork::start(), is_stopped })
    }

    fn go_on(&self) -> Result<()> {
        self.work.give_way();
        ensure!(!self.is_stopped.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }
}

impl Drop for Watch {
    /// From now on the signals end the program at once, as they usually do.
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

struct Meter {
    bar: ProgressBar,
    /// The latest news, and when the last line was printed.
    latest: Mutex<(Progress, Instant)>,
}

impl Meter {
    fn start(activity: &'static str) -> Result<Self> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}")?;
        let bar = ProgressBar::new(0).with_style(style).with_message(activity);
        Ok(Self {
            bar: bar.with_finish(ProgressFinish::AndClear),
            latest: Mutex::new((Progress::default(), Instant::now())),
        })
    }

    fn show(&self, news: Progress) {
        self.bar.set_length(news.total_bytes);
        self.bar.set_position(news.done_bytes);
        let (latest, printed_at) = &mut *self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        *latest = news;
        if self.bar.is_hidden() && printed_at.elapsed() >= LINE_PAUSE {
            *printed_at = Instant::now();
            progress(&format!(
                "{}: {} of {}",
                self.bar.message(),
                ByteSize(news.done_bytes),
                ByteSize(news.total_bytes)
            ));
        }
    }

    fn finish(self) -> Progress {
        self.latest.into_inner().unwrap_or_else(PoisonError::into_inner).0
    }
}
