//! A capture reduced to what a chart can show.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::frames::Capture;

const COLUMNS: f64 = 1000.0;

/// The longest frame that starts in each column of the capture's clock. A hitch is never averaged away.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Envelope {
    pub seconds: f64,
    pub peaks: Vec<Peak>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Peak {
    pub frame: usize,
    pub start_seconds: f64,
    pub interval_ms: f64,
}

impl Envelope {
    /// `first_judged` starts a column of its own, so that a warm-up stall cannot mask a judged frame.
    pub fn of(capture: &Capture, first_judged: usize) -> Self {
        let seconds = capture.total_seconds();
        let mut peaks: Vec<Peak> = Vec::new();
        let mut last_column = None;
        let mut clock_ms = 0.0;
        for frame in 0..capture.interval_ms.len() {
            let peak =
                Peak { frame, start_seconds: clock_ms / 1000.0, interval_ms: capture.duration_ms(frame) };
            clock_ms += peak.interval_ms;
            if peak.interval_ms == 0.0 {
                continue;
            }
            let column = Some(((peak.start_seconds / seconds * COLUMNS) as usize, frame >= first_judged));
            match peaks.last_mut() {
                Some(last) if column == last_column && peak.interval_ms > last.interval_ms => *last = peak,
                Some(_) if column == last_column => {}
                _ => peaks.push(peak),
            }
            last_column = column;
        }
        Self { seconds, peaks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_hitch_in_many_frames_survives() {
        let mut interval_ms = vec![16.0; 100_000];
        interval_ms[54_321] = 70.0;
        let envelope = Envelope::of(&Capture { interval_ms, ..Capture::default() }, 0);
        assert_eq!(envelope.peaks.len(), 1000);
        let hitches: Vec<_> = envelope.peaks.iter().filter(|peak| peak.interval_ms > 16.0).collect();
        assert_eq!(hitches, [&Peak { frame: 54_321, start_seconds: 869.136, interval_ms: 70.0 }]);
    }
}
