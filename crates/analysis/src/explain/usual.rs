//! The frames that are not slow: where their time goes, and what sets their pace.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use pacegate_frames::capture::UNREAL_FRAME;
use pacegate_frames::category::Category;
use pacegate_frames::metric::Metric;
use pacegate_frames::stacks::{Activity, Slice, State};

use super::workers;
use crate::Trace;
use crate::figures::{largest, mean, median, ms, percent, sums};

/// Frames are sampled in runs, so that work with a short period is neither missed nor doubled.
const SAMPLED_RUNS: usize = 100;
const RUN_FRAMES: usize = 30;
/// Whatever is busy for this share of a frame sets the pace.
const FULL: f64 = 0.85;
const COMMON_RATES: [f64; 17] =
    [24., 30., 40., 45., 48., 50., 60., 72., 75., 90., 100., 120., 144., 165., 180., 240., 360.];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Bound {
    Cpu,
    Gpu,
    /// Vsync or a frame limiter.
    Display,
    Unknown,
}

/// Times are means for a frame, unless they say otherwise.
pub(super) struct Usual {
    pub sample: Vec<usize>,
    pub median_ms: f64,
    pub interval_ms: f64,
    pub cpu_ms: Option<f64>,
    pub gpu_ms: Option<f64>,
    pub jobs: BTreeMap<u32, f64>,
    /// A worker that the frame's thread waits for, and the job in which it waits. `jobs` has the worker instead.
    pub awaited: Option<(u32, u32)>,
    /// All jobs that are the CPU's work.
    pub work_ms: f64,
    /// Jobs in which the frame's thread stands still while the GPU, or a software renderer, draws.
    drawing_ms: f64,
    pub wait_ms: f64,
    pub bound: Bound,
    pub is_over_budget: bool,
}

impl Usual {
    pub(super) fn of(trace: &Trace, frames: Range<usize>) -> Option<Self> {
        let is_ordinary = |&frame: &usize| trace.interval_ms(frame) > 0.0 && !trace.is_slow(frame);
        let frames = frames.filter(is_ordinary).collect_vec();
        let intervals = || frames.iter().map(|&frame| trace.interval_ms(frame));
        let median_ms = median(intervals())?;
        let costs = frames.iter().flat_map(|&frame| trace.costs(frame));
        let mut jobs = sums(costs.map(|(job, ms)| (job, ms / frames.len() as f64)));
        let runs = frames.chunks(RUN_FRAMES);
        let sample = runs.clone().step_by(runs.len().div_ceil(SAMPLED_RUNS)).flatten().copied().collect_vec();
        let waits = jobs.iter().map(|(&job, &ms)| (job, ms)).filter(|it| trace.is_wait(it.0));
        let awaited = largest(waits)
            .and_then(|(wait, ms)| Some((workers::worker_behind(trace, wait, &sample, FULL * ms)?, wait)));
        if let Some((worker, wait)) = awaited {
            *jobs.entry(worker).or_insert(0.0) += jobs.remove(&wait).unwrap_or(0.0);
        }
        // Unreal's jobs are named `thread/job`, and its threads run side by side.
        let is_by_thread = trace.capture.interval_source.as_deref() == Some(UNREAL_FRAME);
        let total = |is_wanted: fn(Category) -> bool| -> f64 {
            let thread = |job: u32| trace.name(job).split('/').next().filter(|_| is_by_thread);
            let wanted = jobs.iter().filter(|it| is_wanted(trace.category(*it.0)));
            sums(wanted.map(|(&job, &ms)| (thread(job), ms))).into_values().fold(0.0, f64::max)
        };
        let drawing_ms = total(|category| category == Category::Gpu);
        let mut usual = Self {
            sample,
            awaited,
            median_ms,
            interval_ms: mean(intervals())?,
            cpu_ms: mean(frames.iter().filter_map(|&frame| trace.capture.cpu_ms.get(frame))),
            // A software renderer's own timers see only a part of its work.
            gpu_ms: mean_gpu_ms(trace, &frames).map(|ms| ms.max(drawing_ms)),
            work_ms: total(is_cpu_work),
            drawing_ms,
            wait_ms: total(|category| category == Category::Wait),
            jobs,
            bound: Bound::Unknown,
            is_over_budget: median_ms > 1.08 * trace.target_ms(),
        };
        usual.bound = usual.find_bound(trace);
        Some(usual)
    }

    /// The CPU's time, from its own column or from the jobs, whichever saw more.
    pub(super) fn busy_ms(&self) -> f64 {
        // Some tools count a wait that lies inside the frame's span as CPU time.
        let cpu_ms = self.cpu_ms.unwrap_or(0.0).min(self.interval_ms - self.wait_ms);
        cpu_ms.max(self.work_ms)
    }

