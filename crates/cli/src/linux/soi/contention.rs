//! Who else is at work, in the terms of the game's scripts.

use std::collections::BTreeSet;
use std::time::Duration;

use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::{Cause, Timeline};
use pacegate_host::{Machine, Watch};
use pacegate_soi::Competitor;

/// It starts the scripts themselves, and so counts only when it is busy.
const MAY_IDLE: &str = "make";

#[derive(Default)]
pub(super) struct Contention {
    pub competitors: BTreeSet<Competitor>,
    /// What other programs did, including those that could not be named.
    pub accounts: Vec<String>,
    /// Such as throttling or a locked screen.
    pub other_disturbances: Vec<String>,
}

impl Contention {
    pub(super) fn is_contended(&self) -> bool {
        !self.competitors.is_empty() || !self.accounts.is_empty()
    }

    /// A second game or a compiler counts even while it waits.
    pub(super) fn add_by_name(&mut self, machine: &Machine, rules: &Rules) {
        let names: Vec<&str> =
            rules.competitors.iter().map(String::as_str).filter(|&name| name != MAY_IDLE).collect();
        self.competitors.extend(
            machine.running(&names).into_iter().map(|(pid, executable)| Competitor { pid, executable }),
        );
    }

    /// Takes a second.
    pub(super) fn add_by_use(&mut self, machine: &Machine, rules: &Rules) {
        let watch = Watch::start(machine, rules);
        std::thread::sleep(Duration::from_secs(1));
        self.add(&watch.finish(1.0));
        self.other_disturbances.clear();
    }

    pub(super) fn add(&mut self, timeline: &Timeline) {
        for disturbance in &timeline.disturbances {
            if !matches!(disturbance.cause, Cause::ForeignCpu | Cause::ForeignGpu | Cause::Competitor) {
                self.other_disturbances.push(timeline.tell(disturbance));
                continue;
            }
            self.accounts.push(disturbance.to_string());
            self.competitors.extend(disturbance.culprits.iter().map(|culprit| {
                let path = culprit.program().split(" as ").next().unwrap_or_default();
                Competitor {
                    pid: culprit.pid,
                    executable: path.rsplit('/').next().unwrap_or(path).to_owned(),
                }
            }));
        }
    }
}
