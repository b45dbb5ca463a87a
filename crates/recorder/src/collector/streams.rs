//! Traces that grow frame by frame: the whole run, and a player's recording.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use super::files::new_path;
use super::frame::Frame;
use super::native::Context;
use crate::record::Kind;
use crate::session::Session;
use crate::{Config, Status, lock};

const PLAYER_WARMUP_NS: u64 = 2_000_000_000;
/// A millisecond over the 30 s that a budget asks for, so that rounding cannot leave it short.
const PLAYER_LENGTH_NS: u64 = 30_001_000_000;

pub(super) struct Streams {
    whole_run: Option<Stream>,
    player: Player,
}

enum Player {
    Idle,
    /// By a launch option.
    Asked,
    WarmingUp {
        until_ns: u64,
    },
    Recording(Stream),
}

struct Stream {
    path: PathBuf,
    /// With the start of its first frame.
    open: Option<(BufWriter<File>, u64)>,
}

impl Streams {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            whole_run: config.stream.clone().map(|path| Stream { path, open: None }),
            player: if config.records_at_once { Player::Asked } else { Player::Idle },
        }
    }

    pub(super) fn write(&mut self, frame: &Frame, context: &Context, session: &Session) {
        self.whole_run
            .take_if(|stream| stream.try_to(session, |stream| stream.write(frame, context)).is_none());
        let pressed = frame.records(Kind::RecordForPlayer).next();
        self.player = match (std::mem::replace(&mut self.player, Player::Idle), pressed) {
            (Player::Asked, _) => Player::WarmingUp { until_ns: frame.start_ns + PLAYER_WARMUP_NS },
            (Player::Idle, Some(pressed)) => {
                Player::WarmingUp { until_ns: pressed.at_ns.max(frame.start_ns) + PLAYER_WARMUP_NS }
            }
            (Player::WarmingUp { until_ns }, _) if frame.start_ns >= until_ns => {
                let (folder, scene) =
                    (&context.config.folder, context.config.scene.name.as_deref().unwrap_or("game"));
                let report = |error: &_| {
                    Status::report(session, format!("cannot record into {}: {error}", folder.display()))
                };
                let path = new_path(folder, "recording", scene).inspect_err(report);
                path.map_or(Player::Idle, |path| Stream { path, open: None }.record(frame, context, session))
            }
            (Player::Recording(stream), _) => stream.record(frame, context, session),
            (waiting, _) => waiting,
        };
    }

    /// Often, so that a crash costs little. A recording that the game's end cuts short is kept.
    pub(super) fn flush(&mut self, is_last: bool, session: &Session) {
        self.whole_run.take_if(|stream| stream.try_to(session, Stream::flush).is_none());
        if is_last && let Player::Recording(stream) = std::mem::replace(&mut self.player, Player::Idle) {
            stream.finish(session);
        }
        lock(&session.status).is_recording_for_player = !matches!(self.player, Player::Idle);
    }
}

impl Stream {
    fn record(mut self, frame: &Frame, context: &Context, session: &Session) -> Player {
        match self.try_to(session, |stream| stream.write(frame, context)) {
            Some(covered_ns) if covered_ns < PLAYER_LENGTH_NS => return Player::Recording(self),
            Some(_) => self.finish(session),
            None => {}
        }
        Player::Idle
    }

    fn finish(mut self, session: &Session) {
        if self.try_to(session, Self::flush).is_some() {
            lock(&session.status).last_saved = Some(self.path);
        }
    }

    /// Returns how long it is by now.
    fn write(&mut self, frame: &Frame, context: &Context) -> io::Result<u64> {
        let (out, zero_ns) = match &mut self.open {
            Some(open) => open,
            None => {
                let mut out = BufWriter::with_capacity(1 << 16, File::create(&self.path)?);
                writeln!(out, "{}", context.header(&[frame], None))?;
                self.open.insert((out, frame.start_ns))
            }
        };
        context.write_frame(out, frame, *zero_ns).map(|()| frame.end_ns.saturating_sub(*zero_ns))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.open.as_mut().map_or(Ok(()), |(out, _)| out.flush())
    }

    /// After a failure the stream must end: one with a hole in it could pass for whole.
    fn try_to<T>(&mut self, session: &Session, work: impl FnOnce(&mut Self) -> io::Result<T>) -> Option<T> {
        work(self)
            .inspect_err(|error| {
                Status::report(session, format!("cannot write {}: {error}", self.path.display()))
            })
            .ok()
    }
}