    /// The interval that a limiter keeps. The short frames that make up for a late one would lower the mean.
    pub(super) fn pace_ms(&self, trace: &Trace) -> f64 {
        let intervals = self.sample.iter().map(|&frame| trace.interval_ms(frame));
        mean(intervals.filter(|ms| (ms / self.median_ms - 1.0).abs() <= 0.25)).unwrap_or(self.median_ms)
    }

    pub(super) fn by_category(&self, trace: &Trace) -> BTreeMap<Category, f64> {
        sums(self.jobs.iter().map(|(&job, &ms)| (trace.category(job), ms)).filter(|it| is_cpu_work(it.0)))
    }

    /// The median of something that not every frame has.
    pub(super) fn typical(&self, of_frame: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        median(self.sample.iter().filter_map(|&frame| of_frame(frame)))
    }

    /// Each pass's mean over the frames that have any.
    pub(super) fn gpu_passes(&self, trace: &Trace) -> BTreeMap<u32, f64> {
        let timed = self.sample.iter().filter(|&&frame| trace.gpu_ms(frame).is_some()).collect_vec();
        let passes = timed.iter().flat_map(|&&frame| trace.gpu_passes(frame..frame + 1));
        sums(passes.map(|(pass, ms)| (pass, ms / timed.len() as f64)))
    }

    fn find_bound(&self, trace: &Trace) -> Bound {
        let (busy_ms, gpu_ms) = (self.busy_ms(), self.gpu_ms.unwrap_or(0.0));
        let share_within = |margin: f64| {
            let is_near =
                |frame: &&usize| (trace.interval_ms(**frame) / self.median_ms - 1.0).abs() <= margin;
            self.sample.iter().filter(is_near).count() as f64 / self.sample.len() as f64
        };
        let is_exact =
            share_within(0.02) >= 0.7 && COMMON_RATES.iter().any(|&rate| is_at(self.median_ms, rate));
        let is_common = is_exact || self.keeps_a_common_rate(trace);
        // Under vsync, work that is a little over the budget waits for most of a second refresh.
        let fills =
            |ms: f64| ms >= FULL * self.interval_ms || (self.is_over_budget && ms > trace.target_ms());
        // A limiter that spins looks busy, but no real work is this even.
        let spins = is_common && share_within(0.02) >= 0.9 && !fills(self.work_ms);
        if fills(gpu_ms) && (gpu_ms >= busy_ms || !fills(self.work_ms)) {
            Bound::Gpu
        } else if fills(busy_ms) && !spins {
            Bound::Cpu
        } else if (is_common && share_within(0.15) >= 0.7)
            || sleep_ms(trace).is_some_and(|ms| ms >= (1.0 - FULL) * self.interval_ms)
            || (!self.is_over_budget
                && fills(busy_ms + self.wait_ms)
                && self.is_waiting_for_display(share_within(0.15)))
        {
            Bound::Display
        } else if self.drawing_ms > 0.0 && fills(busy_ms + self.drawing_ms) {
            if self.drawing_ms > busy_ms { Bound::Gpu } else { Bound::Cpu }
        } else if busy_ms >= 0.6 * self.interval_ms && busy_ms > gpu_ms {
            Bound::Cpu
        } else {
            Bound::Unknown
        }
    }

    /// A display's clock evens out the jitter within a few frames. Work that is merely steady drifts.
    fn keeps_a_common_rate(&self, trace: &Trace) -> bool {
        let runs = self.sample.chunks(RUN_FRAMES);
        let paces =
            runs.filter_map(|run| mean(run.iter().map(|&frame| trace.interval_ms(frame)))).collect_vec();
        let keeps = |rate: &f64| paces.iter().filter(|&&ms| is_at(ms, *rate)).count() * 10 >= paces.len() * 7;
        COMMON_RATES.iter().any(keeps)
    }

    /// A wait could be for the GPU too, but then the frames would not be even.
    fn is_waiting_for_display(&self, even_share: f64) -> bool {
        self.wait_ms > 0.0 && (self.gpu_ms.is_some() || even_share >= 0.7)
    }

