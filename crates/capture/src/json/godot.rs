//! The Frame Trace add-on for Godot.

use std::collections::BTreeMap;

use pacegate_frames::capture::Capture;
use pacegate_frames::text::excerpt;
use serde::Deserialize;
use serde_json::Value;

use super::cursor::Cursor;
use crate::clock::Clock;
use crate::native::Number;
use crate::{MAX_FRAME_MS, Result, push_frame, push_named};

pub(super) const FORMAT: &str = "frame-trace-1";
/// All but the first two are details.
pub(super) const KEYS: [&str; 8] =
    ["frames", "reason", "engine", "os", "renderer", "debug_build", "max_fps", "physics_hz"];

#[derive(Default)]
pub(super) struct Samples {
    capture: Capture,
    clock: Clock,
    /// A Chrome trace has `samples` too, so this is no damage until the format is known.
    without_gap: usize,
}

#[derive(Deserialize)]
struct Sample {
    gap_ms: Option<f64>,
    t_ms: Option<Number>,
    jobs: Option<BTreeMap<String, Number>>,
}

impl Samples {
    pub(super) fn read(&mut self, json: &mut Cursor) -> Result<()> {
        json.items(false, |json| match json.parse()? {
            Some(Sample { gap_ms: Some(ms), .. }) if ms > MAX_FRAME_MS => {
                json.reject("`gap_ms` is longer than a frame can take")
            }
            Some(Sample { gap_ms: Some(ms), t_ms, jobs }) => {
                let frame = push_frame(&mut self.capture, ms)?;
                t_ms.inspect(|reading| self.clock.read(reading.0, ms));
                let mut jobs = jobs.iter().flatten();
                jobs.try_for_each(|(name, ms)| push_named(&mut self.capture.phases, frame, name, ms.0))
            }
            other => {
                self.without_gap += usize::from(other.is_some());
                Ok(())
            }
        })
    }

    pub(super) fn has_frames(&self) -> bool {
        !self.capture.is_empty()
    }

    pub(super) fn into_capture(self, members: &Value) -> Capture {
        let Capture { interval_ms, phases, .. } = self.capture;
        let mut capture =
            Capture { interval_ms, phases, ..Capture::new("godot-frame-trace", "Godot main-loop tick") };
        for (name, value) in
            KEYS[2..].iter().map(|name| (name, &members[name])).filter(|(_, it)| !it.is_null())
        {
            capture.add_detail(name, &value.as_str().map_or_else(|| value.to_string(), String::from));
        }
        let frames = capture.interval_ms.len();
        let promised = members["frames"].as_f64().map_or(frames + self.without_gap, |frames| frames as usize);
        let miscount = (promised != frames)
            .then(|| format!("the capture has {frames} frames, and should have {promised}"));
        capture.flaws.extend(miscount.or(self.clock.flaw(true)));
        if let Some(reason) = members["reason"].as_str().filter(|&reason| reason != "complete") {
            capture.notes.push(format!("the recording ended for this reason: {}", excerpt(reason, 100)));
        }
        capture.is_debug_build = members["debug_build"] == true;
        capture
    }
}
