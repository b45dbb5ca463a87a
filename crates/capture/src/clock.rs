//! A file's own clock shows whether every frame is in it.

use pacegate_frames::statistics::upper_median;

/// From 20,000 frames a second to one in two seconds. Outside that, the unit is wrong.
pub(crate) const USUAL_FRAME_MS: std::ops::Range<f64> = 0.05..2000.0;
/// The length of a tick is settled by this many frames.
const SAMPLE: usize = 1001;

/// A clock that is read once a frame, in a unit that the file need not state.
#[derive(Default)]
pub(crate) struct Clock {
    /// The first reading and the latest.
    readings: Option<(f64, f64)>,
    /// The intervals between those two.
    frames_ms: f64,
    frames: usize,
    ticks_per_ms: Vec<f64>,
    has_stood_still: bool,
}

impl Clock {
    /// `interval_ms` is what the file says has passed since the reading before.
    pub(crate) fn read(&mut self, reading: f64, interval_ms: f64) {
        let Some((_, latest)) = &mut self.readings else {
            self.readings = Some((reading, reading));
            return;
        };
        let ratio = (reading - std::mem::replace(latest, reading)) / interval_ms;
        if self.ticks_per_ms.len() < SAMPLE && ratio.is_finite() {
            self.ticks_per_ms.push(ratio);
        }
        self.has_stood_still |= ratio == 0.0;
        self.frames_ms += interval_ms;
        self.frames += 1;
    }

    /// The first reading and the latest.
    pub(crate) fn readings(&self) -> Option<(f64, f64)> {
        self.readings
    }

    /// Ticks in a millisecond, and their relative doubt. `is_metric` is for a clock in seconds, milliseconds or
    /// the like. Any other's rate is estimated.
    pub(crate) fn rate(&self, is_metric: bool) -> Option<(f64, f64)> {
        // A spreadsheet can round a long counter until it no longer moves.
        let usual = upper_median(self.ticks_per_ms.iter().copied()).filter(|&ratio| ratio > 0.0)?;
        Some(if is_metric { (1000f64.powf(usual.log(1000.0).round()), 0.0) } else { (usual, 0.002) })
    }

    pub(crate) fn flaw(&self, is_metric: bool) -> Option<String> {
        let ((first, last), (rate, doubt)) = (self.readings?, self.rate(is_metric)?);
        // PresentMon's desktop app writes its clock with four digits.
        let rounding_ms = if self.has_stood_still { last.abs() / rate / 1000.0 } else { 0.0 };
        let gap = disagreement(
            self.frames,
            self.frames_ms,
            (last - first) / rate,
            self.frames_ms * doubt + rounding_ms,
        )?;
        Some(format!("the capture has lost rows, or has them out of order: {gap}"))
    }
}

/// Each frame can be rounded by a microsecond, and the two ends are read a moment apart.
pub(crate) fn disagreement(frames: usize, frames_ms: f64, clock_ms: f64, slack_ms: f64) -> Option<String> {
    ((clock_ms - frames_ms).abs() > 50.0 + frames as f64 * 0.001 + slack_ms).then(|| {
        format!(
            "its frames add up to {:.2} s while its clock shows {:.2} s",
            frames_ms / 1000.0,
            clock_ms / 1000.0
        )
    })
}
