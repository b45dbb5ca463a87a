//! Simulated runs: correlated frames on a host that drifts, each run reduced to thirty metrics.

use std::f64::consts::TAU;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::metrics::{DEFINITIONS, METRICS, SECONDS, WORK, bare_traits};

const FRAMES: usize = 300;
const REFRESH_MS: f64 = 1000.0 / 60.0;
/// What one hitch in a run adds to the hitches a minute.
const HITCH_STEP: f64 = 60.0 / SECONDS;
const SCENES: u64 = 199;
const PILOT_RUNS: usize = 400;
/// The shift to be found, in run-to-run deviations.
const SHIFT: f64 = 3.0;

/// A game on a host. The methods under test are told none of this.
pub(crate) struct Scene {
    work_ms: f64,
    has_vsync: bool,
    /// Relative deviations: from frame to frame, from run to run, and of the host's slow drift.
    frame_noise: f64,
    run_noise: f64,
    drift: f64,
    frame_correlation: f64,
    hitches_per_run: f64,
    /// How much worse a fault makes each metric.
    shifts: [f64; METRICS],
}

pub(crate) fn scenes() -> Vec<Scene> {
    (0..SCENES).map(Scene::new).collect()
}

impl Scene {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(!seed);
        let run_noise = 0.005 * 10_f64.powf(random.random());
        let mut scene = Self {
            work_ms: random.random_range(6.0..15.0),
            has_vsync: seed.is_multiple_of(3),
            frame_noise: random.random_range(0.03..0.15),
            run_noise,
            drift: run_noise * random.random_range(0.3..1.0),
            frame_correlation: random.random_range(0.5..0.98),
            hitches_per_run: 0.5 * 20_f64.powf(random.random()),
            shifts: [0.0; METRICS],
        };
        let mut host = Host::new(&scene, random.random(), 0.0);
        let pilot: Vec<_> = (0..PILOT_RUNS).map(|_| host.run(Fault::None)).collect();
        scene.shifts = std::array::from_fn(|metric| {
            let usual = mean(pilot.iter().map(|run| run[metric]));
            let deviation = mean(pilot.iter().map(|run| (run[metric] - usual).powi(2))).sqrt();
            // A steady count has no deviation, and grows by its least change.
            if deviation > 0.0 { SHIFT * deviation } else { DEFINITIONS[metric].least_change(usual).ceil() }
        });
        scene
    }

    pub(crate) fn shift(&self, metric: usize) -> f64 {
        self.shifts[metric]
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    None,
    /// This metric alone gets worse by the shift, so that no other gives it away.
    Metric(usize),
    /// Every frame's work takes longer, by the shift of its mean.
    Slower,
    /// Every frame's work takes three times as long.
    Tripled,
}

pub(crate) struct Host<'a> {
    pub scene: &'a Scene,
    pub random: StdRng,
    /// The share of runs that something else on the machine slows down.
    spike_chance: f64,
    /// In standard deviations.
    drift: f64,
    job_offset: f64,
}

impl<'a> Host<'a> {
    pub(crate) fn new(scene: &'a Scene, seed: u64, spike_chance: f64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        Self { scene, drift: normal(&mut random), random, spike_chance, job_offset: 0.0 }
    }

    /// Other jobs have run meanwhile, and a new build lies differently in memory.
    pub(crate) fn start_job(&mut self) {
        self.drift = wander(self.drift, 0.5, &mut self.random);
        self.job_offset = 0.5 * self.scene.run_noise * normal(&mut self.random);
    }

    /// The pair at `index` of the order ABBA.
    pub(crate) fn pair(&mut self, index: usize, faults: [Fault; 2]) -> [[f64; METRICS]; 2] {
        let mut runs = [[0.0; METRICS]; 2];
        for side in [index % 2, 1 - index % 2] {
            runs[side] = self.run(faults[side]);
        }
        runs
    }

