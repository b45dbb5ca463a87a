//! A capture reduced to what a chart can show.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::capture::{Capture, pass_ordinary};

const COLUMNS: f64 = 1000.0;

/// The longest frame that starts in each column of the capture's clock. A hitch is never averaged away.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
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
        let column_ms = seconds * 1000.0 / COLUMNS;
        let (mut clock_ms, mut column_end_ms, mut highest_ms) = (0.0, 0.0, 0.0);
        let mut frame = 0;
        while frame < capture.interval_ms.len() {
            let interval_ms = capture.duration_ms(frame);
            if clock_ms >= column_end_ms || frame == first_judged {
                (column_end_ms, highest_ms) = (((clock_ms / column_ms).floor() + 1.0) * column_ms, 0.0);
            }
            if interval_ms > highest_ms {
                peaks.truncate(peaks.len() - usize::from(highest_ms > 0.0));
                // To a tenth of a millisecond, since a sum's last digits would take kilobytes in every stored run.
                let start_seconds = (clock_ms * 10.0).round() / 10_000.0;
                peaks.push(Peak { frame, start_seconds, interval_ms });
                highest_ms = interval_ms;
            }
            clock_ms += interval_ms;
            frame += 1;
            let stop =
                if frame <= first_judged { first_judged } else { usize::MAX }.min(capture.interval_ms.len());
            frame +=
                pass_ordinary(&capture.interval_ms[frame..stop], &mut clock_ms, column_end_ms, highest_ms);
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
