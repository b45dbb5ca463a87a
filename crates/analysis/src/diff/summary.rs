//! What a diff needs of one run, which is far smaller than its trace.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::metric::Metric;
use pacegate_frames::outcome::RunOutcome;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::conduct::Conduct;
use super::profile::Profile;
use super::{Figures, Method};
use crate::figures::{mean, percentile, quoted};
use crate::{Finding, LoadedCapture, Trace};

const MAX_JOBS: usize = 200;
const MAX_BLOCKS: usize = 256;
/// The share of a full frame below which one that follows a slow frame is making up for it.
const CUT_SHORT: f64 = 0.9;

/// Only a client of the same release need understand its private parts.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CaptureSummary {
    /// Only a stored run has this, and only a measured one the next two.
    pub run_id: Option<i64>,
    pub workload: Option<String>,
    /// Such as `epoch 2 of rig`.
    pub epoch: Option<String>,
    /// The command line that plays it again.
    pub replay: Option<String>,
    /// How long the game must run to get to its last frame.
    pub reach_seconds: f64,
    /// From the end of the load to the first frame that is judged.
    #[serde(default)]
    pub warmup_seconds: f64,
    /// Of the budget that says which frames are slow.
    pub fps: f64,
    /// Why it cannot be trusted.
    pub flaw: Option<String>,
    /// What the host did to it, if that spoiled it.
    #[serde(default)]
    pub spoiler: Option<String>,
    interval_source: Option<String>,
    start_seconds: f64,
    #[schema(value_type = Object)]
    figures: Figures,
    first_judged: usize,
    pub(super) intervals_ms: Vec<f32>,
    /// With the time lost in each.
    slow_frames: Vec<(usize, f32)>,
    /// Each job's self time in each block of frames.
    jobs: BTreeMap<String, Vec<f32>>,
    pub(super) findings: Vec<Finding>,
    #[schema(value_type = Object)]
    pub(super) conduct: Conduct,
    #[serde(default)]
    #[schema(value_type = Option<Object>)]
    pub(super) profile: Option<Profile>,
}

/// The frames of a run that are compared.
pub(super) struct Window<'s> {
    pub run: &'s CaptureSummary,
    frames: Range<usize>,
}

impl CaptureSummary {
    pub fn of(loaded: &LoadedCapture) -> Self {
        let (trace, findings) = (&loaded.trace, loaded.explanation().findings.clone());
        let no_frames = (trace.verdict.summary.frames == 0).then(|| "it has no frames".to_owned());
        Self {
            run_id: None,
            workload: None,
            epoch: None,
            replay: trace.detail.replay.clone(),
            reach_seconds: trace.detail.start_seconds.unwrap_or(0.0) + trace.capture.total_seconds(),
            warmup_seconds: (trace.capture.load_frames..trace.judged().start)
                .map(|it| trace.interval_ms(it))
                .sum::<f64>()
                / 1000.0,
            fps: 1000.0 / trace.target_ms(),
            flaw: trace.capture.flaws.first().cloned().or(no_frames),
            spoiler: (trace.verdict.outcome == RunOutcome::Spoiled).then(|| trace.verdict.headline()),
            interval_source: trace.verdict.interval_source.clone(),
            start_seconds: trace.detail.start_seconds.unwrap_or(0.0),
            figures: Figures::of(&trace.verdict),
            first_judged: trace.judged().start,
            intervals_ms: (0..trace.frames()).map(|frame| trace.interval_ms(frame) as f32).collect(),
            slow_frames: trace.slow.iter().map(|slow| (slow.frame, slow.excess_ms as f32)).collect(),
            jobs: jobs_by_block(trace, &findings),
            conduct: Conduct::of(trace),
            profile: Profile::of(trace),
            findings,
        }
    }

    /// Marks the run as untrustworthy, if there is a reason that its capture does not show.
    pub fn flawed_by(self, flaw: Option<String>) -> Self {
        Self { flaw: flaw.or(self.flaw), ..self }
    }

    pub(super) fn judged(&self) -> Range<usize> {
        self.first_judged.min(self.intervals_ms.len())..self.intervals_ms.len()
    }

