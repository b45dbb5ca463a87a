//! Whether the machine is fit to measure at this moment.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Instant;

use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::{Cause, Start, obstacles};

use crate::{Machine, Watch, free_mib, load_average};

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
        failures.extend(self.competitor(rules).map(|culprit| {
            format!("a competing program is running: {culprit}; {}", Cause::Competitor.remedy())
        }));
        failures.extend(rules.load_failure(load).filter(|_| !worked_lately));
        failures
    }
}

pub fn disk_failure(rules: &Rules, folder: &Path) -> Option<String> {
    rules.disk_failure(&folder.display().to_string(), free_mib(folder))
}
