//! For each slow frame, what grew in it. The biggest job is not to blame for being big.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::usual::Usual;
use crate::Trace;
use crate::figures::{largest, median, sums};
use crate::trace::SlowFrame;

pub(super) struct Suspect {
    pub frame: usize,
    pub excess_ms: f64,
    /// The job or pass that grew by enough to explain it.
    pub growth: Option<Growth>,
    /// Whether the frame's thread was computing for the extra time. It is `None` if that was not measured.
    pub on_cpu: Option<bool>,
    pub on_gpu: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Growth {
    pub job: u32,
    pub usual_ms: f64,
    pub by_ms: f64,
    /// Another job that grew about as much.
    pub rival: Option<u32>,
}

pub(super) fn suspects(trace: &Trace, usual: &Usual) -> Vec<Suspect> {
    let jobs = medians(usual.sample.iter().map(|&frame| trace.costs(frame).collect()));
    let timed = usual.sample.iter().filter(|&&frame| trace.gpu_ms(frame).is_some());
    let passes = medians(timed.map(|&frame| trace.gpu_passes(frame..frame + 1)));
    let usual_cpu_ms = usual.typical(|frame| trace.capture.cpu_ms.get(frame));
    let usual_gpu_ms = usual.typical(|frame| trace.gpu_ms(frame));

    let is_wait = |&(job, _): &(u32, f64)| trace.is_wait(job);
    let work = |frame: usize| trace.costs(frame).filter(|it| !is_wait(it));
    let totals = sums(trace.slow.iter().flat_map(|slow| growths(work(slow.frame), &jobs)));

    let examine = |&SlowFrame { frame, excess_ms }: &SlowFrame| {
        let grew = |now: Option<f64>, usual: Option<f64>| Some(now? - usual? >= excess_ms / 2.0);
        let on_gpu = grew(trace.gpu_ms(frame), usual_gpu_ms) == Some(true);
        let growth = explaining(work(frame), &jobs, &totals, excess_ms)
            .or_else(|| {
                explaining(trace.gpu_passes(frame..frame + 1), &passes, &totals, excess_ms).filter(|_| on_gpu)
            })
            .or_else(|| explaining(trace.costs(frame).filter(is_wait), &jobs, &totals, excess_ms));
        let on_cpu = grew(trace.capture.cpu_ms.get(frame), usual_cpu_ms);
        Suspect { frame, excess_ms, growth, on_cpu, on_gpu }
    };
    trace.slow.iter().map(examine).collect()
}

/// A frame that lacks a job counts as 0 for it, if most have it. One that only some frames record is held
/// against those, since they ran it and were not slow.
fn medians(frames: impl Iterator<Item = BTreeMap<u32, f64>>) -> BTreeMap<u32, f64> {
    let frames = frames.collect_vec();
    let count = frames.len();
    let usual = |(job, times): (u32, Vec<f64>)| {
        let padded = if times.len() * 2 > count { count } else { 0 };
        let is_common = times.len() * 2 > count || times.len() >= (count / 20).max(5);
        Some((job, median(times.into_iter().pad_using(padded, |_| 0.0)).filter(|_| is_common)?))
    };
    frames.into_iter().flatten().into_group_map().into_iter().filter_map(usual).collect()
}

fn growths(times: impl IntoIterator<Item = (u32, f64)>, usual: &BTreeMap<u32, f64>) -> Vec<(u32, f64)> {
    let growth = |(job, ms): (u32, f64)| (job, ms - usual.get(&job).unwrap_or(&0.0));
    times.into_iter().map(growth).filter(|it| it.1 > 0.0).collect()
}

/// The job that grew most, if all growth makes up half of the excess, and it is a good part of that.
/// Of those that grew about as much, it is the one with most in `totals`, so that like frames get one owner.
fn explaining(
    times: impl IntoIterator<Item = (u32, f64)>,
    usual: &BTreeMap<u32, f64>,
    totals: &BTreeMap<u32, f64>,
    excess_ms: f64,
) -> Option<Growth> {
    let mut growths = growths(times, usual);
    let all_ms: f64 = growths.iter().map(|it| it.1).sum();
    let (_, most_ms) = largest(growths.iter().copied())?;
    growths.retain(|it| it.1 >= 0.4 * most_ms);
    let ((job, by_ms), _) = largest(growths.iter().map(|&it| (it, *totals.get(&it.0).unwrap_or(&it.1))))?;
    (all_ms >= 0.5 * excess_ms && most_ms >= 0.15 * excess_ms).then(|| Growth {
        job,
        usual_ms: usual.get(&job).copied().unwrap_or(0.0),
        by_ms,
        rival: largest(growths.into_iter().filter(|it| it.0 != job)).map(|it| it.0),
    })
}
