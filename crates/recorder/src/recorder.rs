//! The game's handle on a recording.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use crate::clock::Clock;
use crate::collector::{Collector, Command, OVERLAY_BYTES};
use crate::endpoint::Endpoint;
use crate::session::{self, Session};
use crate::{Config, IS_COMPILED_IN, Scene, Status, lock};

/// A disk that hangs must not keep the game from exiting.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_PROBLEMS: usize = 16;

/// Records until it is dropped. A process has one at a time.
#[must_use = "recording ends when the recorder is dropped"]
pub struct Recorder {
    running: Option<Running>,
    /// All that there is to say of one that could not start.
    refusal: Status,
    overlay: [String; 2],
}

struct Running {
    session: Arc<Session>,
    commands: Sender<Command>,
    endpoint: Option<Endpoint>,
}

impl Recorder {
    /// Never fails: what cannot be done is left out, and [`Recorder::status`] says why. Call it while loading,
    /// since the first start in a process spends up to 200 ms on calibrating its clock.
    pub fn start(mut config: Config) -> Self {
        let mut recorder = Self { running: None, refusal: Status::default(), overlay: Default::default() };
        if !IS_COMPILED_IN {
            return recorder;
        }
        let problems = config.override_from_environment();
        match Running::start(config) {
            Ok(running) => {
                problems.into_iter().for_each(|problem| Status::report(&running.session, problem));
                recorder.running = Some(running);
                recorder.overlay.iter_mut().for_each(|line| line.reserve(OVERLAY_BYTES));
            }
            Err(problem) => recorder.refusal.problems.push(told(problem)),
        }
        recorder
    }

    /// For a new level. The warm-up before spikes count begins again.
    pub fn set_scene(&self, scene: Scene) {
        self.send(Command::SetScene(scene));
    }

    /// Saves the last 180 frames, in the background.
    pub fn capture_now(&self) {
        self.send(Command::Capture(None));
    }

    /// The overlay's text is worked out only while it is shown.
    pub fn show_overlay(&self, is_shown: bool) {
        self.running().inspect(|running| running.session.shows_overlay.store(is_shown, Relaxed));
    }

    /// Two lines of ASCII to draw: what the frames are bound by, and the last 48 of them, with `!` for a spike.
    /// It neither allocates nor waits.
    pub fn overlay(&mut self) -> Option<[&str; 2]> {
        let session = &self.running.as_ref().filter(|_| IS_COMPILED_IN)?.session;
        if !session.shows_overlay.load(Relaxed) {
            return None;
        }
        if let Ok(lines) = session.overlay.try_lock() {
            self.overlay.iter_mut().zip(&*lines).for_each(|(own, line)| own.clone_from(line));
        }
        Some(self.overlay.each_ref().map(String::as_str))
    }

    /// Allocates, so not for every frame.
    pub fn status(&self) -> Status {
        self.running().map_or_else(|| self.refusal.clone(), |running| lock(&running.session.status).clone())
    }

    /// Waits until the collector has dealt with all that was recorded so far, or for ten seconds.
    pub fn flush(&self) {
        self.wait_for(Command::Flush);
    }

    /// Writes what is left, waiting up to ten seconds. Dropping it does the same.
    pub fn finish(mut self) -> Status {
        self.stop()
    }

    fn running(&self) -> Option<&Running> {
        self.running.as_ref().filter(|_| IS_COMPILED_IN)
    }

    fn send(&self, command: Command) {
        self.running().and_then(|running| running.commands.send(command).ok());
    }

    fn wait_for(&self, command: fn(Sender<()>) -> Command) {
        let Some(running) = self.running() else { return };
        let (done, answer) = mpsc::channel();
        self.send(command(done));
        if answer.recv_timeout(PATIENCE).is_err() {
            Status::report(&running.session, "its thread does not answer; the disk may hang".to_owned());
        }
    }

    fn stop(&mut self) -> Status {
        if self.running().is_some() {
            session::end();
            self.wait_for(Command::Stop);
        }
        let status = self.status();
        drop(self.running.take().map(|running| running.endpoint));
        status
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Running {
    fn start(config: Config) -> Result<Self, String> {
        let (clock, origin_ns) = Clock::start(config.clock);
        let session = Arc::new(Session {
            clock,
            ring_records: config.ring_records,
            gpu_every: config.gpu_every,
            run_ns: config.run_length.map(|length| length.as_nanos() as u64),
            new_rings: Default::default(),
            frames: Default::default(),
            first_frame_ns: Default::default(),
            latest_frame_ns: Default::default(),
            shows_overlay: Default::default(),
            overlay: Default::default(),
            status: Default::default(),
        });
        if !session::begin(&session) {
            return Err("another recorder is running in this process".to_owned());
        }
        let (port, (commands, inbox)) = (config.port, mpsc::channel());
        let collector = Collector::new(session.clone(), config, origin_ns);
        if let Err(error) =
            std::thread::Builder::new().name("pacegate".to_owned()).spawn(move || collector.run(&inbox))
        {
            session::end();
            return Err(format!("its thread cannot start: {error}"));
        }
        let endpoint = port.and_then(|port| {
            let report =
                |error: &_| Status::report(&session, format!("cannot listen on port {port}: {error}"));
            Endpoint::start(port, commands.clone()).inspect_err(report).ok()
        });
        lock(&session.status).address = endpoint.as_ref().map(|endpoint| endpoint.address);
        Ok(Self { session, commands, endpoint })
    }
}

impl Status {
    pub(crate) fn report(session: &Session, problem: String) {
        let is_news =
            |status: &Self| status.problems.len() < MAX_PROBLEMS && !status.problems.contains(&problem);
        // Standard error can block, so it is not written under the lock.
        if is_news(&lock(&session.status)) {
            let problem = told(problem);
            lock(&session.status).problems.push(problem);
        }
    }
}

fn told(problem: String) -> String {
    writeln!(std::io::stderr(), "pacegate recorder: {problem}").ok();
    problem
}
