//! What the game's processes used during some of its frames.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use pacegate_frames::capture::Capture;
use pacegate_frames::metric::Metric;
use pacegate_frames::statistics::percentile;
use pacegate_hardware::timeline::{Timeline, Usage, thousandths};

use super::{RunRecord, stretch};

/// A game that ends sooner may or may not have been read while it held its memory.
const LEAST_LIFE_SECONDS: f64 = 1.0;
/// How many steps between readings tell the pace at an edge of the frames.
const NEAR_STEPS: usize = 3;
/// The kernel counts the time of a process that has ended in hundredths, and so a step can lack this much.
const ROUNDING_SECONDS: f64 = 0.02;
/// Growth compares every pair of at most this many readings.
const MAX_COMPARED: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// Its peaks cover the game's whole life, with the load.
    Run,
    Section,
}

pub(super) fn figures(
    record: &RunRecord,
    capture: &Capture,
    frames: Range<usize>,
    extent: Extent,
) -> BTreeMap<Metric, f64> {
    let has_lived =
        |it: &&Timeline| it.samples.iter().map(|it| it.seconds()).sum::<f64>() >= LEAST_LIFE_SECONDS;
    let Some(timeline) = record.timeline.as_ref().filter(has_lived) else { return BTreeMap::new() };
    let all = &timeline.usage[..];
    let played = Played::of(record, timeline, capture, frames);
    let inside = played.as_ref().map_or(0..0, |played| played.readings(all));
    let (peak_mib, video_mib) = match extent {
        Extent::Run => (most(all, Usage::peak_mib), most(all, |it| it.video_memory_mib)),
        Extent::Section => {
            // A spike before the first reading may have come before the section too.
            let (inside, later) = (&all[inside.clone()], all[inside.clone()].get(1..).unwrap_or_default());
            let peaks = [most(inside, |it| it.memory_mib), most(later, Usage::peak_mib)];
            (peaks.into_iter().flatten().reduce(f64::max), most(inside, |it| it.video_memory_mib))
        }
    };
    let figures = [
        (Metric::PROCESS_CPU_MS, played.and_then(|played| played.cpu_ms(all))),
        (Metric::MEMORY_PEAK_MIB, peak_mib),
        (Metric::MEMORY_GROWTH_MIB_PER_MINUTE, growth_mib_per_minute(&all[inside])),
        (Metric::VIDEO_MEMORY_PEAK_MIB, video_mib),
    ];
    // Adding 0 turns -0 into 0.
    let rounded = |(metric, value): (Metric, Option<f64>)| Some((metric, thousandths(value?) + 0.0));
    figures.into_iter().filter_map(rounded).filter(|(_, value)| value.is_finite()).collect()
}

/// Some frames, on the timeline's clock.
struct Played {
    seconds: Range<f64>,
    frames: usize,
}

impl Played {
    fn of(record: &RunRecord, timeline: &Timeline, capture: &Capture, frames: Range<usize>) -> Option<Self> {
        let origin = timeline.seconds_at(stretch::likely_origin_ns(capture, record)?);
        let (seconds, frames) = match &capture.reported {
            Some(reported) => (0.0..capture.total_seconds(), reported.measured.frames),
            None => {
                (capture.start_ms(frames.start) / 1000.0..capture.start_ms(frames.end) / 1000.0, frames.len())
            }
        };
        (frames > 0).then_some(Self { seconds: origin + seconds.start..origin + seconds.end, frames })
    }

    /// The places of the readings that were taken meanwhile.
    fn readings(&self, all: &[Usage]) -> Range<usize> {
        let first = all.iter().take_while(|it| it.seconds < self.seconds.start).count();
        first..first + all[first..].iter().take_while(|it| it.seconds <= self.seconds.end).count()
    }

    /// The time between the first reading and the last is known exactly. The steps across the edges also hold
    /// other work, such as a load on every core. So their part is reckoned at the pace of the steps near them.
    fn cpu_ms(&self, all: &[Usage]) -> Option<f64> {
        let places = self.readings(all);
        let inside = &all[places.clone()];
        let [first, .., last] = inside else { return None };
        let pace = |near: &[Usage]| {
            let cores = |pair: &[Usage]| slope(&pair[0], &pair[1], |it| Some(it.cpu_seconds));
            percentile(&mut near.windows(2).filter_map(cores).collect::<Vec<_>>(), 50)
        };
        let near = inside.len().min(NEAR_STEPS + 1);
        let before = all[..places.start].last().map_or(f64::MAX, |it| first.cpu_seconds - it.cpu_seconds);
        let after = all.get(places.end).map_or(f64::MAX, |it| it.cpu_seconds - last.cpu_seconds);
        let head =
            (before + ROUNDING_SECONDS).min(pace(&inside[..near])? * (first.seconds - self.seconds.start));
        let tail = (after + ROUNDING_SECONDS)
            .min(pace(&inside[inside.len() - near..])? * (self.seconds.end - last.seconds));
        Some((head + last.cpu_seconds - first.cpu_seconds + tail).max(0.0) * 1000.0 / self.frames as f64)
    }
}

/// Theil and Sen's slope: the median over all pairs of readings. A passing spike does not move it.
fn growth_mib_per_minute(readings: &[Usage]) -> Option<f64> {
    // The pages of files come as code first runs, and go when the host wants room. Neither is a leak.
    let allocated_mib = |it: &Usage| Some(it.memory_mib? - it.file_mib.unwrap_or(0.0));
    let measured = readings.iter().filter(|it| it.memory_mib.is_some());
    let compared: Vec<&Usage> = measured.step_by(readings.len().div_ceil(MAX_COMPARED).max(1)).collect();
    let mut slopes = Vec::new();
    for (place, earlier) in compared.iter().enumerate() {
        slopes.extend(compared[place + 1..].iter().filter_map(|later| slope(earlier, later, allocated_mib)));
    }
    percentile(&mut slopes, 50).filter(|_| compared.len() >= 3).map(|each_second| each_second * 60.0)
}

fn slope(earlier: &Usage, later: &Usage, read: fn(&Usage) -> Option<f64>) -> Option<f64> {
    let seconds = Some(later.seconds - earlier.seconds).filter(|&seconds| seconds > 0.0)?;
    Some((read(later)? - read(earlier)?) / seconds)
}

fn most(readings: &[Usage], read: fn(&Usage) -> Option<f64>) -> Option<f64> {
    readings.iter().filter_map(read).reduce(f64::max)
}
