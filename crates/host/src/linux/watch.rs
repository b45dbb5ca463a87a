//! Watches the machine during a run, by use and not by name. While the machine is quiet, the cost does
//! not depend on the number of processes.

mod census;
mod cpu;
mod cpu_clock;
mod drm;
mod family;
mod nvidia;
mod screen;
mod sensors;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::{Observation, Sample, Timeline, excuse_own_mode_changes, thousandths};

use self::{cpu::Cpu, drm::Drm, nvidia::Nvidia, screen::Screen, sensors::Sensors};
use crate::{Machine, monotonic_ns};

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Watch<'a> {
    rules: &'a Rules,
    cpu: Cpu<'a>,
    drm: Option<Drm>,
    nvidia: Option<Nvidia<'a>>,
    sensors: Sensors,
    screen: Screen<'a>,
    started: Instant,
    started_ns: u64,
    observations: Vec<Observation>,
}

impl<'a> Watch<'a> {
    /// Does what is costly now, before the game starts.
    pub fn start(machine: &'a Machine, rules: &'a Rules) -> Self {
        let (screen, mut companions) = Screen::open(machine);
        let nvidia = Nvidia::start(machine, rules);
        companions.extend(nvidia.iter().flat_map(Nvidia::pids));
        let everyone = machine.processes().all();
        Self {
            rules,
            drm: Drm::start(machine, &everyone),
            sensors: Sensors::start(machine),
            cpu: Cpu::start(machine, rules, everyone, &companions),
            nvidia,
            screen,
            started: Instant::now(),
            started_ns: monotonic_ns(),
            observations: Vec::new(),
        }
    }

    /// Everything that this process starts, however deep, is the game. It must adopt their orphans.
    pub fn follow(&mut self, pid: u32) {
        self.cpu.follow(pid as i32);
    }

    /// Takes a sample if one is due, and returns the time until the next.
    pub fn tick(&mut self) -> Duration {
        let due = Duration::from_secs_f64(self.watched_seconds()) + INTERVAL;
        match due.saturating_sub(self.started.elapsed()) {
            // A timer may fire a little early, and that must not cost a second wake-up.
            left if left > INTERVAL / 20 => left,
            _ => {
                self.observe(false);
                INTERVAL
            }
        }
    }

    /// Call it before the followed process is reaped. The game played for its last `playing_seconds`.
    pub fn finish(mut self, playing_seconds: f64) -> Timeline {
        self.observe(true);
        excuse_own_mode_changes(&mut self.observations, playing_seconds);
        Timeline::of(&self.observations, self.started_ns, self.rules)
    }

    /// Lets a second pass, and returns all that has been observed.
    pub(crate) fn wait_and_observe(&mut self) -> &[Observation] {
        std::thread::sleep(INTERVAL);
        self.observe(true);
        &self.observations
    }

    fn watched_seconds(&self) -> f64 {
        self.observations.last().map_or(0.0, |last| last.sample.to_seconds)
    }

    fn observe(&mut self, may_start_tools: bool) {
        self.observe_until(thousandths(self.started.elapsed().as_secs_f64()), may_start_tools);
    }

    /// Tools are never started while a game runs.
    fn observe_until(&mut self, to_seconds: f64, may_start_tools: bool) {
        let from_seconds = self.watched_seconds();
        let sample =
            Sample { from_seconds, to_seconds: to_seconds.max(from_seconds + 0.001), ..Sample::default() };
        let mut seen = Observation { sample, ..Observation::default() };
        let newcomers = self.cpu.observe(&mut seen);
        let mut sees_gpu = false;
        if let Some(drm) = &mut self.drm {
            drm.observe(&mut seen, &self.cpu, newcomers);
            sees_gpu = drm.check().is_ok();
        }
        // Beside a built-in GPU, it is taken to be the one that games use.
        if let Some(nvidia) = &mut self.nvidia {
            sees_gpu = nvidia.observe(&mut seen, &self.cpu, may_start_tools);
        }
        // A part of the load that is too much by itself stands. Any less says nothing of the whole.
        let is_raised = |percent: f64| percent > self.rules.quiet_gpu_percent();
        seen.sample.foreign_gpu_percent.take_if(|percent| !sees_gpu && !is_raised(*percent));
        self.sensors.observe(&mut seen);
        self.screen.observe(&mut seen, may_start_tools);
        self.observations.push(seen);
    }
}

/// What shows other programs' use of the GPU that has this renderer, or why nothing does.
pub(crate) fn gpu_source(machine: &Machine, renderer: &str) -> Result<String, String> {
    if machine.has_nvidia_driver() && renderer.to_lowercase().contains("nvidia") {
        return nvidia::check(machine).map(|()| "nvidia-smi pmon".to_owned());
    }
    let drm = Drm::start(machine, &machine.processes().all()).ok_or("there is no /dev/dri")?;
    drm.check()?;
    Ok("DRM fdinfo".to_owned())
}

/// Keeps the higher of two sources' readings.
fn raise(reading: &mut Option<f64>, value: f64) {
    *reading = Some(thousandths(reading.map_or(value, |other| other.max(value))));
}
