//! The recorder's own thread: it empties the rings, makes frames, and does all the writing.

mod assembly;
mod chrome;
mod files;
mod frame;
mod native;
mod overlay;
mod spikes;
mod streams;

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

pub(crate) use overlay::OVERLAY_BYTES;
use serde_json::json;

use self::assembly::Assembly;
use self::frame::Frame;
use self::native::Context;
use self::spikes::Spikes;
use self::streams::Streams;
use crate::name::Names;
use crate::session::Session;
use crate::{Config, Scene, Status, lock};

const PAUSE: Duration = Duration::from_millis(10);
const KEPT_FRAMES: usize = 180;
/// A game with very many spans keeps fewer frames.
const KEPT_ENTRIES: usize = 500_000;

type Reply = Sender<Result<Vec<u8>, String>>;

pub(crate) enum Command {
    SetScene(Scene),
    Capture(Option<Reply>),
    Render(Format, Reply),
    Describe(Reply),
    Flush(Sender<()>),
    Stop(Sender<()>),
}

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Native,
    Chrome,
}

pub(crate) struct Collector {
    session: Arc<Session>,
    context: Context,
    assembly: Assembly,
    spikes: Spikes,
    streams: Streams,
    /// Closed frames, oldest first.
    history: VecDeque<Frame>,
    kept_entries: usize,
}

impl Collector {
    pub(crate) fn new(session: Arc<Session>, config: Config, origin_ns: Option<u64>) -> Self {
        Self {
            session,
            assembly: Assembly::default(),
            spikes: Spikes::new(&config.scene),
            streams: Streams::new(&config),
            context: Context { config, names: Names::default(), origin_ns },
            history: VecDeque::new(),
            kept_entries: 0,
        }
    }

    pub(crate) fn run(mut self, inbox: &Receiver<Command>) {
        loop {
            let command = inbox.recv_timeout(PAUSE);
            self.collect(matches!(command, Ok(Command::Stop(_)) | Err(RecvTimeoutError::Disconnected)));
            match command {
                Ok(Command::SetScene(scene)) => {
                    self.spikes.start_scene(&scene);
                    self.context.config.scene = scene;
                }
                Ok(Command::Capture(reply)) => {
                    let saved = self
                        .capture_by_hand()
                        .map(|file| json!({ "file": absolute(&file) }).to_string().into());
                    reply.and_then(|reply| reply.send(saved).ok());
                }
                Ok(Command::Render(format, reply)) => {
                    let mut body = Vec::new();
                    let written =
                        files::write(format, &mut body, &self.latest(KEPT_FRAMES), &self.context, None);
                    reply.send(written.map(|()| body).map_err(|error| error.to_string())).ok();
                }
                Ok(Command::Describe(reply)) => {
                    let status = lock(&self.session.status).clone();
                    let folder = absolute(&self.context.config.folder);
                    let body = json!({ "spikes": status.spikes, "lost_records": status.lost_records, "folder": folder });
                    reply.send(Ok(body.to_string().into())).ok();
                }
                Ok(Command::Flush(done)) => _ = done.send(()),
                Ok(Command::Stop(done)) => return done.send(()).unwrap_or(()),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    fn collect(&mut self, is_last: bool) {
        let lost = self.assembly.drain(&self.session, is_last, |interval_ns| {
            self.spikes.rule_broken_by(interval_ns).inspect(|_| lock(&self.session.status).spikes += 1)
        });
        self.context.names.catch_up();
        while let Some(frame) = self.assembly.close_oldest(is_last) {
            self.streams.write(&frame, &self.context, &self.session);
            self.keep(frame);
            self.save_if_spike();
        }
        self.streams.flush(is_last, &self.session);
        lock(&self.session.status).lost_records += lost;
        if self.session.shows_overlay.load(Relaxed) {
            let lines = overlay::lines(&self.latest(overlay::FRAMES));
            *lock(&self.session.overlay) = lines;
        }
    }

    fn keep(&mut self, frame: Frame) {
        self.kept_entries += frame.entries.len();
        self.history.push_back(frame);
        while self.history.len() > KEPT_FRAMES || self.kept_entries > KEPT_ENTRIES {
            self.kept_entries -=
                self.history.pop_front().map_or(self.kept_entries, |oldest| oldest.entries.len());
        }
    }

    fn save_if_spike(&mut self) {
        let Some(spike) = self.history.back().filter(|&frame| self.spikes.should_save(frame)) else { return };
        let frames: Vec<&Frame> = self.history.iter().collect();
        let cause = spikes::cause(&frames).map_or("unexplained", |name| self.context.names.text(name));
        let account = json!({ "frame": frames.len() - 1, "rule": spike.broken_rule, "cause": cause });
        self.noted(files::save("spike", cause, &frames, &self.context, Some(account))).ok();
    }

    fn capture_by_hand(&self) -> Result<PathBuf, String> {
        self.noted(files::save("capture", "by hand", &self.latest(KEPT_FRAMES), &self.context, None))
    }

    fn noted(&self, saved: io::Result<PathBuf>) -> Result<PathBuf, String> {
        let folder = self.context.config.folder.display();
        let saved = saved.map_err(|error| format!("cannot save a capture in {folder}: {error}"));
        match &saved {
            Ok(file) => lock(&self.session.status).last_saved = Some(file.clone()),
            Err(problem) => Status::report(&self.session, problem.clone()),
        }
        saved
    }

    /// With those that may still get late records.
    fn latest(&self, count: usize) -> Vec<&Frame> {
        let all = self.history.iter().chain(&self.assembly.open);
        all.skip((self.history.len() + self.assembly.open.len()).saturating_sub(count)).collect()
    }
}

/// Whoever asks over the endpoint does not share the game's working folder.
fn absolute(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into_owned()
}
