//! From frames to numbers. A budget only says where a hitch begins, and what else to measure.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::budget::Budget;
use crate::capture::{Capture, is_usable, pass_ordinary};
use crate::measurements::{HitchRun, Measurements, TimedFrame, Window};
use crate::metric::{Metric, PerFrame, ProjectMetrics, Source, Statistic};
use crate::statistics::{Ranks, percentile};

const WINDOW_SECONDS: usize = 10;

/// How to treat what a capture did not measure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absent {
    IsUnmeasured,
    /// Standard of Iron's reading: absent counters are 0, and missing GPU samples count as 0 ms.
    IsZero,
}

/// Measures these frames, or as many of them as the capture has.
pub fn measure(capture: &Capture, frames: Range<usize>, budget: &Budget, absent: Absent) -> Measurements {
    let (hitch_ms, range) = (budget.hitch_ms, within(capture, frames));
    let first_frame = range.start;
    let invalid_frames = invalid_frames(capture, range.clone());
    let valid = |frame: &usize| invalid_frames.binary_search(frame).is_err();
    let frames = range.clone().filter(valid);
    let intervals: Cow<[f64]> = match invalid_frames[..] {
        [] => capture.interval_ms[range.clone()].into(),
        _ => frames.clone().map(|frame| capture.interval_ms[frame]).collect(),
    };
    let mut measured = Measurements { frames: intervals.len(), ..Measurements::default() };
    let counts_assets = absent == Absent::IsZero || capture.asset_work.is_measured();
    let warmup_ms = (0..first_frame).fold(0.0, |sum, frame| sum + capture.duration_ms(frame));

    let (mut elapsed_ms, mut index, mut skipped) = (0.0, 0, 0);
    while let Some(&interval_ms) = intervals.get(index) {
        while invalid_frames.get(skipped).is_some_and(|&invalid| invalid <= first_frame + index + skipped) {
            skipped += 1;
        }
        let frame = first_frame + index + skipped;
        let timed = TimedFrame { frame, start_ms: Some(warmup_ms + elapsed_ms), interval_ms };
        let is_hitch = interval_ms > hitch_ms;
        if is_hitch {
            measured.add_hitch(timed);
        }
        if measured.worst_frame.is_none_or(|worst| interval_ms > worst.interval_ms) {
            measured.worst_frame = Some(timed);
        }
        let window = measured.window_at(elapsed_ms, counts_assets);
        window.hitch_frames += usize::from(is_hitch);
        window.worst_ms = window.worst_ms.max(interval_ms);
        window.asset_work = window.asset_work.map(|sum| sum + capture.asset_work.get(frame).unwrap_or(0.0));
        // Added one by one, in order: the length rule is sensitive to the last bit.
        elapsed_ms += interval_ms;
        index += 1;
        if !counts_assets {
            let near_window_end_ms = ((window.start_seconds + WINDOW_SECONDS) * 1000 - 1) as f64;
            index += pass_ordinary(
                &intervals[index..],
                &mut elapsed_ms,
                near_window_end_ms,
                window.worst_ms.min(hitch_ms),
            );
        }
    }
    measured.elapsed_ms = elapsed_ms;
    let untimed =
        capture.untimed_frames.iter().filter(|&frame| range.contains(frame) && valid(frame)).count();
    measured.add_metrics(capture, frames, &intervals, untimed, absent);
    measured.metrics.extend(measure_project(capture, range, &budget.metrics));
    Measurements { invalid_frames, ..measured }
}

/// Measures only a project's own metrics. One that the capture lacks has no entry.
fn measure_project(capture: &Capture, frames: Range<usize>, own: &ProjectMetrics) -> BTreeMap<Metric, f64> {
    let frames = within(capture, frames).filter(|&frame| is_usable(capture.interval_ms[frame]));
    let value = |(metric, _)| {
        let Source::Frames(per_frame, statistic) = own.definition(metric).source else { return None };
        let mut values = samples(capture, &per_frame, frames.clone(), Absent::IsUnmeasured)?;
        // No frame has the count, which is a sum of 0 but says nothing of its level.
        let is_known = !values.is_empty() || (statistic == Statistic::Sum && frames.clone().next().is_some());
        Some((metric, reduce(&mut values, statistic).filter(|_| is_known)?))
    };
    own.iter().filter_map(value).collect()
}

fn within(capture: &Capture, frames: Range<usize>) -> Range<usize> {
    let end = frames.end.min(capture.interval_ms.len());
    frames.start.min(end)..end
}

fn invalid_frames(capture: &Capture, frames: Range<usize>) -> Vec<usize> {
    let (first_frame, intervals) = (frames.start, &capture.interval_ms[frames.clone()]);
    let mut invalid = Vec::new();
    // Without a way out of the loop, the compiler checks several at a time.
    if intervals.iter().filter(|&&ms| !is_usable(ms)).count() > 0 {
        invalid.extend(
            (first_frame..).zip(intervals).filter(|&(_, &ms)| !is_usable(ms)).map(|(frame, _)| frame),
        );
    }
    for (_, column) in capture.columns().into_iter().filter(|(_, column)| column.is_measured()) {
        let is_unusable = |&frame: &usize| column.get(frame).is_some_and(|it| it.is_infinite() || it < 0.0);
        invalid.extend(frames.clone().filter(is_unusable));
    }
    invalid.sort_unstable();
    invalid.dedup();
    invalid
}

