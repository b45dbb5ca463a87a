//! Which of a run's frames are judged: from `start` and the warm-up to `end`.

use std::ops::Range;

use pacegate_frames::capture::Capture;
use pacegate_frames::statistics::percentile;

use super::{FREEZE_SECONDS, RunRecord};
use crate::config::{CaptureKind, Marker};
use crate::plan::PlannedScenario;

/// A game may show a splash screen for up to this many frames, and load between them.
const OPENING_FRAMES: usize = 10;
/// The frames that tell a game's usual pace at its start.
const PACE_FRAMES: usize = 200;
/// A shorter capture may be written in one go, so the time of its file says nothing of its frames.
const LEAST_PLACED_SECONDS: f64 = 1.0;
/// A file's time lags by up to a tick of the kernel's clock.
const FILE_TIME_LAG_NS: f64 = 2e7;

#[derive(Debug, Default)]
pub(super) struct Stretch {
    /// The first frame after the warm-up.
    pub first_frame: usize,
    /// The first frame past `end`, if there is one.
    pub end_frame: Option<usize>,
    /// The length, including the warm-up.
    pub seconds: f64,
    pub load_seconds: Option<f64>,
    /// The load's end follows only from when the capture was last written.
    pub is_load_estimated: bool,
    /// The first frame after the load. With no `start`, it can lie beyond the warm-up.
    pub loaded_frame: usize,
    /// From the last judged frame to the log line of `end`, where we know that nothing was shown.
    pub tail_ms: f64,
    /// `end` never came.
    pub is_open: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum NoStretch {
    NeverStarted,
    /// The log's times cannot be placed among the frames.
    NoClock,
}

pub(super) fn find(
    capture: &Capture,
    scenario: &PlannedScenario,
    record: &RunRecord,
) -> Result<Stretch, NoStretch> {
    let frames = capture.interval_ms.len();
    let origin_ns = origin_ns(capture, record);
    let printed_ms = |text: &str, after_ms: f64| {
        let (origin, times) = (origin_ns.ok_or(NoStretch::NoClock)?, record.observed.log_times.get(text));
        Ok(times.into_iter().flatten().map(|&ns| (ns as f64 - origin) / 1e6).find(|&ms| ms > after_ms))
    };

    let (from, started_ms) = match &scenario.start {
        Some(Marker::Log(text)) => {
            let ms = printed_ms(text, f64::MIN)?.ok_or(NoStretch::NeverStarted)?;
            (capture.frame_at(ms).map_or(0, |frame| frame + 1), ms)
        }
        Some(Marker::Event(name)) => {
            let frame = capture.events.first_with(name, 0).ok_or(NoStretch::NeverStarted)?;
            (frame + 1, capture.start_ms(frame))
        }
        Some(Marker::Exit) | None => (0, capture.start_ms(capture.load_frames.min(frames))),
    };
    let from = from.max(capture.load_frames).min(frames);
    let (mut end, mut tail_ms) = (Some(frames), 0.0);
    match &scenario.end {
        Some(Marker::Log(text)) => {
            let ms = printed_ms(text, started_ms)?;
            end = ms.map(|ms| capture.frame_at(ms).unwrap_or(0));
            // A game that writes its own capture may close it before it prints.
            if let Some((ms, end)) = ms.zip(end).filter(|it| it.1 < frames || scenario.capture.is_recorded())
            {
                let last_frame_ms = record
                    .observed
                    .last_frame_ns
                    .zip(origin_ns)
                    .map(|(ns, origin)| (ns as f64 - origin) / 1e6);
                let drew_again = end < frames || last_frame_ms.is_some_and(|last_ms| last_ms > ms);
                let stall_ms = if end < from { 0.0 } else { ms - capture.start_ms(end) };
                // Otherwise it may only have been shutting down.
                tail_ms = if drew_again || stall_ms >= FREEZE_SECONDS * 1000.0 { stall_ms } else { 0.0 };
            }
        }
        Some(Marker::Event(name)) => end = capture.events.first_with(name, from).map(|frame| frame + 1),
        Some(Marker::Exit) | None => {}
    }

    let last = end.unwrap_or(frames).max(from);
    // The frame in which MangoHud starts its log measures MangoHud, unless it is far too long for that.
    let is_short = capture.interval_ms.first().is_some_and(|&ms| ms < 1000.0);
    let artefacts = usize::from(scenario.capture == CaptureKind::Mangohud && is_short);
    let (loaded_frame, stalled_ms) = if scenario.start.is_some() {
        (from, 0.0)
    } else {
        opening_stalls(capture, from.max(artefacts)..last)
    };
    let shown_ns = match record.observed.log_started_ns.filter(|_| scenario.start.is_none()) {
        Some(first_frame_ns) => Some(first_frame_ns as f64),
        // A game's own report has no first frame, and gives its own load time.
        None if frames == 0 => None,
        None => likely_origin_ns(capture, record).map(|origin| origin + capture.start_ms(from) * 1e6),
    };
    let load_ns = shown_ns.zip(started_ns(record)).map(|(shown, started)| shown + stalled_ms * 1e6 - started);
    let seconds = match (from, last == frames) {
        (0, true) => capture.total_seconds(),
        _ => (capture.start_ms(last) - capture.start_ms(from)) / 1000.0,
    };
    Ok(Stretch {
        first_frame: capture.first_frame_after(from, scenario.warmup_seconds).max(artefacts).min(last),
        end_frame: (last < frames).then_some(last),
        seconds,
        load_seconds: load_ns.map(|ns| ns.max(0.0) / 1e9),
        is_load_estimated: load_ns.is_some() && origin_ns.is_none() && !scenario.capture.is_recorded(),
        loaded_frame,
        tail_ms,
        is_open: end.is_none(),
    })
}

/// Finds the opening frames that took over twice the usual time. Returns the frame after the last of them, and how
/// much longer than usual they took together.
fn opening_stalls(capture: &Capture, frames: Range<usize>) -> (usize, f64) {
    let durations = frames.clone().map(|frame| capture.duration_ms(frame));
    let usual_ms =
        percentile(&mut durations.clone().take(PACE_FRAMES).collect::<Vec<_>>(), 50).unwrap_or(0.0);
    let stalls = frames.clone().zip(durations).take(OPENING_FRAMES).filter(|&(_, ms)| ms > 2.0 * usual_ms);
    stalls.fold((frames.start, 0.0), |(_, sum), (frame, ms)| (frame + 1, sum + ms - usual_ms))
}

/// The start of the capture's first frame. One that states no clock is taken to end when it was last written.
pub(super) fn likely_origin_ns(capture: &Capture, record: &RunRecord) -> Option<f64> {
    origin_ns(capture, record).or_else(|| {
        let seconds = Some(capture.total_seconds()).filter(|&seconds| seconds >= LEAST_PLACED_SECONDS)?;
        let origin_ns = record.observed.last_write_ns? as f64 - seconds * 1e9;
        (origin_ns + FILE_TIME_LAG_NS >= started_ns(record)?).then_some(origin_ns)
    })
}

fn started_ns(record: &RunRecord) -> Option<f64> {
    record
        .observed
        .started_ns
        .or(record.timeline.as_ref().map(|timeline| timeline.launched_ns))
        .map(|ns| ns as f64)
}

/// An origin outside the game's life was read from some other clock.
pub(super) fn origin_ns(capture: &Capture, record: &RunRecord) -> Option<f64> {
    let is_within =
        |origin: &f64| life_ns(record).is_none_or(|(began, ended)| (began..=ended + 1e9).contains(origin));
    record.clock_origin_ns(capture).filter(is_within)
}

fn life_ns(record: &RunRecord) -> Option<(f64, f64)> {
    let launched_ns = record.timeline.as_ref()?.launched_ns as f64;
    Some((launched_ns, launched_ns + record.lived_seconds? * 1e9))
}

/// Measures from the last frame to the game's end, if the capture says when its frames were.
pub(super) fn seconds_after_last_frame(capture: &Capture, record: &RunRecord) -> Option<f64> {
    Some((life_ns(record)?.1 - origin_ns(capture, record)?) / 1e9 - capture.total_seconds())
}
