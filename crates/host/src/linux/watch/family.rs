//! The CPU time of a process tree whose members come and go.

use std::collections::{HashMap, HashSet};

use pacegate_processes::{Process, Processes};

/// More than the rounding of the kernel's counts.
const LOST_SECONDS: f64 = 0.025;

#[derive(Default)]
pub(super) struct Family {
    /// Each as it was last read. Parents come before their children.
    members: Vec<Process>,
    pids: HashSet<i32>,
    departed: HashSet<i32>,
    /// Our own members, each with its own CPU-seconds as they were last read.
    ours: HashMap<i32, f64>,
    /// The CPU-seconds of all members, and those of them that `used` has returned.
    total_seconds: f64,
    returned_seconds: f64,
    /// Some member's children end without their time being credited to it, so `used` is too low.
    pub loses_time: bool,
}

impl Family {
    pub(super) fn has(&self, pid: i32) -> bool {
        self.pids.contains(&pid)
    }

    pub(super) fn had(&self, pid: i32) -> bool {
        self.departed.contains(&pid)
    }

    pub(super) fn add(&mut self, process: &Process) {
        if self.pids.insert(process.pid) {
            self.members.push(process.unused());
        }
    }

    pub(super) fn adopt_from(&mut self, candidates: &[Process]) {
        let mut children: HashMap<i32, Vec<&Process>> = HashMap::new();
        candidates.iter().for_each(|process| children.entry(process.parent).or_default().push(process));
        let mut place = 0;
        while let Some(parent) = self.members.get(place).map(|member| member.pid) {
            children.remove(&parent).into_iter().flatten().for_each(|child| self.add(child));
            place += 1;
        }
    }

    /// Marks a member that only starts and reaps the game.
    pub(super) fn mark_as_ours(&mut self, pid: i32) {
        self.ours.entry(pid).or_default();
    }

    /// The living members that are not ours. Parents come before their children.
    pub(super) fn game(&self) -> Vec<&Process> {
        self.members.iter().filter(|member| !self.ours.contains_key(&member.pid)).collect()
    }

    /// The CPU-seconds of all members that are not ours, living or not. Call it right after a reading.
    pub(super) fn game_seconds(&self, processes: &Processes) -> f64 {
        let unrounded = |member: &&Process| Some(processes.exact_seconds(member.pid)? - member.own_seconds);
        self.total_seconds - self.ours.values().sum::<f64>()
            + self.game().iter().filter_map(unrounded).sum::<f64>()
    }

    /// The CPU-seconds used since the last call.
    pub(super) fn used(&mut self, processes: &Processes) -> f64 {
        self.read(processes);
        self.total_seconds - std::mem::replace(&mut self.returned_seconds, self.total_seconds)
    }

    pub(super) fn read(&mut self, processes: &Processes) {
        // When a child is reaped, its time moves to its parent. If that happens between our reading the
        // two, the time would seem to be nobody's, so the living are read again.
        let mut left_with = 0.0;
        let now = loop {
            let mut now = Vec::new();
            let count = self.members.len();
            self.members.retain(|member| {
                let is_alive = processes.again(member).map(|read| now.push(read)).is_some();
                if !is_alive {
                    left_with += member.total_seconds();
                    self.pids.remove(&member.pid);
                    self.departed.insert(member.pid);
                }
                is_alive
            });
            if self.members.len() == count {
                break now;
            }
        };
        let growth = |read: fn(&Process) -> f64| {
            now.iter().map(read).sum::<f64>() - self.members.iter().map(read).sum::<f64>()
        };
        let inherited = growth(|it| it.reaped_seconds) - left_with;
        // `SA_NOCLDWAIT` does the same as ignoring SIGCHLD, and shows only in its effect.
        self.loses_time |= inherited < -LOST_SECONDS || now.iter().any(|member| member.ignores_children);
        self.total_seconds += growth(|it| it.own_seconds) + inherited.max(0.0);
        for member in &now {
            self.ours.entry(member.pid).and_modify(|seconds| *seconds = member.own_seconds);
        }
        self.members = now;
    }
}
