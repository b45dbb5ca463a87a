//! How the CPUs that a game may use have spent their time, from `/proc/stat`.

use std::fs;
use std::ops::RangeInclusive;

use pacegate_processes::{KernelFile, Process, seconds};

use crate::Machine;
use crate::text::field;

pub(super) struct CpuClock {
    file: Option<KernelFile>,
    /// In a container these can be fewer than the machine has.
    usable: Vec<RangeInclusive<usize>>,
    last: Option<Spent>,
}

/// In CPU-seconds.
pub(super) struct Use {
    pub by_processes: f64,
    pub stolen: f64,
}

#[derive(Clone, Copy, Default)]
struct Spent {
    cpus: f64,
    all: f64,
    /// Idle, waiting for disks, or serving interrupts, which a game brings on itself.
    without_process: f64,
    stolen: f64,
}

impl CpuClock {
    pub(super) fn start(machine: &Machine) -> Self {
        let status = fs::read_to_string(machine.root.join("proc/self/status")).unwrap_or_default();
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        let usable =
            field(&status, "Cpus_allowed_list").and_then(|list| list.split(',').map(range).collect());
        let usable = usable.unwrap_or(vec![0..=usize::MAX]);
        let mut clock = Self { file: KernelFile::open(machine.root.join("proc/stat")), usable, last: None };
        clock.last = clock.read();
        clock
    }

    /// Nothing, if the counters do not keep time, as in sandboxes that only imitate them.
    pub(super) fn use_in_last(&mut self, seconds: f64) -> Option<Use> {
        let now = self.read();
        let (before, now) = std::mem::replace(&mut self.last, now).zip(now)?;
        let available = seconds * now.cpus;
        if now.cpus != before.cpus || now.all - before.all < available / 2.0 - 0.1 * now.cpus {
            return None;
        }
        // Idle time is exact, where user and system time are sampled at each tick, which a steady frame rate fools.
        let stolen = (now.stolen - before.stolen).max(0.0);
        Some(Use {
            by_processes: available - (now.without_process - before.without_process) - stolen,
            stolen,
        })
    }

    /// Whether the process last ran on a CPU that is counted here. If not, its time must not be subtracted.
    pub(super) fn counts(&self, process: &Process) -> bool {
        self.is_usable(process.last_cpu)
    }

    fn is_usable(&self, cpu: usize) -> bool {
        self.usable.iter().any(|range| range.contains(&cpu))
    }

    fn read(&self) -> Option<Spent> {
        let mut spent = Spent::default();
        for line in self.file.as_ref()?.text()?.lines().map_while(|line| line.strip_prefix("cpu")) {
            let (cpu, counters) = line.split_once(' ')?;
            if !cpu.parse().is_ok_and(|cpu| self.is_usable(cpu)) {
                continue;
            }
            let counters =
                counters.split_whitespace().map(|ticks| ticks.parse::<u64>().ok().map(|n| seconds(n as f64)));
            let [user, nice, system, idle, iowait, irq, softirq, steal, ..] =
                counters.collect::<Option<Vec<_>>>()?[..]
            else {
                return None;
            };
            spent.cpus += 1.0;
            spent.all += user + nice + system + idle + iowait + irq + softirq + steal;
            spent.without_process += idle + iowait + irq + softirq;
            spent.stolen += steal;
        }
        (spent.cpus > 0.0).then_some(spent)
    }
}