    /// Whether this run covers all of the other's time, except perhaps its last frame or two.
    pub(super) fn spans(&self, other: &Self) -> bool {
        self.start_seconds <= other.start_seconds && self.reach_seconds + 0.05 >= other.reach_seconds
    }

    pub(super) fn obstacle_beside(&self, other: &Self) -> Option<String> {
        let source = |run: &Self| run.interval_source.as_deref().map_or("not stated".to_owned(), quoted);
        let differing = |one: &Option<String>, two: &Option<String>| {
            one.clone().zip(two.clone()).filter(|it| it.0 != it.1)
        };
        if let Some(flaw) = &self.flaw {
            Some(format!("a run cannot be trusted, as {flaw}"))
        } else if self.interval_source != other.interval_source {
            Some(format!("the interval sources differ, {} and {}", source(other), source(self)))
        } else if let Some((first, second)) = differing(&other.epoch, &self.epoch) {
            Some(format!("the runs are from {first} and {second}, and the difference could be the host's"))
        } else {
            differing(&other.workload, &self.workload)
                .map(|_| "the workloads differ in their command, environment, length or inputs".to_owned())
        }
    }
}

impl<'s> Window<'s> {
    /// Cuts each run to the stretch of play that `one` and `other` share, as far as their states tell.
    pub(super) fn shared(
        runs: &'s [CaptureSummary],
        one: &CaptureSummary,
        other: &CaptureSummary,
        method: Method,
    ) -> Vec<Self> {
        let window = |run: &'s CaptureSummary| {
            let common = [one, other].into_iter().filter(|_| method == Method::Once);
            let common = common.filter_map(|it| run.conduct.frames_within(&it.conduct, it.judged()));
            let frames =
                common.fold(run.judged(), |all, part| all.start.max(part.start)..all.end.min(part.end));
            Self { run, frames: if frames.is_empty() { run.judged() } else { frames } }
        };
        runs.iter().map(window).collect()
    }

    /// `side` is not empty.
    pub(super) fn typical(side: &[Self]) -> &Self {
        let slowness = |it: &Self| it.pace_ms().unwrap_or(0.0);
        side.iter().sorted_by(|a, b| slowness(a).total_cmp(&slowness(b))).collect_vec()[side.len() / 2]
    }

    /// Whether what was measured of the whole run can stand for these frames.
    pub(super) fn is_most_of_its_run(&self) -> bool {
        self.frames.len() * 5 >= self.run.judged().len() * 4
    }

    pub(super) fn figures(&self) -> Figures {
        if self.is_most_of_its_run() {
            return self.run.figures.clone();
        }
        let ranks =
            [(Metric::INTERVAL_P95_MS, 95), (Metric::INTERVAL_P99_MS, 99), (Metric::INTERVAL_MAX_MS, 100)];
        let metrics = ranks
            .into_iter()
            .filter_map(|(metric, rank)| Some((metric, percentile(self.intervals(), rank)?)));
        let seconds = self.intervals().sum::<f64>() / 1000.0;
        Figures { metrics: metrics.collect(), seconds, ..Figures::default() }
    }

    /// The mean of the frames that are neither slow, nor cut short by a limiter that makes up for a slow one.
    /// Returns `None` for a report without frames.
    pub(super) fn pace_ms(&self) -> Option<f64> {
        let is_slow = |frame: usize| self.run.slow_frames.binary_search_by_key(&frame, |slow| slow.0).is_ok();
        let frames = || self.frames.clone().zip(self.intervals());
        let full_ms = percentile(frames().filter(|it| !is_slow(it.0)).map(|it| it.1), 90)?;
        let mut is_catching_up = false;
        let usual = frames().filter(|&(frame, ms)| {
            is_catching_up = is_slow(frame) || (is_catching_up && ms < CUT_SHORT * full_ms);
            !is_catching_up
        });
        mean(usual.map(|it| it.1)).or(Some(full_ms))
    }

    pub(super) fn mean_ms(&self) -> f64 {
        mean(self.intervals()).unwrap_or(0.0)
    }

    /// The time lost to slow frames in 1,000 frames.
    pub(super) fn lost_ms(&self) -> f64 {
        self.per_thousand(self.all_lost_ms())
    }

    /// Whichever stretch of the game `other` shows: it had time for these slow frames to recur, or has all of this one.
    pub(super) fn is_surely_worse_than(&self, other: &Self) -> bool {
        let marks = self.slow_frames().map(|slow| slow.0);
        let marks = [self.frames.start].into_iter().chain(marks).chain([self.frames.end]);
        let longest_calm = marks.tuple_windows().map(|(from, to)| to.saturating_sub(from)).max().unwrap_or(0);
        2 * longest_calm < self.frames.len().min(other.frames.len())
            || other.run.spans(self.run) && 4.0 * other.all_lost_ms() <= self.all_lost_ms()
    }

    fn slow_frames(&self) -> impl Iterator<Item = &(usize, f32)> {
        self.run.slow_frames.iter().filter(|slow| self.frames.contains(&slow.0))
    }

    fn all_lost_ms(&self) -> f64 {
        self.slow_frames().fold(0.0, |sum, slow| sum + f64::from(slow.1))
    }

    pub(super) fn per_thousand(&self, ms: f64) -> f64 {
        ms * 1000.0 / self.frames.len().max(1) as f64
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &'s str> + use<'s> {
        self.run.jobs.keys().map(String::as_str)
    }

    /// A job's mean self time in a frame.
    pub(super) fn job_ms(&self, name: &str) -> f64 {
        let (all, block) = (self.run.intervals_ms.len(), block_frames(self.run.intervals_ms.len()));
        let blocks = self.frames.start / block..self.frames.end.div_ceil(block);
        let frames = (blocks.end * block).min(all) - blocks.start * block;
        let times = self.run.jobs.get(name).and_then(|times| times.get(blocks)).unwrap_or_default();
        times.iter().fold(0.0, |sum, &ms| sum + f64::from(ms)) / frames.max(1) as f64
    }

    /// A function's mean time in a frame, with all that it calls. Returns `None` for a run without stacks.
    pub(super) fn function_ms(&self, name: &str) -> Option<f64> {
        let profile = self.run.profile.as_ref()?;
        Some(profile.ms(|stack| profile.path(stack).contains(&name)))
    }

    fn intervals(&self) -> impl Iterator<Item = f64> {
        self.run.intervals_ms[self.frames.clone()].iter().map(|&ms| f64::from(ms))
    }
}

