//! Where a scenario's sections lie among a run's frames.

use std::ops::Range;

use pacegate_frames::capture::Capture;
use pacegate_frames::gate::SectionTerms;

use super::process::{self, Extent};
use super::{RunRecord, stretch};
use crate::config::Marker;
use crate::plan::PlannedSection;

/// `judged` is the run's own stretch, after the warm-up.
pub(super) fn terms<'a>(
    section: &'a PlannedSection,
    capture: &Capture,
    record: &RunRecord,
    judged: Range<usize>,
) -> SectionTerms<'a> {
    let until = section.end.as_ref().map_or("the run's end".to_owned(), Marker::to_string);
    let frames = frames(section, capture, record, judged);
    let beside = frames.clone().map(|frames| process::figures(record, capture, frames, Extent::Section));
    SectionTerms {
        name: section.name,
        markers: format!("from {} to {until}", section.start),
        frames,
        budget: section.budget.as_ref(),
        beside: beside.unwrap_or_default(),
    }
}

/// From the frame in which `start` first comes, up to the one in which `end` next does. So no frame is in two
/// sections that meet at a marker, and a stall that a section opens with is its own.
fn frames(
    section: &PlannedSection,
    capture: &Capture,
    record: &RunRecord,
    judged: Range<usize>,
) -> Result<Range<usize>, String> {
    // Gives a frame and a time on the capture's clock.
    let next = |marker: &Marker, after: Option<(usize, f64)>| -> Result<Option<(usize, f64)>, String> {
        Ok(match marker {
            Marker::Log(text) => {
                let Some(times) = record.observed.log_times.get(text) else { return Ok(None) };
                let origin = stretch::origin_ns(capture, record).ok_or(
                    "cannot go by the log, since the capture has no `clock_origin_ns` within the game's life",
                )?;
                let mut times_ms = times.iter().map(|&ns| (ns as f64 - origin) / 1e6);
                let ms = times_ms.find(|&ms| after.is_none_or(|after| ms > after.1));
                ms.map(|ms| (capture.frame_at(ms).unwrap_or(0), ms))
            }
            Marker::Event(name) => {
                let frame = capture.events.first_with(name, after.map_or(0, |after| after.0 + 1));
                frame.map(|frame| (frame, capture.start_ms(frame)))
            }
            Marker::Exit => None,
        })
    };
    let start = next(&section.start, None)?
        .ok_or_else(|| format!("never started: there was not {}", section.start))?;
    let end = match &section.end {
        Some(end) => next(end, Some(start))?.ok_or_else(|| format!("never ended: there was not {end}"))?.0,
        None => judged.end,
    };
    if start.0 >= judged.end {
        Err("started only after the run's last frame".to_owned())
    } else if end <= judged.start {
        Err("was over before the warm-up was".to_owned())
    } else {
        Ok(start.0.max(judged.start)..end.min(judged.end))
    }
}
