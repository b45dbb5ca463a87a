//! Where a window is drawn in, as the X server's DAMAGE extension tells it. It leaves out what is covered.

use std::time::{Duration, Instant};

use x11rb::connection::Connection;
use x11rb::errors::ReplyOrIdError;
use x11rb::protocol::Event;
use x11rb::protocol::damage::{ConnectionExt as _, ReportLevel};
use x11rb::protocol::xproto::Window;

use super::grid::Grid;
use crate::linux::x11::X11;

/// A frame may come in several parts, and one that is partly covered never comes whole.
const FRAME_LENGTH: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_millis(4);

pub(super) struct Drawing<'a> {
    x11: &'a X11,
    grid: &'a Grid,
}

impl<'a> Drawing<'a> {
    pub(super) fn follow(x11: &'a X11, window: Window, grid: &'a Grid) -> Result<Self, ReplyOrIdError> {
        let x = &x11.connection;
        x.damage_query_version(1, 1)?.reply()?;
        x.damage_create(x.generate_id()?, window, ReportLevel::RAW_RECTANGLES)?.check()?;
        Ok(Self { x11, grid })
    }

    /// Which samples the next frame covers. That is none, if no frame begins within `patience`.
    pub(super) fn next(&self, patience: Duration) -> Result<Vec<bool>, ReplyOrIdError> {
        let x = &self.x11.connection;
        // These are of earlier frames, or else the first report, which names all that can be seen of the window.
        while x.poll_for_event()?.is_some() {}
        let (mut drawn, mut left) = (vec![false; self.grid.len()], self.grid.len());
        let mut deadline = Instant::now() + patience;
        while left > 0 && Instant::now() < deadline {
            match x.poll_for_event()? {
                Some(Event::DamageNotify(damage)) => {
                    deadline = deadline.min(Instant::now() + FRAME_LENGTH);
                    for row in self.grid.within(damage.area) {
                        left -= drawn[row.clone()].iter().filter(|&&is_drawn| !is_drawn).count();
                        drawn[row].fill(true);
                    }
                }
                Some(_) => {}
                None => std::thread::sleep(POLL),
            }
        }
        Ok(drawn)
    }
}
