//! Even presents can reach the display unevenly, and the other way round.

use super::{Absent, Breach, check, measure};
use crate::budget::Budget;
use crate::capture::Capture;

/// The limits that the display's own intervals break. Nothing, if the capture has none.
pub(super) fn breaches(capture: &Capture, first_frame: usize, budget: &Budget) -> Option<Vec<String>> {
    let judged = capture.displayed.iter().filter(|&&(frame, _)| frame as usize >= first_frame);
    let shown = Capture { interval_ms: judged.map(|&(_, ms)| ms).collect(), ..Capture::default() };
    if shown.is_empty() {
        return None;
    }
    let measured = measure(&shown, 0, budget.hitch_ms, Absent::IsUnmeasured);
    let describe = |breach: Breach| {
        let metric = breach.of_pacing()?;
        let (value, limit) = (*measured.metrics.get(&metric)?, budget.limit(metric)?);
        let (value, limit) = (metric.format_against(value, Some(limit)), metric.format(limit));
        Some(format!("{} on the display is {value}, over its budget of {limit}", metric.title()))
    };
    Some(check(&measured, budget).1.into_iter().filter_map(describe).collect())
}
