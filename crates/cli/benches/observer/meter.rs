//! The CPU time and memory of a lab's own processes, to the nanosecond and the page.

use std::collections::BTreeMap;
use std::time::Duration;

use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;
use procfs_core::FromRead;
use procfs_core::process::{Stat, Status};

use pacegate_testkit::{Lab, read};

const AGENT: &str = "Agent, with its probes";
pub(crate) const SAMPLER: &str = "The sampler of stacks, which has targets of its own";
const SUPERVISORS: &str = "Supervisors";

pub(crate) struct Meter {
    server: i32,
    postgres: i32,
    before: BTreeMap<&'static str, f64>,
}

impl Meter {
    pub(crate) fn start(lab: &Lab) -> Self {
        let postgres =
            read(lab.path("data/postgres/data/postmaster.pid")).lines().next().unwrap().parse().unwrap();
        let mut meter =
            Self { server: lab.daemon.as_ref().unwrap().0.id() as i32, postgres, before: BTreeMap::new() };
        meter.before = meter.totals();
        meter
    }

    /// CPU-seconds since the start, by part.
    pub(crate) fn used(&self) -> Vec<(&'static str, f64)> {
        self.totals().into_iter().map(|(part, seconds)| (part, seconds - self.before[part])).collect()
    }

    pub(crate) fn agent_peak_mib(&self) -> f64 {
        let (_, agent) = self.processes().into_iter().find(|(part, _)| *part == AGENT).unwrap();
        Status::from_file(format!("/proc/{}/status", agent.pid)).unwrap().vmhwm.unwrap() as f64 / 1024.0
    }

    fn totals(&self) -> BTreeMap<&'static str, f64> {
        let mut totals = BTreeMap::new();
        for (part, stat) in self.processes() {
            let own = clock_getcpuclockid(Pid::from_raw(stat.pid)).map_or(0.0, seconds_on);
            // What a supervisor reaps is the game's.
            let reaped = if part == SUPERVISORS { 0 } else { stat.cutime + stat.cstime };
            *totals.entry(part).or_default() +=
                own + reaped as f64 / rustix::param::clock_ticks_per_second() as f64;
        }
        totals
    }

    /// Everything of the lab's but the game and its display, which run below the supervisors.
    fn processes(&self) -> Vec<(&'static str, Stat)> {
        let all: Vec<Stat> =
            pids().into_iter().filter_map(|pid| Stat::from_file(format!("/proc/{pid}/stat")).ok()).collect();
        let agent = all.iter().find(|stat| stat.ppid == self.server && stat.comm == "pacegate").unwrap().pid;
        let part = |stat: &Stat| match stat {
            _ if stat.pid == self.postgres || stat.ppid == self.postgres => Some("Postgres"),
            _ if stat.ppid == agent && stat.comm == "pace-supervisor" => Some(SUPERVISORS),
            _ if stat.ppid == agent && stat.comm == "pace-sampler" => Some(SAMPLER),
            _ if stat.pid == agent || stat.ppid == agent => Some(AGENT),
            _ if stat.pid == self.server || stat.ppid == self.server => Some("Server"),
            _ => None,
        };
        let mut parts: Vec<_> = all.iter().filter_map(|stat| Some((part(stat)?, stat.clone()))).collect();
        parts.sort_by_key(|(_, stat)| stat.pid != agent);
        parts
    }
}

pub(crate) fn pids() -> Vec<i32> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(crate) fn own_thread_seconds() -> f64 {
    seconds_on(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

fn seconds_on(clock: ClockId) -> f64 {
    clock.now().map_or(0.0, |time| Duration::from(time).as_secs_f64())
}
