//! Takes one still at a time on a thread of its own, so that no wait for the display holds up a recording.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use pacegate_host::{Machine, NoThumbnail};
use pacegate_plan::run::screenshot::{NoScreenshot, Signature};

/// The game's window at one time, in nanoseconds of `CLOCK_MONOTONIC`.
#[derive(Default)]
pub(super) struct Still {
    pub at_ns: u64,
    pub jpeg: Arc<[u8]>,
    pub signature: Option<Signature>,
}

pub(super) struct Shutter {
    machine: Machine,
    taking: Option<JoinHandle<Result<Still, NoThumbnail>>>,
    trouble: Option<NoThumbnail>,
}

impl Shutter {
    pub(super) fn new(machine: &Machine) -> Self {
        Self { machine: machine.clone(), taking: None, trouble: None }
    }

    /// The game's processes lie below `root`. Any still that is under way is given up.
    pub(super) fn open(&mut self, root: u32, deadline_ns: u64) {
        let machine = self.machine.clone();
        let take = move || {
            let it = machine.thumbnail(root, deadline_ns)?;
            Ok(Still { at_ns: it.at_ns, jpeg: it.jpeg().into(), signature: Signature::of(&it.pixels) })
        };
        self.taking = thread::Builder::new().spawn(take).ok();
    }

    pub(super) fn is_open(&self) -> bool {
        self.taking.is_some()
    }

    /// Never blocks.
    pub(super) fn take(&mut self) -> Option<Still> {
        match self.taking.take_if(|taking| taking.is_finished())?.join().ok()? {
            Ok(still) => return Some(still),
            // Every game has no window at first and at last, and that must not hide a better reason.
            Err(NoThumbnail::NoWindow | NoThumbnail::Late) if self.trouble.is_some() => {}
            Err(trouble) => self.trouble = Some(trouble),
        }
        None
    }

    /// Why stills have failed, if any has.
    pub(super) fn trouble(&self) -> Option<NoScreenshot> {
        let is_wayland = self.machine.session.is_wayland();
        let has_x11 = self.machine.session.env.contains_key("DISPLAY");
        Some(match self.trouble.clone()? {
            NoThumbnail::NoWindow if is_wayland => NoScreenshot::Wayland,
            NoThumbnail::Display(_) if is_wayland && !has_x11 => NoScreenshot::Wayland,
            NoThumbnail::NoWindow => NoScreenshot::NoWindow,
            NoThumbnail::NotDrawn => NoScreenshot::NeverDrawn,
            NoThumbnail::Late => NoScreenshot::NoSafeMoment,
            NoThumbnail::Display(why) => NoScreenshot::Failed(why),
        })
    }
}
