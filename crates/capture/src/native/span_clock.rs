//! A game that clamps its intervals hides its stalls, but its spans still follow the real clock.

use pacegate_frames::capture::Capture;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// A GPU's spans can end several frames after their own.
const SLACK_MS: f64 = 250.0;
const DRIFT: f64 = 0.001;

#[derive(Deserialize)]
struct Span<'a> {
    start_ms: f64,
    duration_ms: f64,
    #[serde(borrow)]
    track: Option<&'a RawValue>,
}

#[derive(Default)]
pub(super) struct SpanClock {
    frames_ms: f64,
    /// How far the spans' clock may be ahead from the start, since not every game starts it at 0.
    offset_ms: Option<f64>,
    /// As JSON. It is `None` where spans on any thread can hold many frames.
    frame_track: Option<String>,
    /// The first frame whose spans lie too late, and by how much.
    overrun: Option<(usize, f64)>,
}

impl SpanClock {
    pub(super) fn new(capture: &Capture) -> Self {
        let track = capture.details.get("track").map_or("main", String::as_str);
        let is_converted = capture.details.contains_key("frame_marker");
        Self { frame_track: (!is_converted).then(|| Value::from(track).to_string()), ..Self::default() }
    }

    /// Spans that cannot be read are left to those who show them.
    pub(super) fn read(&mut self, frame: usize, interval_ms: f64, spans: Option<&RawValue>) {
        let start_ms = self.frames_ms;
        self.frames_ms += interval_ms.max(0.0);
        let spans = spans.filter(|_| self.overrun.is_none());
        let spans: Vec<Span> = spans.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
        let Some(latest_start_ms) = spans.iter().map(|span| span.start_ms).reduce(f64::max) else { return };
        let offset_ms = *self.offset_ms.get_or_insert((latest_start_ms - start_ms).max(0.0));
        // Another thread's work may be listed in the frame where it starts, and go on long after it.
        let is_frames = |span: &&Span| {
            let is_it = |own: &String| span.track.is_none_or(|it| it.get().eq_ignore_ascii_case(own));
            self.frame_track.as_ref().is_some_and(is_it)
        };
        let ends_ms = spans.iter().filter(is_frames).map(|span| span.start_ms + span.duration_ms);
        let overrun_ms = ends_ms.fold(latest_start_ms, f64::max) - offset_ms - self.frames_ms;
        if overrun_ms > SLACK_MS + DRIFT * self.frames_ms {
            self.overrun = Some((frame, overrun_ms));
        }
    }

    pub(super) fn flaw(&self) -> Option<String> {
        self.overrun.map(|(frame, ms)| {
            format!(
                "by frame {frame} its spans are {:.2} s ahead of its intervals, which have lost that time; a clamped \
                 delta does this",
                ms / 1000.0
            )
        })
    }
}
