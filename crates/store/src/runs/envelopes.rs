//! Packs a run's envelope. As a document it was the largest thing in a run's rows.

use std::io;

use pacegate_frames::envelope::{Envelope, Peak};

/// A peak's start is rounded to these.
const TICKS_A_SECOND: f64 = 10_000.0;
const COMPRESSION_LEVEL: i32 = 9;

/// The length, and then each peak's frames and ticks since the last, and its interval. It is stored as JSON in zstd.
type Columns = (f64, Vec<usize>, Vec<i64>, Vec<f64>);

pub(super) fn pack(envelope: &Envelope) -> io::Result<Vec<u8>> {
    let (mut columns, mut last): (Columns, _) = ((envelope.seconds, vec![], vec![], vec![]), (0, 0));
    for peak in &envelope.peaks {
        let ticks = (peak.start_seconds * TICKS_A_SECOND).round() as i64;
        columns.1.push(peak.frame.wrapping_sub(last.0));
        columns.2.push(ticks.wrapping_sub(last.1));
        columns.3.push(peak.interval_ms);
        last = (peak.frame, ticks);
    }
    zstd::bulk::compress(&serde_json::to_vec(&columns)?, COMPRESSION_LEVEL)
}

pub(super) fn unpack(packed: &[u8]) -> io::Result<Envelope> {
    let (seconds, frames, ticks, intervals): Columns = serde_json::from_slice(&zstd::decode_all(packed)?)?;
    let mut last = (0usize, 0i64);
    let peaks = itertools::izip!(frames, ticks, intervals).map(|(frames, ticks, interval_ms)| {
        last = (last.0.wrapping_add(frames), last.1.wrapping_add(ticks));
        Peak { frame: last.0, start_seconds: last.1 as f64 / TICKS_A_SECOND, interval_ms }
    });
    Ok(Envelope { seconds, peaks: peaks.collect() })
}

#[cfg(test)]
mod tests {
    use pacegate_frames::capture::Capture;

    use super::*;

    #[test]
    fn packing_loses_nothing() {
        for frames in [0, 7, 5000] {
            let interval_ms =
                (0..frames).map(|frame| 15.0 + f64::from(frame * 7919 % 1000) / 300.0).collect();
            let envelope = Envelope::of(&Capture { interval_ms, ..Capture::default() }, 3);
            assert_eq!(unpack(&pack(&envelope).unwrap()).unwrap(), envelope);
        }
    }
}
