//! Output whose lines are timed goes through a terminal, since programs hold back what they write to a pipe.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pacegate_frames::text::excerpt;
use pacegate_host::{JobUser, monotonic_ns};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};

use super::Message;

/// Of each text. A marker is the first appearance, or the first after another marker.
const MAX_SIGHTINGS: usize = 100;
const LAST_LINES: usize = 5;

pub(super) struct Terminal(File);

/// Our end, and the command's.
pub(super) fn open(user: &JobUser) -> io::Result<(Terminal, OwnedFd)> {
    user.act(|| {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = openpt(flags)?;
        unlockpt(&ours)?;
        let theirs = ioctl_tiocgptpeer(&ours, flags)?;
        let mut settings = tcgetattr(&theirs)?;
        settings.make_raw();
        tcsetattr(&theirs, OptionalActions::Now, &settings)?;
        Ok((Terminal(ours.into()), theirs))
    })
}

impl Read for Terminal {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            // This is how a terminal says that its last writer has gone.
            Err(error) if error.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error()) => Ok(0),
            read => read,
        }
    }
}

pub(super) struct Lookout {
    sightings: BTreeMap<String, usize>,
    last_lines: VecDeque<String>,
    /// Set when we stop the game. What it prints as it shuts down would push out the lines that matter.
    is_stopped: Arc<AtomicBool>,
}

impl Lookout {
    pub(super) fn new(watched: BTreeSet<String>, is_stopped: Arc<AtomicBool>) -> Self {
        Self {
            sightings: watched.into_iter().map(|text| (text, 0)).collect(),
            last_lines: VecDeque::new(),
            is_stopped,
        }
    }

    /// Reports the watched texts in the line.
    pub(super) fn read(&mut self, line: &str, mut tell: impl FnMut(Message)) {
        let at_ns = monotonic_ns();
        for (text, times) in &mut self.sightings {
            if *times < MAX_SIGHTINGS && line.contains(text) {
                *times += 1;
                tell(Message::Printed { text: text.clone(), at_ns });
            }
        }
        if !line.trim().is_empty() && !self.is_stopped.load(Relaxed) {
            self.last_lines.push_back(excerpt(line.trim(), 120));
            self.last_lines.drain(..self.last_lines.len().saturating_sub(LAST_LINES));
        }
    }

    pub(super) fn last_lines(&self) -> Message {
        Message::LastLines(self.last_lines.clone().into())
    }
}
