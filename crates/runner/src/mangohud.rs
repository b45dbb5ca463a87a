//! Records an unmodified game through MangoHud.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use pacegate_host::JobUser;
use tempfile::TempDir;

use crate::supervisor::Order;

/// The log's first row comes after the next sensor refresh, which can take over a second.
const LOG_START_SLACK_SECONDS: f64 = 2.0;
/// Logging begins a second after start-up, and 0.6.8 writes nothing if the game leaves before it ends.
const EXIT_SLACK_SECONDS: f64 = 4.0;

pub(crate) struct Recording {
    /// A short, plain path: MangoHud's settings cannot hold a comma, a colon or a long value.
    folder: PathBuf,
    user: JobUser,
    log_seconds: f64,
    started: Instant,
    last_size: Option<u64>,
}

impl Recording {
    pub(crate) fn new(seconds: f64, user: &JobUser) -> Result<Self> {
        let folder = user.act(|| TempDir::with_prefix("pacegate-mangohud-"))?.keep();
        Ok(Self {
            folder,
            user: user.clone(),
            log_seconds: seconds.ceil() + LOG_START_SLACK_SECONDS,
            started: Instant::now(),
            last_size: None,
        })
    }

    /// How long a game that ends by itself has to keep going.
    pub(crate) fn game_seconds(&self) -> f64 {
        self.log_seconds + EXIT_SLACK_SECONDS
    }

    /// A scenario's own settings, such as `fps_limit`, come first so that they cannot undo ours.
    pub(crate) fn wrap(&self, order: &mut Order) {
        order.command.splice(0..0, ["mangohud".to_owned(), "--dlsym".to_owned()]);
        let settings = order.env.entry("MANGOHUD_CONFIG".to_owned()).or_default();
        if !settings.is_empty() {
            settings.push(',');
        }
        let (folder, seconds) = (self.folder.display(), self.log_seconds);
        settings.push_str(&format!(
            "no_display,output_folder={folder},autostart_log=1,log_duration={seconds},log_interval=0"
        ));
    }

    pub(crate) fn is_due(&self) -> bool {
        self.started.elapsed().as_secs_f64() >= self.log_seconds
    }

    /// The summary marks the end of logging, but 0.6.8 may still be writing the log beside it.
    pub(crate) fn is_complete(&mut self) -> bool {
        let size = self.user.act(|| Some(self.find(true).and(self.find(false))?.metadata().ok()?.len()));
        size.is_some_and(|size| size > 0) && std::mem::replace(&mut self.last_size, size) == size
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn log(&self) -> Option<PathBuf> {
        self.user.act(|| self.find(false))
    }

    /// The largest, in case a launcher drew a few frames of its own.
    fn find(&self, summary: bool) -> Option<PathBuf> {
        let files = fs::read_dir(&self.folder).ok()?.flatten();
        let matching =
            files.filter(|file| file.file_name().to_string_lossy().ends_with("_summary.csv") == summary);
        matching
            .max_by_key(|file| file.metadata().map_or(0, |metadata| metadata.len()))
            .map(|file| file.path())
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.user.remove(&self.folder).ok();
    }
}
