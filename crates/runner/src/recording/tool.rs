//! What a recording asks of the tool that sees a game's frames.

use std::time::Duration;

use anyhow::Result;
use pacegate_plan::run::RunRecord;

use super::events::GameEvents;
use super::pilot::Drawer;

pub(crate) const POLL: Duration = Duration::from_millis(100);

pub(crate) trait Tool {
    /// Every process that has shown a frame so far. `start_ns` is when the scenario's `start` came.
    /// The game's processes lie below `root`.
    fn poll(&mut self, root: u32, start_ns: Option<u64>) -> Result<Vec<Drawer>>;

    /// How long it can go without a poll. `wanted` is [`POLL`], or longer while the game simply plays.
    fn patience(&self, _wanted: Duration) -> Duration {
        POLL
    }

    /// Whether a process has set up its graphics, and has yet to show a frame.
    fn is_one_preparing(&self) -> bool {
        false
    }

    /// Called until it says that the game can be stopped with no frame lost.
    fn wind_up(&mut self) -> bool {
        true
    }

    /// Writes the capture of the drawer with this `id`.
    fn write(&mut self, id: usize, stretch: &Recorded, record: &mut RunRecord) -> Result<()>;

    /// With its version.
    fn name(&self) -> Result<String, String>;
}

/// The part of the game's life that its capture is to hold.
pub(crate) struct Recorded<'a> {
    pub capture: &'a std::path::Path,
    pub start_ns: u64,
    pub until_ns: u64,
    pub has_frozen: bool,
    pub events: &'a GameEvents,
}