    pub(crate) fn run(&mut self, fault: Fault) -> [f64; METRICS] {
        let (scene, random) = (self.scene, &mut self.random);
        self.drift = wander(self.drift, 0.9, random);
        let noise = self.job_offset + scene.drift * self.drift + scene.run_noise * normal(random);
        let spike = if random.random_bool(self.spike_chance) { random.random_range(1.2..3.0) } else { 1.0 };
        let level_ms = scene.work_ms * noise.exp() * spike;
        // A rate that differs from run to run makes the count over-dispersed.
        let hitch_chance = scene.hitches_per_run * spike * (0.4 * normal(random)).exp() / FRAMES as f64;
        let mut load = normal(random);
        // Uniform steps of this size keep the load's variance at 1, and cost less than normal ones.
        let reach = (3.0 * (1.0 - scene.frame_correlation.powi(2))).sqrt();
        let work_ms: [f64; FRAMES] = std::array::from_fn(|_| {
            load = scene.frame_correlation * load + reach * (2.0 * random.random::<f64>() - 1.0);
            let is_stalled = random.random::<f64>() < hitch_chance;
            let stall_ms = if is_stalled { 25.0 * (0.5 * normal(random)).exp() } else { 0.0 };
            let work_ms = level_ms * (scene.frame_noise * load).exp() + stall_ms;
            match fault {
                Fault::Slower => work_ms + scene.shift(WORK),
                Fault::Tripled => 3.0 * work_ms,
                Fault::None | Fault::Metric(_) => work_ms,
            }
        });
        let mut snap = |ms: f64| (ms / REFRESH_MS).ceil() * REFRESH_MS + random.random_range(-0.2..0.2);
        let intervals = work_ms.map(|ms| if scene.has_vsync { snap(ms) } else { ms });
        let gpu_ms = 0.8 * scene.work_ms * (0.5 * noise + scene.run_noise * normal(random)).exp() * spike;
        let of_frames = reduce(work_ms, intervals, gpu_ms);
        let others = beside_frames(scene, of_frames[WORK], noise.exp() * spike, random);
        let mut metrics: [f64; METRICS] = [&of_frames[..], &others].concat().try_into().unwrap();
        if let Fault::Metric(metric) = fault {
            let (traits, shift) = (bare_traits(metric), scene.shift(metric));
            let step = if traits.is_count && metrics[metric].fract() == 0.0 { 1.0 } else { traits.step };
            let shift =
                if step > 0.0 { (shift / step + random.random::<f64>()).floor() * step } else { shift };
            metrics[metric] += traits.better.sign() * shift;
        }
        metrics
    }
}

fn reduce(mut work_ms: [f64; FRAMES], mut intervals: [f64; FRAMES], gpu_ms: f64) -> [f64; 16] {
    let jitter = mean(intervals.windows(2).map(|pair| (pair[1] - pair[0]).abs()));
    let percentile = |values: &mut [f64], percent: usize| {
        *values.select_nth_unstable_by(values.len() * percent / 100 - 1, f64::total_cmp).1
    };
    let section = [95, 100].map(|percent| percentile(&mut intervals[..FRAMES / 3], percent));
    let cpu_ms = percentile(&mut work_ms, 95);
    intervals.sort_unstable_by(f64::total_cmp);
    let from_percent = |percent: usize| &intervals[FRAMES * percent / 100 - 1..];
    [
        mean(work_ms.iter().copied()),
        mean(intervals.iter().copied()),
        from_percent(50)[0],
        from_percent(90)[0],
        from_percent(95)[0],
        from_percent(99)[0],
        from_percent(100)[0],
        mean(from_percent(99)[1..].iter().copied()),
        jitter,
        intervals.iter().filter(|&&ms| ms > 1.5 * REFRESH_MS).count() as f64 * HITCH_STEP,
        cpu_ms,
        gpu_ms,
        1.0 - cpu_ms / REFRESH_MS,
        1.0 - gpu_ms / REFRESH_MS,
        section[0],
        section[1],
    ]
}

/// The process's figures, four steady counts, three noisy ones, a job's time, and a count of which more is better.
/// `slowness` is how much longer than usual the host takes for anything in this run.
fn beside_frames(scene: &Scene, work_ms: f64, slowness: f64, random: &mut StdRng) -> [f64; 14] {
    let collections = (0..30).filter(|_| random.random_bool(0.05)).count() as f64;
    let mut varied = |value: f64, deviation: f64| value * (deviation * normal(random)).exp();
    [
        varied(1.6 * work_ms, scene.run_noise),
        slowness * (1.0 + varied(0.3, 0.3)),
        varied(800.0, 0.004),
        varied(1.0, 1.0).ln() * 6.0,
        (varied(600.0, 0.005) / 2.0).round() * 2.0,
        420.0,
        0.0,
        1_250_000.0,
        64.0,
        varied(900.0, 0.04).round(),
        varied(400.0, 0.08).round(),
        collections,
        varied(2.0 * slowness, 0.05),
        varied(120.0 / slowness, 0.02),
    ]
}

/// The next of a series that has unit variance and the given correlation between neighbours.
fn wander(last: f64, correlation: f64, random: &mut StdRng) -> f64 {
    correlation * last + (1.0 - correlation.powi(2)).sqrt() * normal(random)
}

pub(crate) fn normal(random: &mut StdRng) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos()
}

pub(crate) fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

pub(crate) fn percent<T>(items: &[T], is_counted: impl Fn(&T) -> bool) -> f64 {
    100.0 * items.iter().filter(|item| is_counted(item)).count() as f64 / items.len() as f64
}

pub(crate) fn target(what: &str, is_met: bool) -> bool {
    println!("  {what}: {}", if is_met { "met" } else { "MISSED" });
    is_met
}
