//! Watches the machine during a run, by use and not by name. While the machine is quiet, the cost does
//! not depend on the number of processes.

mod census;
mod cpu;
mod cpu_clock;
mod drm;
mod family;
mod game;
mod memory;
mod nvidia;
mod screen;
mod sensors;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::{Observation, Sample, Timeline, excuse_own_mode_changes, thousandths};

use self::{cpu::Cpu, drm::Drm, game::Game, nvidia::Nvidia, screen::Screen, sensors::Sensors};
use crate::{Machine, monotonic_ns};

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Watch<'a> {
    rules: &'a Rules,
    cpu: Cpu<'a>,
    game: Game,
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
            game: Game::new(machine.user.clone()),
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

    /// This process works for us. Its time is neither foreign nor the game's.
    pub fn excuse(&mut self, pid: u32) {
        self.cpu.excuse(pid as i32);
    }

    /// Says how long the game will play at least, which decides how often it is read.
    pub fn expect_play(&mut self, seconds: f64) {
        self.game.playing_seconds = seconds;
    }

    /// Says that the game has started below `root`, which is a process of ours too. From then on, what the game
    /// uses is read. `largest_mib` is the peak of its largest process, once that is known.
    pub fn meter(&mut self, root: Option<u32>, largest_mib: Option<f64>) {
        root.inspect(|&root| self.cpu.game.mark_as_ours(root as i32));
        (self.game.has_started, self.game.largest_mib) = (root.is_some(), largest_mib);
    }

    /// Takes a sample or a reading of the game if one is due, and returns the time until the next.
    pub fn tick(&mut self) -> Duration {
        let now = self.started.elapsed().as_secs_f64();
        // A timer may fire a little early, and that must not cost a second wake-up.
        let is_due = |seconds: f64| seconds - now <= INTERVAL.as_secs_f64() / 20.0;
        if is_due(self.next_sample_seconds()) {
            self.observe(false);
        } else if self.game.due_seconds().is_some_and(is_due) {
            self.cpu.read_game();
            self.game.read(&self.cpu, now);
        }
        let next = self.next_sample_seconds().min(self.game.due_seconds().unwrap_or(f64::MAX));
        Duration::from_secs_f64(next - now)
    }

    /// Call it before the followed process is reaped. The game played for its last `playing_seconds`.
    pub fn finish(mut self, playing_seconds: f64) -> Timeline {
        self.observe(true);
        excuse_own_mode_changes(&mut self.observations, playing_seconds);
        Timeline {
            usage: self.game.finish(),
            ..Timeline::of(&self.observations, self.started_ns, self.rules)
        }
    }

    /// Lets a second pass, and returns all that has been observed.
    pub(crate) fn wait_and_observe(&mut self) -> &[Observation] {
        std::thread::sleep(INTERVAL);
        self.observe(true);
        &self.observations
    }

    fn next_sample_seconds(&self) -> f64 {
        self.watched_seconds() + INTERVAL.as_secs_f64()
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
        self.game.read(&self.cpu, to_seconds);
        let (mut sees_gpu, mut video_memory_mib) = (false, None);
        if let Some(drm) = &mut self.drm {
            video_memory_mib = drm.observe(&mut seen, &self.cpu, newcomers);
            sees_gpu = drm.check().is_ok();
        }
        // Beside a built-in GPU, it is taken to be the one that games use.
        if let Some(nvidia) = &mut self.nvidia {
            sees_gpu = nvidia.observe(&mut seen, &self.cpu, may_start_tools);
            video_memory_mib = nvidia.game_mib.or(video_memory_mib);
        }
        self.game.add_video_memory(video_memory_mib);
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
