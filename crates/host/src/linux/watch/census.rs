//! Who has used the CPU between two readings of every process.

use std::collections::HashMap;

use pacegate_hardware::timeline::ForeignProgram;
use pacegate_processes::{Process, Processes};

const MAX_NAMED: usize = 5;
/// A process that used less than this before it ended was one of many short-lived ones.
const CAUGHT_SECONDS: f64 = 0.2;
/// Processes that together explain less of a load than this are not its cause.
const BYSTANDER_SHARE: f64 = 0.15;
/// Bounds a walk up the tree, which reused pids could turn into a circle.
const MAX_DEPTH: usize = 64;

pub(super) struct Census {
    by_pid: HashMap<i32, Process>,
    /// The culprits that were named when it was taken.
    named: Vec<ForeignProgram>,
}

impl Census {
    pub(super) fn of(everyone: Vec<Process>) -> Self {
        Self {
            by_pid: everyone.into_iter().map(|process| (process.pid, process)).collect(),
            named: Vec::new(),
        }
    }

    pub(super) fn everyone(&self) -> impl Iterator<Item = &Process> {
        self.by_pid.values()
    }

    /// The CPU-seconds that a process has used since this census.
    pub(super) fn growth_of(&self, process: &Process) -> f64 {
        process.own_seconds - self.entry_of(process).map_or(0.0, |then| then.own_seconds)
    }

    /// The CPU-seconds that these processes and their children are seen to have used since `earlier`.
    pub(super) fn use_since(&self, earlier: &Self, is_wanted: impl Fn(&Process) -> bool) -> f64 {
        let own = self.everyone().filter(|it| is_wanted(it)).map(|process| earlier.growth_of(process));
        own.chain(self.reaped_since(earlier, &is_wanted).into_values().map(|time| time.max(0.0))).sum()
    }

    /// Names those of the foreign processes that used most since `earlier`, none for more than `at_most`.
    pub(super) fn blame(
        &mut self,
        earlier: &Self,
        is_foreign: impl Fn(&Process) -> bool,
        at_most: f64,
        processes: &Processes,
    ) -> Vec<ForeignProgram> {
        let foreign = || self.everyone().filter(|process| is_foreign(process));
        let mut reaped = self.reaped_since(earlier, &is_foreign);
        let heir_of = |gone: &Process| self.heir_of(gone, earlier);
        // The last of a burst belongs to the program that was caught at it, and not to whoever started that.
        let ended = |named: &&ForeignProgram| {
            earlier.by_pid.get(&named.pid).filter(|process| self.entry_of(process).is_none())
        };
        let caught = earlier.named.iter().filter(|named| named.busy_seconds >= CAUGHT_SECONDS);
        let caught: Vec<_> = caught.filter_map(|named| Some((named, heir_of(ended(&named)?)?))).collect();
        let share_of = |&(named, heir): &(&ForeignProgram, i32)| {
            let siblings = caught.iter().filter(|(_, other)| *other == heir).count();
            Some(ForeignProgram {
                busy_seconds: reaped.get(&heir)?.clamp(0.0, at_most) / siblings as f64,
                ..named.clone()
            })
        };
        let mut culprits: Vec<ForeignProgram> = caught.iter().filter_map(share_of).collect();
        reaped.retain(|pid, _| caught.iter().all(|(_, heir)| heir != pid));

        let own = foreign().map(|process| (earlier.growth_of(process), process, false));
        let mut users: Vec<_> =
            own.chain(reaped.iter().map(|(pid, &time)| (time, &self.by_pid[pid], true))).collect();
        users.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (time, process, through_children) in
            users.into_iter().take(MAX_NAMED).filter(|user| user.0 > 0.005)
        {
            let child = through_children
                .then(|| self.busiest_new_descendant(process, earlier, &is_foreign))
                .flatten();
            let child = child.map(|child| processes.culprit(child, 0.0).executable);
            culprits.push(ForeignProgram {
                through_children,
                child,
                ..processes.culprit(process, time.min(at_most))
            });
        }
        if culprits.iter().map(|it| it.busy_seconds).sum::<f64>() < BYSTANDER_SHARE * at_most.min(1.0) {
            culprits.clear();
        }
        self.named.clone_from(&culprits);
        culprits
    }

    /// By pid, what the children that each has reaped used since `earlier`.
    fn reaped_since(&self, earlier: &Self, is_wanted: impl Fn(&Process) -> bool) -> HashMap<i32, f64> {
        let reaped_by =
            |it: &Process| it.reaped_seconds - earlier.entry_of(it).map_or(0.0, |then| then.reaped_seconds);
        let mut reaped: HashMap<i32, f64> = self
            .everyone()
            .filter(|it| is_wanted(it))
            .map(|process| (process.pid, reaped_by(process)))
            .collect();
        for gone in earlier.everyone().filter(|process| self.entry_of(process).is_none()) {
            if let Some(time) = self.heir_of(gone, earlier).and_then(|heir| reaped.get_mut(&heir)) {
                *time -= gone.total_seconds();
            }
        }
        reaped
    }

    fn heir_of(&self, gone: &Process, earlier: &Self) -> Option<i32> {
        earlier.ancestors(gone).find(|it| self.entry_of(it).is_some()).map(|it| it.pid)
    }

    fn entry_of(&self, process: &Process) -> Option<&Process> {
        self.by_pid.get(&process.pid).filter(|entry| entry.is_same_as(process))
    }

    fn ancestors<'a>(&'a self, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        std::iter::successors(Some(process), |child| self.by_pid.get(&child.parent)).skip(1).take(MAX_DEPTH)
    }

    /// The game lies below some foreign processes too, and none of its tree is their child.
    fn busiest_new_descendant(
        &self,
        of: &Process,
        earlier: &Self,
        is_foreign: impl Fn(&Process) -> bool,
    ) -> Option<&Process> {
        let new =
            self.everyone().filter(|process| earlier.entry_of(process).is_none() && is_foreign(process));
        let below = new.filter(|process| {
            self.ancestors(process).take_while(|it| is_foreign(it)).any(|it| it.pid == of.pid)
        });
        below.max_by(|a, b| a.own_seconds.total_cmp(&b.own_seconds).then(a.pid.cmp(&b.pid)))
    }
}
