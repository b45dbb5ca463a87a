//! What the game itself uses: CPU time, memory and video memory.

use pacegate_hardware::timeline::Usage;

use super::cpu::Cpu;
use super::memory::Memory;
use crate::JobUser;

/// A game's first seconds are read more often. They hold the whole of a short run.
const EARLY_SECONDS: f64 = 15.0;
const EARLY_INTERVAL_SECONDS: f64 = 0.25;
/// A run of this length has readings enough without them.
const LONG_RUN_SECONDS: f64 = 30.0;

#[derive(Default)]
pub(super) struct Game {
    /// Until then, our own processes cannot be told from the game's.
    pub has_started: bool,
    /// The peak of its largest process, which the kernel tells once they have all ended.
    pub largest_mib: Option<f64>,
    /// The least that it will play for.
    pub playing_seconds: f64,
    read_at_seconds: f64,
    memory: Memory,
    readings: Vec<Usage>,
}

impl Game {
    pub(super) fn new(user: JobUser) -> Self {
        Self { memory: Memory::new(user), ..Self::default() }
    }

    /// When it wants a reading, if that is more often than the host's samples give it one.
    pub(super) fn due_seconds(&self) -> Option<f64> {
        (self.read_at_seconds < EARLY_SECONDS && self.playing_seconds < LONG_RUN_SECONDS)
            .then_some(self.read_at_seconds + EARLY_INTERVAL_SECONDS)
    }

    /// `cpu` must just have read the tree.
    pub(super) fn read(&mut self, cpu: &Cpu, seconds: f64) {
        self.read_at_seconds = seconds;
        if self.has_started {
            let mut reading = Usage { seconds, cpu_seconds: cpu.game_seconds().max(0.0), ..Usage::default() };
            self.memory.read(&cpu.game.game(), &cpu.processes, &mut reading);
            self.readings.push(reading);
        }
    }

    /// Adds it to the last reading.
    pub(super) fn add_video_memory(&mut self, mib: Option<f64>) {
        if let Some(last) = self.readings.last_mut() {
            last.video_memory_mib = mib.filter(|&mib| mib > 0.0);
        }
    }

    pub(super) fn finish(mut self) -> Vec<Usage> {
        if let Some(last) = self.readings.last_mut() {
            last.spike_mib =
                self.largest_mib.and_then(|mib| self.memory.missed_peak_mib(mib)).or(last.spike_mib);
        }
        if self.memory.is_doubtful {
            self.readings
                .iter_mut()
                .for_each(|reading| (reading.memory_mib, reading.spike_mib) = (None, None));
        }
        Usage::thinned(&self.readings)
    }
}
