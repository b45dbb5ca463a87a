//! From frames to numbers. No budget is involved, beyond where a hitch begins.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::capture::{Capture, Column, DRAWS, is_usable, pass_ordinary};
use crate::metric::Metric;
use crate::statistics::{Ranks, percentile};

const WINDOW_SECONDS: usize = 10;

/// How to treat what a capture did not measure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Absent {
    IsUnmeasured,
    /// Standard of Iron's reading: absent counters are 0, and missing GPU samples count as 0 ms.
    IsZero,
}

#[derive(Debug, Clone, Default)]
pub struct Measurements {
    /// Valid samples only.
    pub frames: usize,
    pub invalid_frames: Vec<usize>,
    pub elapsed_ms: f64,
    pub interval_p50_ms: Option<f64>,
    /// The mean of the slowest 1% of the intervals.
    pub slowest_percent_ms: Option<f64>,
    pub hitch_frames: usize,
    /// The share of frames that lack a CPU time.
    pub missing_cpu_fraction: f64,
    /// A metric that was not measured has no entry.
    pub metrics: BTreeMap<Metric, f64>,
    pub worst_frame: Option<TimedFrame>,
    pub clusters: Vec<HitchRun>,
    pub windows: Vec<Window>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TimedFrame {
    pub frame: usize,
    /// On the capture's clock, which includes the warm-up. A game's report does not say.
    pub start_ms: Option<f64>,
    pub interval_ms: f64,
}

/// Adjacent hitches.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct HitchRun {
    pub first_frame: usize,
    pub frames: usize,
    pub worst: TimedFrame,
}

/// Ten seconds of the judged frames. A frame belongs to the window in which it starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Window {
    pub start_seconds: usize,
    pub hitch_frames: usize,
    pub worst_ms: f64,
    pub asset_work: Option<f64>,
}

/// Measures the frames from `first_frame` on.
pub fn measure(capture: &Capture, first_frame: usize, hitch_ms: f64, absent: Absent) -> Measurements {
    let invalid_frames = invalid_frames(capture, first_frame);
    let valid = |frame: &usize| invalid_frames.binary_search(frame).is_err();
    let frames = (first_frame..capture.interval_ms.len()).filter(valid);
    let intervals: Cow<[f64]> = match capture.interval_ms.get(first_frame..) {
        Some(all) if invalid_frames.is_empty() => all.into(),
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
        capture.untimed_frames.iter().filter(|&frame| *frame >= first_frame && valid(frame)).count();
    measured.add_metrics(capture, frames, &intervals, untimed, absent);
    Measurements { invalid_frames, ..measured }
}

fn invalid_frames(capture: &Capture, first_frame: usize) -> Vec<usize> {
    let intervals = capture.interval_ms.get(first_frame..).unwrap_or_default();
    let mut invalid = Vec::new();
    // Without a way out of the loop, the compiler checks several at a time.
    if intervals.iter().filter(|&&ms| !is_usable(ms)).count() > 0 {
        invalid.extend(
            (first_frame..).zip(intervals).filter(|&(_, &ms)| !is_usable(ms)).map(|(frame, _)| frame),
        );
    }
    for (_, column) in capture.columns().into_iter().filter(|(_, column)| column.is_measured()) {
        let is_unusable = |&frame: &usize| column.get(frame).is_some_and(|it| it.is_infinite() || it < 0.0);
        invalid.extend((first_frame..capture.interval_ms.len()).filter(is_unusable));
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
        let samples = |column: &Column| -> Vec<f64> {
            if !column.is_measured() {
                return Vec::new();
            }
            valid.clone().filter_map(|frame| column.get(frame).or(zero)).collect()
        };
        let counter = |column: &Column, fold: fn(f64, f64) -> f64| {
            column.is_measured().then(|| samples(column).into_iter().fold(0.0, fold))
        };
        let missing = |present: usize| 1.0 - present as f64 / intervals.len().max(1) as f64;

        let ranks = Ranks::of(intervals);
        let mut cpu = samples(&capture.cpu_ms);
        let mut gpu = samples(&capture.gpu_ms);
        let mut draws: Vec<f64> =
            valid.clone().next().into_iter().flat_map(|first| capture.counts.named(DRAWS, first)).collect();
        draws.retain(|draws| *draws >= 0.0);
        let missing_gpu = missing(gpu.iter().filter(|&&ms| ms > 0.0).count());
        if absent == Absent::IsUnmeasured {
            gpu.retain(|&ms| ms > 0.0);
        }

        let longest_cluster = self.clusters.iter().map(|cluster| cluster.frames).max().unwrap_or(0);

        self.interval_p50_ms = ranks.map(|ranks| ranks.p50).or(zero);
        self.slowest_percent_ms = ranks.map(|ranks| ranks.slowest_percent_mean);
        self.missing_cpu_fraction = missing(cpu.len());
        let metrics = [
            (Metric::UntimedPresentationFrames, Some(untimed as f64)),
            (Metric::IntervalP95Ms, ranks.map(|ranks| ranks.p95)),
            (Metric::IntervalP99Ms, ranks.map(|ranks| ranks.p99)),
            (Metric::IntervalMaxMs, self.worst_frame.map(|worst| worst.interval_ms)),
            (Metric::CpuP95Ms, percentile(&mut cpu, 95)),
            (Metric::GpuP95Ms, percentile(&mut gpu, 95)),
            (Metric::UploadMaxBytes, counter(&capture.upload_bytes, f64::max)),
            (Metric::PostPlayableAssetWork, counter(&capture.asset_work, |sum, work| sum + work)),
            (Metric::HitchesPerMinute, Some(self.hitch_frames as f64 * 60_000.0 / self.elapsed_ms)),
            (Metric::LongestClusterFrames, Some(longest_cluster as f64)),
        ];
        for (metric, value) in metrics {
            if let Some(value) = value.filter(|_| !intervals.is_empty()).or(zero) {
                self.metrics.insert(metric, value);
            }
        }
        self.metrics.extend(percentile(&mut draws, 95).map(|draws| (Metric::DrawsP95, draws)));
        if capture.gpu_ms.is_measured() || zero.is_some() {
            self.metrics.insert(Metric::MissingGpuSampleFraction, missing_gpu);
        }
    }
}