    pub(super) fn describe_bound(&self, trace: &Trace) -> String {
        let with_part = |bound: &str, main: Option<(String, f64)>, whole_ms: f64| match main {
            Some((name, ms)) => format!("Bound by {bound}, {name} ({})", percent((ms / whole_ms).min(1.0))),
            None => format!("Bound by {bound}"),
        };
        let plain = match self.bound {
            Bound::Cpu => {
                let name = |(category, ms): (Category, f64)| match category {
                    Category::Other => ("uncategorised jobs".to_owned(), ms),
                    _ => (category.to_string(), ms),
                };
                let unnamed = (!self.jobs.is_empty())
                    .then(|| ("work without a span".to_owned(), self.busy_ms() - self.work_ms));
                let main = largest(self.by_category(trace).into_iter().map(name).chain(unnamed));
                return with_part("CPU", main, self.busy_ms());
            }
            Bound::Gpu => {
                let main = largest(self.gpu_passes(trace)).map(|(pass, ms)| (trace.quoted(pass), ms));
                return with_part("GPU", self.gpu_ms.and(main), self.gpu_ms.unwrap_or(0.0));
            }
            Bound::Display if self.has_intervals_only() => "Probably bound by the display or a limiter",
            Bound::Display => "Bound by the display or a limiter",
            Bound::Unknown if self.has_intervals_only() => "Intervals only, so the bound is unknown",
            Bound::Unknown if self.cpu_ms.is_none() && self.jobs.is_empty() => {
                "Not bound by the GPU, and the CPU was not timed"
            }
            Bound::Unknown => "Bound by nothing that was measured",
        };
        plain.to_owned()
    }

    /// Whether it sets the pace, or is over a budget of its own.
    pub(super) fn cpu_matters(&self, trace: &Trace) -> bool {
        self.bound == Bound::Cpu || trace.exceeded_limit(Metric::CPU_P95_MS).is_some()
    }

    pub(super) fn gpu_matters(&self, trace: &Trace) -> bool {
        self.bound == Bound::Gpu || trace.exceeded_limit(Metric::GPU_P95_MS).is_some()
    }

    pub(super) fn has_intervals_only(&self) -> bool {
        self.cpu_ms.is_none() && self.gpu_ms.is_none() && self.jobs.is_empty()
    }

    /// Only what was measured can be ruled out, and nothing that has a finding or fails its check.
    pub(super) fn not_bound_by(&self, trace: &Trace, has_cpu_cost: bool) -> Vec<String> {
        let gpu_ms = self.gpu_ms.filter(|_| !self.gpu_matters(trace));
        let cpu_ms =
            self.cpu_ms.filter(|_| !has_cpu_cost && !self.cpu_matters(trace)).map(|_| self.busy_ms());
        let with_room = [("GPU", gpu_ms), ("CPU", cpu_ms)].into_iter().filter_map(|(name, time_ms)| {
            Some((name.to_owned(), time_ms.filter(|&ms| ms < FULL * self.interval_ms)?))
        });
        let is_small =
            |&(category, ms): &(Category, f64)| category != Category::Other && ms < 0.15 * self.interval_ms;
        let small = self.by_category(trace).into_iter().filter(is_small).map(|it| (it.0.to_string(), it.1));
        let line = |(name, time_ms): (String, f64)| {
            format!("{name}: {} a frame, {} of it", ms(time_ms), percent(time_ms / self.interval_ms))
        };
        with_room.chain(small).map(line).collect()
    }
}

/// How long the frame's thread sleeps in a mean frame, as a game's own limiter makes it, if the stacks say.
fn sleep_ms(trace: &Trace) -> Option<f64> {
    let stacks = trace.placed_stacks()?;
    let is_ordinary = |slice: &&Slice| !trace.is_slow(trace.frame_at(slice.middle_ns()));
    let costs = stacks.rest.iter().chain(stacks.slices.iter().filter(is_ordinary).map(|slice| &slice.1));
    let waits = costs.filter(|it| Some(it.thread) == stacks.frame_thread && it.state == State::Blocked);
    let is_sleep = |stack| stacks.activity(stack, State::Blocked) == Activity::Sleeping;
    let sleeps = sums(waits.map(|it| (it.stack, it.ms()))).into_iter().filter(|it| is_sleep(it.0));
    Some(sleeps.map(|it| it.1).sum::<f64>() / stacks.frames.len().max(1) as f64)
}

/// PresentMon can charge the work of many frames to one, and none to the rest. Times that are longer than their
/// frames can only be such sums.
fn mean_gpu_ms(trace: &Trace, frames: &[usize]) -> Option<f64> {
    let times = || frames.iter().filter_map(|&frame| trace.gpu_ms(frame));
    let is_lumped = trace.capture.interval_source.as_ref().is_some_and(|it| it.starts_with("PresentMon"))
        || mean(times())? > 1.1 * mean(frames.iter().map(|&frame| trace.interval_ms(frame)))?;
    mean(times()).map(|ms| if is_lumped { times().sum::<f64>() / frames.len() as f64 } else { ms })
}

fn is_cpu_work(category: Category) -> bool {
    !matches!(category, Category::Wait | Category::Gpu)
}

fn is_at(interval_ms: f64, rate: f64) -> bool {
    (interval_ms * rate / 1000.0 - 1.0).abs() < 0.007
}
