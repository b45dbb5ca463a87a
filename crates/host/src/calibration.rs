//! Times a fixed workload, in a process of its own so that its memory is not the agent's.
//!
//! Stored calibrations are charted together, so the work of one round must not change.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pacegate_hardware::calibration::{Calibration, Timings};
use pacegate_hardware::profile::{Profile, Rules};

use crate::{JobUser, Machine, OWN_PROGRAM, Session};

/// The hidden subcommand under which the `pacegate` binary calls [`run_workload`].
pub const CALIBRATE_COMMAND: &str = "calibrate";

const CPU_STEPS: u32 = 4_000_000;
/// 128 MiB, which no desktop's cache holds.
const MEMORY_WORDS: usize = 1 << 24;
const MEMORY_STEPS: u32 = 50_000;
const NAPS_PER_ROUND: u32 = 10;
const NAP: Duration = Duration::from_millis(1);
/// A moment of noise should not take a host out of service.
const TRIES: u32 = 3;

#[derive(Debug, Clone)]
pub struct Calibrated {
    /// Nothing, if the workload could not run.
    pub calibration: Option<Calibration>,
    pub failures: Vec<String>,
}

impl Machine {
    pub fn calibrate(&self, rules: &Rules) -> Calibrated {
        let mut calibrated = self.calibrate_once(rules);
        for _ in 1..TRIES {
            if !calibrated.failures.is_empty() {
                calibrated = self.calibrate_once(rules);
            }
        }
        calibrated
    }

    fn calibrate_once(&self, rules: &Rules) -> Calibrated {
        let rounds = if rules.base == Profile::Reference { 100 } else { 20 };
        let patient = Self { patience: self.patience * 8, user: JobUser::default(), ..self.clone() };
        let measured =
            patient.output(&format!("{OWN_PROGRAM} {CALIBRATE_COMMAND} {rounds}")).and_then(|text| {
                serde_json::from_str::<Calibration>(&text)
                    .map_err(|error| format!("its result is unreadable: {error}"))
            });
        let failures = match &measured {
            Ok(calibration) => calibration.failures(rules),
            Err(_) if !rules.enforce => Vec::new(),
            Err(reason) => {
                vec![format!("calibration could not run: {reason}; it needs 128 MiB of free memory")]
            }
        };
        Calibrated { calibration: measured.ok(), failures }
    }
}

pub fn run_workload(rounds: u32) -> Option<Calibration> {
    let memory: Vec<u64> = (0..MEMORY_WORDS as u64).collect();
    let mut timings = Timings::default();
    let mut state = 1;
    for _ in 0..rounds {
        timings.cpu.push(milliseconds(|| (0..CPU_STEPS).for_each(|_| state = scramble(state))));
        // Each address depends on the last value read, so that nothing can be fetched ahead.
        let mut step = |_| state = scramble(state + memory[state as usize % MEMORY_WORDS] % 2);
        timings.memory.push(milliseconds(|| (0..MEMORY_STEPS).for_each(&mut step)));
        black_box(state);
        let lateness = |_| milliseconds(|| std::thread::sleep(NAP)) - NAP.as_secs_f64() * 1000.0;
        timings.wake_lateness.extend((0..NAPS_PER_ROUND).map(lateness));
    }
    timings.presentation_intervals =
        Machine::new(Session::inherited()).refresh_intervals(Duration::from_millis(20) * rounds);
    Calibration::of(timings)
}

fn scramble(state: u64) -> u64 {
    (state ^ (state >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1) >> 1
}

fn milliseconds(mut work: impl FnMut()) -> f64 {
    let started = Instant::now();
    black_box(&mut work as &mut dyn FnMut())();
    started.elapsed().as_secs_f64() * 1000.0
}
