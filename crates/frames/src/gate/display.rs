//! Even presents can reach the display unevenly, and the other way round.

use super::checks::check;
use super::measure::{Absent, measure};
use crate::budget::Budget;
use crate::capture::Capture;
use crate::reason::Reason;

/// The limits that the display's own intervals break. Returns `None` if the capture has none.
pub(super) fn broken_limits(capture: &Capture, first_frame: usize, budget: &Budget) -> Option<Vec<Reason>> {
    let judged = capture.displayed.iter().filter(|&&(frame, _)| frame as usize >= first_frame);
    let shown = Capture { interval_ms: judged.map(|&(_, ms)| ms).collect(), ..Capture::default() };
    if shown.is_empty() {
        return None;
    }
    let measured = measure(&shown, 0, budget.hitch_ms, Absent::IsUnmeasured);
    Some(
        check(&measured, budget)
            .1
            .iter()
            .filter(|it| it.is_about_pacing())
            .filter_map(Reason::on_display)
            .collect(),
    )
}
