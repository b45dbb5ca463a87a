//! Heat, throttling, power and pressure, from files that are found once and read in every sample.

use std::path::PathBuf;
use std::time::Duration;

use pacegate_hardware::timeline::{Cause, Condition, Observation, thousandths};
use pacegate_processes::KernelFile;
use rustix::time::{ClockId, clock_gettime};

use super::raise;
use crate::Machine;
use crate::linux::machine::{number_in, value_in};
use crate::text::number;

const CHIPS: [&str; 8] =
    ["coretemp", "k10temp", "zenpower", "cpu_thermal", "amdgpu", "nouveau", "i915", "xe"];
const CPU_THROTTLE_COUNT: &str = "sys/devices/system/cpu/cpu0/thermal_throttle/*_throttle_count";
/// Of i915 and of xe. Their reasons for power capping are left out: a heavier build causes that.
const GPU_THROTTLE_FLAGS: [&str; 4] = [
    "sys/class/drm/card*/gt/gt0/throttle_reason_thermal",
    "sys/class/drm/card*/gt/gt0/throttle_reason_prochot",
    "sys/class/drm/card*/device/tile0/gt0/freq0/throttle/reason_thermal",
    "sys/class/drm/card*/device/tile0/gt0/freq0/throttle/reason_prochot",
];

pub(super) struct Sensors {
    /// Each with the temperature at which its chip holds back, if it states one.
    thermometers: Vec<(KernelFile, Option<f64>)>,
    cpu_throttle_counts: Vec<Counter>,
    gpu_throttle_flags: Vec<KernelFile>,
    /// Empty on a machine without a battery.
    chargers: Vec<KernelFile>,
    pressures: [Counter; 3],
    suspended_for: Duration,
}

struct Counter {
    file: Option<KernelFile>,
    last: Option<f64>,
}

impl Sensors {
    pub(super) fn start(machine: &Machine) -> Self {
        let is = |folder: &PathBuf, name: &str, values: &[&str]| {
            value_in(folder.join(name)).is_some_and(|value| values.contains(&value.as_str()))
        };
        let chips = machine.find("sys/class/hwmon/*").into_iter().filter(|chip| is(chip, "name", &CHIPS));
        // The first two are the package and a core, or a GPU's edge and its hottest spot.
        let thermometers = chips.flat_map(|chip| {
            [1, 2]
                .map(|n| (chip.join(format!("temp{n}_input")), number_in(chip.join(format!("temp{n}_crit")))))
        });
        // A wireless mouse's battery is listed here too.
        let supplies =
            machine.find("sys/class/power_supply/*").into_iter().filter(|it| !is(it, "scope", &["Device"]));
        let (batteries, chargers): (Vec<_>, Vec<_>) =
            supplies.partition(|supply| is(supply, "type", &["Battery"]));
        let chargers = chargers.iter().filter(|_| !batteries.is_empty());
        Self {
            thermometers: thermometers
                .filter_map(|(input, limit)| Some((KernelFile::open(input)?, limit)))
                .collect(),
            cpu_throttle_counts: machine.find(CPU_THROTTLE_COUNT).into_iter().map(Counter::start).collect(),
            gpu_throttle_flags: GPU_THROTTLE_FLAGS
                .iter()
                .flat_map(|pattern| machine.find(pattern))
                .filter_map(KernelFile::open)
                .collect(),
            chargers: chargers.filter_map(|charger| KernelFile::open(charger.join("online"))).collect(),
            pressures: ["cpu", "io", "memory"]
                .map(|name| Counter::start(machine.root.join("proc/pressure").join(name))),
            suspended_for: suspended_for(),
        }
    }

    pub(super) fn observe(&mut self, seen: &mut Observation) {
        let mut is_at_limit = false;
        for (input, limit) in &self.thermometers {
            let Some(millidegrees) = number_of(input).filter(|reading| (1e3..200e3).contains(reading)) else {
                continue;
            };
            raise(&mut seen.sample.celsius, millidegrees / 1000.0);
            is_at_limit |= limit.is_some_and(|limit| limit > 0.0 && millidegrees >= limit);
        }
        let cpu_throttles: f64 = self.cpu_throttle_counts.iter_mut().filter_map(Counter::growth).sum();
        let is_set = |file: &KernelFile| number_of(file).map(|flag| flag > 0.0);
        let is_on_battery =
            !self.chargers.is_empty() && self.chargers.iter().all(|file| is_set(file) == Some(false));
        let before = std::mem::replace(&mut self.suspended_for, suspended_for());
        let conditions = [
            (is_at_limit, Cause::Throttling, "a chip reached its temperature limit"),
            (cpu_throttles > 0.0, Cause::Throttling, "the CPU slowed down to protect itself"),
            (
                self.gpu_throttle_flags.iter().any(|file| is_set(file) == Some(true)),
                Cause::Throttling,
                "the GPU slowed down to protect itself",
            ),
            (is_on_battery, Cause::Power, "the host ran on its battery"),
            (self.suspended_for > before + Duration::from_secs(1), Cause::Power, "the host was suspended"),
        ];
        let holding = conditions.into_iter().filter(|&(holds, ..)| holds);
        seen.conditions.extend(holding.map(|(_, cause, detail)| Condition::new(cause, detail)));

        let sample = &mut seen.sample;
        let microseconds = sample.seconds() * 1e6;
        let percent = |waited: f64| thousandths((waited / microseconds * 100.0).clamp(0.0, 100.0));
        [sample.cpu_pressure_percent, sample.io_pressure_percent, sample.memory_pressure_percent] =
            self.pressures.each_mut().map(|pressure| pressure.growth().map(percent));
    }
}

impl Counter {
    fn start(file: PathBuf) -> Self {
        let mut counter = Self { file: KernelFile::open(file), last: None };
        counter.growth();
        counter
    }

    /// The count is what ends the first line, which suits a pressure file's `total=` too.
    fn growth(&mut self) -> Option<f64> {
        let text = self.file.as_ref()?.text().unwrap_or_default();
        let now = text.lines().next().and_then(|line| number(line.rsplit('=').next()?));
        std::mem::replace(&mut self.last, now).zip(now).map(|(before, now)| now - before)
    }
}

/// Of these two clocks only the first goes on while the machine sleeps.
fn suspended_for() -> Duration {
    let read = |clock| Duration::try_from(clock_gettime(clock)).unwrap_or_default();
    read(ClockId::Boottime).saturating_sub(read(ClockId::Monotonic))
}

fn number_of(file: &KernelFile) -> Option<f64> {
    number(&file.text()?)
}
