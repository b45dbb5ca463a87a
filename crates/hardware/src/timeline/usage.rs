//! What the game's own processes used during a run.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A longer run keeps one reading a second, which is enough beside its length.
const SHORT_RUN_SECONDS: f64 = 40.0;
const MAX_READINGS: f64 = 1200.0;

/// A reading of the game's whole process tree, without anything of ours.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Usage {
    /// On the timeline's clock.
    pub seconds: f64,
    /// Since the launch, of all threads, and of processes that have ended too.
    pub cpu_seconds: f64,
    /// Resident memory, with each shared page counted once.
    pub memory_mib: Option<f64>,
    /// The part of it that is mapped files, in the process that has most. The host can take those pages away.
    pub file_mib: Option<f64>,
    /// The most since the reading before, if it is known to be more than `memory_mib`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spike_mib: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub video_memory_mib: Option<f64>,
}

impl Usage {
    /// Returns the readings as they are stored: few, and with few digits. No peak is lost.
    pub fn thinned(readings: &[Self]) -> Vec<Self> {
        let life = readings.last().map_or(0.0, |last| last.seconds);
        let least_gap = if life <= SHORT_RUN_SECONDS { 0.0 } else { (life / MAX_READINGS).max(0.9) };
        let (mut kept, mut left_out) = (Vec::<Self>::new(), None);
        for &reading in readings {
            let reading = left_out.take().map_or(reading, |earlier| reading.after(earlier));
            match kept.last() {
                Some(last) if reading.seconds - last.seconds < least_gap => left_out = Some(reading),
                _ => kept.push(reading),
            }
        }
        kept.into_iter().chain(left_out).map(Self::rounded).collect()
    }

    /// The most memory since the reading before.
    pub fn peak_mib(&self) -> Option<f64> {
        higher(self.memory_mib, self.spike_mib)
    }

    /// Takes out memory of ours that lay in the game between two times.
    pub fn discount(readings: &mut [Self], mib: f64, from_seconds: f64, to_seconds: f64) {
        let less = |value: Option<f64>| value.map(|value| rounded((value - mib).max(0.0), 100.0));
        let mut earlier_seconds = f64::MIN;
        for reading in readings.iter_mut().filter(|reading| reading.seconds >= from_seconds) {
            if reading.seconds <= to_seconds {
                reading.memory_mib = less(reading.memory_mib);
            }
            if earlier_seconds <= to_seconds {
                reading.spike_mib = less(reading.spike_mib);
            }
            earlier_seconds = reading.seconds;
        }
    }

    fn after(self, earlier: Self) -> Self {
        Self {
            spike_mib: higher(self.spike_mib, earlier.peak_mib()),
            video_memory_mib: higher(self.video_memory_mib, earlier.video_memory_mib),
            ..self
        }
    }

    fn rounded(self) -> Self {
        let is_notable = |&mib: &f64| mib > self.memory_mib.unwrap_or(0.0) * 1.001;
        Self {
            seconds: rounded(self.seconds, 1000.0),
            cpu_seconds: rounded(self.cpu_seconds, 10_000.0),
            memory_mib: self.memory_mib.map(|mib| rounded(mib, 100.0)),
            file_mib: self.file_mib.map(|mib| rounded(mib, 100.0)),
            spike_mib: self.spike_mib.filter(is_notable).map(|mib| rounded(mib, 100.0)),
            video_memory_mib: self.video_memory_mib.map(|mib| rounded(mib, 10.0)),
        }
    }
}

pub(super) fn higher(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::max)
}

fn rounded(value: f64, parts: f64) -> f64 {
    (value * parts).round() / parts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four readings a second of 100 MiB, but for one of 900 MiB.
    fn readings(seconds: usize) -> Vec<Usage> {
        let reading = |index: usize| Usage {
            seconds: index as f64 / 4.0,
            cpu_seconds: index as f64,
            memory_mib: Some(if index == 2 { 900.0 } else { 100.0 }),
            ..Usage::default()
        };
        (1..=seconds * 4).map(reading).collect()
    }

    #[test]
    fn a_long_run_keeps_fewer_readings_with_its_peak_and_its_total() {
        for (seconds, count) in [(10, 40), (60, 61), (3600, 1201)] {
            let kept = Usage::thinned(&readings(seconds));
            let peak = kept.iter().filter_map(Usage::peak_mib).fold(0.0, f64::max);
            assert_eq!(
                (kept.len(), peak, kept[kept.len() - 1].cpu_seconds),
                (count, 900.0, seconds as f64 * 4.0)
            );
        }
    }

    #[test]
    fn our_memory_is_taken_out_only_while_it_was_there() {
        let mut readings = readings(1);
        readings[3].spike_mib = Some(200.0);
        Usage::discount(&mut readings, 4.0, 0.4, 0.8);
        let left: Vec<f64> = readings.iter().filter_map(Usage::peak_mib).collect();
        assert_eq!((left, readings[3].memory_mib), (vec![100.0, 896.0, 96.0, 196.0], Some(100.0)));
    }
}
