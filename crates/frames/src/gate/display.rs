//! Even presents can reach the display unevenly, and the other way round.

use std::ops::Range;

use super::checks::check;
use crate::budget::Budget;
use crate::capture::Capture;
use crate::measurements::Measurements;
use crate::reason::Reason;

/// The display's own intervals during these frames, as a capture. Returns `None` if there are none.
pub(super) fn shown(capture: &Capture, frames: Range<usize>) -> Option<Capture> {
    let judged = capture.displayed.iter().filter(|&&(frame, _)| frames.contains(&(frame as usize)));
    Some(Capture { interval_ms: judged.map(|&(_, ms)| ms).collect(), ..Capture::default() })
        .filter(|it| !it.is_empty())
}

/// The limits that those intervals break.
pub(super) fn broken(shown: &Measurements, budget: &Budget) -> Vec<Reason> {
    check(shown, budget).1.iter().filter(|it| it.is_about_pacing()).filter_map(Reason::on_display).collect()
}
