//! From frames to numbers. No budget is involved, beyond where a hitch begins.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::frames::{Capture, Column};
use crate::metric::Metric;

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
    /// On the capture's clock, which includes the warm-up.
    pub start_ms: f64,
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
    let (valid, invalid_frames): (Vec<usize>, Vec<usize>) =
        (first_frame..capture.interval_ms.len()).partition(|&frame| is_valid(capture, frame));
    let mut measured = Measurements { frames: valid.len(), invalid_frames, ..Measurements::default() };
    let counts_assets = absent == Absent::IsZero || capture.asset_work.is_measured();
    let warmup_ms = (0..first_frame).fold(0.0, |sum, frame| sum + capture.duration_ms(frame));

    for &frame in &valid {
        let interval_ms = capture.interval_ms[frame];
        let timed = TimedFrame { frame, start_ms: warmup_ms + measured.elapsed_ms, interval_ms };
        let is_hitch = interval_ms > hitch_ms;
        let window = measured.current_window(counts_assets);
        window.hitch_frames += usize::from(is_hitch);
        window.worst_ms = window.worst_ms.max(interval_ms);
        window.asset_work = window.asset_work.map(|sum| sum + capture.asset_work.get(frame).unwrap_or(0.0));
        if is_hitch {
            measured.add_hitch(timed);
        }
        if measured.worst_frame.is_none_or(|worst| interval_ms > worst.interval_ms) {
            measured.worst_frame = Some(timed);
        }
        // Added one by one, in order: the length rule is sensitive to the last bit.
        measured.elapsed_ms += interval_ms;
    }
    measured.add_metrics(capture, &valid, absent);
    measured
}

fn is_valid(capture: &Capture, frame: usize) -> bool {
    let interval = capture.interval_ms[frame];
    let others = [&capture.cpu_ms, &capture.gpu_ms, &capture.render_elapsed_ms, &capture.upload_bytes];
    interval.is_finite()
        && interval > 0.0
        && others
            .into_iter()
            .chain([&capture.asset_work])
            .filter_map(|column| column.get(frame))
            .all(|value| value.is_finite() && value >= 0.0)
}

impl Measurements {
    fn current_window(&mut self, counts_assets: bool) -> &mut Window {
        let index = (self.elapsed_ms / (WINDOW_SECONDS * 1000) as f64) as usize;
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

    fn add_metrics(&mut self, capture: &Capture, valid: &[usize], absent: Absent) {
        let zero = (absent == Absent::IsZero).then_some(0.0);
        let samples = |column: &Column| -> Vec<f64> {
            valid.iter().filter_map(|&frame| column.get(frame).or(zero)).collect()
        };
        let counter = |column: &Column, fold: fn(f64, f64) -> f64| {
            column.is_measured().then(|| samples(column).into_iter().fold(0.0, fold))
        };
        let missing = |present: usize| 1.0 - present as f64 / valid.len().max(1) as f64;

        let mut intervals: Vec<f64> = valid.iter().map(|&frame| capture.interval_ms[frame]).collect();
        let mut cpu = samples(&capture.cpu_ms);
        let mut gpu = samples(&capture.gpu_ms);
        let missing_gpu = missing(gpu.iter().filter(|&&ms| ms > 0.0).count());
        if absent == Absent::IsUnmeasured {
            gpu.retain(|&ms| ms > 0.0);
        }
        let untimed =
            capture.untimed_frames.iter().filter(|frame| valid.binary_search(frame).is_ok()).count();
        let longest_cluster = self.clusters.iter().map(|cluster| cluster.frames).max().unwrap_or(0);

        self.interval_p50_ms = percentile(&mut intervals, 50).or(zero);
        self.missing_cpu_fraction = missing(cpu.len());
        let metrics = [
            (Metric::UntimedPresentationFrames, Some(untimed as f64)),
            (Metric::IntervalP95Ms, percentile(&mut intervals, 95)),
            (Metric::IntervalP99Ms, percentile(&mut intervals, 99)),
            (Metric::IntervalMaxMs, self.worst_frame.map(|worst| worst.interval_ms)),
            (Metric::CpuP95Ms, percentile(&mut cpu, 95)),
            (Metric::GpuP95Ms, percentile(&mut gpu, 95)),
            (Metric::UploadMaxBytes, counter(&capture.upload_bytes, f64::max)),
            (Metric::PostPlayableAssetWork, counter(&capture.asset_work, |sum, work| sum + work)),
            (Metric::HitchesPerMinute, Some(self.hitch_frames as f64 * 60_000.0 / self.elapsed_ms)),
            (Metric::LongestClusterFrames, Some(longest_cluster as f64)),
        ];
        for (metric, value) in metrics {
            if let Some(value) = value.filter(|_| !valid.is_empty()).or(zero) {
                self.metrics.insert(metric, value);
            }
        }
        if capture.gpu_ms.is_measured() || zero.is_some() {
            self.metrics.insert(Metric::MissingGpuSampleFraction, missing_gpu);
        }
    }
}

/// Nearest rank: the k-th smallest value, with k = ⌈n·p/100⌉. Reorders `values`.
pub(crate) fn percentile(values: &mut [f64], percent: usize) -> Option<f64> {
    let rank = (values.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}
