//! Whether the machine is fit to measure at this moment.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Instant;

use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::{Cause, Start, obstacles};

use crate::processes::{Process, Processes};
use crate::{Machine, Watch};

/// A blip does not take a host out of service.
const BLIP_SECONDS: f64 = 4.0;

impl Machine {
    /// Waits until nothing is in the way of a run, or for `seconds`, and returns what still is.
    /// `waiting` is told of the first obstacle once a second.
    pub fn settle(
        &self,
        rules: &Rules,
        start: Start,
        seconds: f64,
        mut waiting: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Vec<String> {
        let (started, mut watch) = (Instant::now(), Watch::start(self, rules));
        loop {
            let obstacles = obstacles(watch.wait_and_observe(), rules, start);
            if obstacles.is_empty()
                || started.elapsed().as_secs_f64() >= seconds
                || waiting(&obstacles[0]).is_break()
            {
                return obstacles;
            }
        }
    }

    /// Why an idle machine should get no job now. Our own work leaves the load average high for minutes.
    pub fn live_failures(&self, rules: &Rules, worked_lately: bool) -> Vec<String> {
        if !rules.enforce {
            return Vec::new();
        }
        let load = load_average().map(|[one, ..]| one);
        let mut failures =
            self.settle(rules, Start::BetweenRuns, BLIP_SECONDS, |_| ControlFlow::Continue(()));
        let processes = Processes::of(self);
        let mut competitors = processes.all();
        competitors.retain(|process| rules.competitors.iter().any(|name| process.is_named(name)));
        failures.extend(competitors.first().map(|process| {
            format!(
                "a competing program is running: {}; {}",
                processes.culprit(process, 0.0),
                Cause::Competitor.remedy()
            )
        }));
        failures.extend(rules.load_failure(load).filter(|_| !worked_lately));
        failures
    }

    /// The pid and the file name of each process whose executable has one of these names, busy or not.
    pub fn running(&self, names: &[&str]) -> Vec<(i32, String)> {
        let processes = Processes::of(self);
        let named = |process: Process| {
            let name = processes.executable(process.pid)?.rsplit('/').next()?.to_owned();
            names.contains(&name.as_str()).then_some((process.pid, name))
        };
        processes.all().into_iter().filter_map(named).collect()
    }
}

/// Over one, five and fifteen minutes.
pub fn load_average() -> Option<[f64; 3]> {
    sysinfo::System::load_average().ok().map(|load| [load.one, load.five, load.fifteen])
}

/// What an ordinary user may still write there.
pub fn free_mib(folder: &Path) -> Result<f64, String> {
    let disk = rustix::fs::statvfs(folder).map_err(|error| error.to_string())?;
    // Some file systems have no fixed number of inodes, and report 0.
    let has_inodes = disk.f_files == 0 || disk.f_favail > 0;
    Ok(if has_inodes { disk.f_bavail as f64 * disk.f_frsize as f64 / f64::from(1 << 20) } else { 0.0 })
}

pub fn disk_failure(rules: &Rules, folder: &Path) -> Option<String> {
    rules.disk_failure(&folder.display().to_string(), free_mib(folder))
}