impl Measurements {
    fn window_at(&mut self, elapsed_ms: f64, counts_assets: bool) -> &mut Window {
        let index = (elapsed_ms / (WINDOW_SECONDS * 1000) as f64) as usize;
        let empty = |index: usize| Window {
            start_seconds: index * WINDOW_SECONDS,
            hitch_frames: 0,
            worst_ms: 0.0,
            asset_work: counts_assets.then_some(0.0),
        };
        self.windows.extend((self.windows.len()..=index).map(empty));
        &mut self.windows[index]
    }

    fn add_hitch(&mut self, hitch: TimedFrame) {
        self.hitch_frames += 1;
        match self.clusters.last_mut() {
            Some(open) if open.first_frame + open.frames == hitch.frame => {
                open.frames += 1;
                if hitch.interval_ms > open.worst.interval_ms {
                    open.worst = hitch;
                }
            }
            _ => self.clusters.push(HitchRun { first_frame: hitch.frame, frames: 1, worst: hitch }),
        }
    }

    fn add_metrics(
        &mut self,
        capture: &Capture,
        valid: impl Iterator<Item = usize> + Clone,
        intervals: &[f64],
        untimed: usize,
        absent: Absent,
    ) {
        let zero = (absent == Absent::IsZero).then_some(0.0);
        let ranks = Ranks::of(intervals);
        let longest_ms = self.worst_frame.map(|worst| worst.interval_ms);
        let statistic = |per_frame: &PerFrame, of: &dyn Fn(&mut [f64]) -> Option<f64>| {
            of(&mut samples(capture, per_frame, valid.clone(), absent)?)
        };
        let missing = |present: usize| Some(1.0 - present as f64 / intervals.len().max(1) as f64);

        self.interval_p50_ms = ranks.map(|ranks| ranks.p50).or(zero);
        self.slowest_percent_ms = ranks.map(|ranks| ranks.slowest_percent_mean);
        self.missing_cpu_fraction = statistic(&PerFrame::Cpu, &|ms| missing(ms.len())).unwrap_or(1.0);
        for metric in Metric::built_in() {
            let value = match metric.defined_by(None).source {
                // These three are known already, and a long capture's intervals are costly to copy.
                Source::Frames(PerFrame::Interval, Statistic::Percentile(95)) => ranks.map(|ranks| ranks.p95),
                Source::Frames(PerFrame::Interval, Statistic::Percentile(99)) => ranks.map(|ranks| ranks.p99),
                Source::Frames(PerFrame::Interval, Statistic::Max) => longest_ms,
                Source::Frames(per_frame, wanted) => statistic(&per_frame, &|values| reduce(values, wanted)),
                Source::HitchRate => Some(self.hitch_frames as f64 * 60_000.0 / self.elapsed_ms),
                Source::LongestCluster => {
                    Some(self.clusters.iter().map(|it| it.frames).max().unwrap_or(0) as f64)
                }
                Source::UntimedFrames => Some(untimed as f64),
                Source::MissingGpuSamples => {
                    let share =
                        statistic(&PerFrame::Gpu, &|ms| missing(ms.iter().filter(|&&ms| ms > 0.0).count()));
                    self.metrics.extend(share.or(zero.and(missing(0))).map(|share| (metric, share)));
                    continue;
                }
                Source::Headroom(_) | Source::Run => continue,
            };
            self.metrics
                .extend(value.filter(|_| !intervals.is_empty()).or(zero).map(|value| (metric, value)));
        }
    }
}

/// The values that the valid frames have. Returns `None` if the capture did not measure it.
fn samples(
    capture: &Capture,
    per_frame: &PerFrame,
    valid: impl Iterator<Item = usize>,
    absent: Absent,
) -> Option<Vec<f64>> {
    let zero = (absent == Absent::IsZero).then_some(0.0);
    capture
        .measures(per_frame)
        .then(|| valid.filter_map(|frame| capture.value(per_frame, frame).or(zero)).collect())
}

/// Reorders `values`.
fn reduce(values: &mut [f64], statistic: Statistic) -> Option<f64> {
    let sum = || values.iter().fold(0.0, |sum, value| sum + value);
    match statistic {
        Statistic::Percentile(percent) => percentile(values, percent),
        Statistic::Min => values.iter().copied().reduce(f64::min),
        Statistic::Max => Some(values.iter().copied().reduce(f64::max).unwrap_or(0.0)),
        Statistic::Mean => (!values.is_empty()).then(|| sum() / values.len() as f64),
        Statistic::Sum => Some(sum()),
    }
}