fn block_frames(frames: usize) -> usize {
    frames.div_ceil(MAX_BLOCKS).max(1)
}

/// Sums the largest jobs of all tracks, and those that findings name. Waiting is left out.
fn jobs_by_block(trace: &Trace, findings: &[Finding]) -> BTreeMap<String, Vec<f32>> {
    let block = block_frames(trace.frames());
    let (mut entries, mut totals) = (Vec::new(), BTreeMap::new());
    for (place, first) in (0..trace.frames()).step_by(block).enumerate() {
        let frames = first..trace.frames().min(first + block);
        let mut times = trace.jobs_on(&trace.tracks, trace.time_of(frames.clone()));
        for (job, ms) in frames.flat_map(|frame| trace.costs(frame)).into_grouping_map().sum() {
            times.entry(job).and_modify(|spans_ms| *spans_ms = ms.max(*spans_ms)).or_insert(ms);
        }
        for (job, ms) in times.into_iter().filter(|it| !trace.is_wait(it.0) && it.1 > 0.0) {
            *totals.entry(job).or_insert(0.0) += ms;
            entries.push((job, place, ms as f32));
        }
    }
    let largest =
        totals.into_iter().k_largest_by(MAX_JOBS, |a, b| a.1.total_cmp(&b.1)).map(|it| trace.name(it.0));
    let kept: std::collections::BTreeSet<&str> =
        largest.chain(findings.iter().filter_map(|it| it.subject.as_deref())).collect();
    let mut jobs = BTreeMap::new();
    for (job, place, ms) in entries.into_iter().filter(|it| kept.contains(trace.name(it.0))) {
        jobs.entry(trace.name(job).to_owned())
            .or_insert_with(|| vec![0.0; trace.frames().div_ceil(block)])[place] += ms;
    }
    jobs
}
