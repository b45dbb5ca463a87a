//! Foreign CPU: the machine's busy time, less that of the game's tree and of those who work for it.

use pacegate_hardware::profile::Rules;
use pacegate_hardware::timeline::{Cause, Condition, Observation, thousandths};
use pacegate_processes::{Process, Processes};

use super::census::Census;
use super::cpu_clock::CpuClock;
use super::family::Family;
use crate::Machine;

/// Up to here, trying each new pid is cheaper than reading every process.
const MAX_PIDS_TRIED: i32 = 500;
/// A kernel thread that used this much is read in every sample from then on.
const BUSY_KERNEL_THREAD_SECONDS: f64 = 0.05;
/// Less time than this that nobody owns is the rounding of the machine's counters.
const LEAST_LOST_CORES: f64 = 0.05;

pub(super) struct Cpu<'a> {
    pub processes: Processes,
    rules: &'a Rules,
    clock: CpuClock,
    pub game: Family,
    /// CPU-seconds of the game's children that vanished with their time.
    lost_seconds: f64,
    /// Companions and busy kernel threads. Their children are not excused with them.
    excused: Vec<Process>,
    competitors: Vec<Process>,
    /// As it was at the last sample, and at the last reading of the game alone.
    newest_pid: Option<i32>,
    newest_pid_for_game: Option<i32>,
    census: Census,
    /// CPU-seconds since the census that were too few to ask whose they were.
    unexplained: f64,
}

impl<'a> Cpu<'a> {
    pub(super) fn start(
        machine: &Machine,
        rules: &'a Rules,
        everyone: Vec<Process>,
        companions: &[i32],
    ) -> Self {
        let processes = machine.processes();
        // Any process that started while `everyone` was being read is tried again.
        let newest_pid = processes.newest_pid().map(|pid| pid - 8);
        let mut cpu = Self {
            rules,
            game: Family::default(),
            lost_seconds: 0.0,
            excused: everyone.iter().filter(|process| companions.contains(&process.pid)).cloned().collect(),
            competitors: Vec::new(),
            newest_pid,
            newest_pid_for_game: newest_pid,
            census: Census::of(Vec::new()),
            unexplained: 0.0,
            clock: CpuClock::start(machine),
            processes,
        };
        everyone.iter().for_each(|process| cpu.sort_in(process.clone()));
        cpu.census = Census::of(everyone);
        cpu
    }

    pub(super) fn follow(&mut self, pid: i32) {
        self.processes.get(pid).inspect(|process| self.game.add(process));
        self.game.mark_as_ours(pid);
    }

    pub(super) fn excuse(&mut self, pid: i32) {
        self.excused.extend(self.processes.get(pid).map(|process| process.unused()));
    }

    /// Reads the game's tree between two samples.
    pub(super) fn read_game(&mut self) {
        self.game.adopt_from(&newcomers(&mut self.newest_pid_for_game, &self.processes));
        self.game.read(&self.processes);
    }

    /// The game's CPU-seconds so far. Call it right after a reading or a sample.
    pub(super) fn game_seconds(&self) -> f64 {
        self.game.game_seconds(&self.processes) + self.lost_seconds
    }

    pub(super) fn is_foreign(&self, pid: i32) -> bool {
        !self.game.has(pid) && self.excused.iter().all(|process| process.pid != pid)
    }

    /// For a reading that arrives late, and may be of a game that has just ended.
    pub(super) fn was_foreign(&self, pid: i32) -> bool {
        self.is_foreign(pid) && !self.game.had(pid)
    }

    /// Returns the processes that may have started since the last call.
    pub(super) fn observe(&mut self, seen: &mut Observation) -> Vec<i32> {
        let seconds = seen.sample.seconds();
        let machine_use = self.clock.use_in_last(seconds);
        let newcomers = newcomers(&mut self.newest_pid, &self.processes);
        self.newest_pid_for_game = self.newest_pid;
        let mut game = self.game_use(&newcomers);
        let excused = refresh(&mut self.excused, &self.processes).into_iter().zip(&self.excused);
        let excused: f64 =
            excused.filter(|(_, process)| self.clock.counts(process)).map(|(used, _)| used).sum();
        self.report_competitors(seen);

        if let Some(machine_use) = machine_use {
            let mut foreign = (machine_use.by_processes - game - excused).max(0.0);
            // What a game loses must not pile up as unexplained, where it would excuse a later burst.
            if self.game.loses_time || foreign > self.rules.max_foreign_cores / 2.0 * seconds.max(0.5) {
                let everyone = self.processes.all();
                let overlooked = if self.has_overlooked(&everyone) { self.game_use(&everyone) } else { 0.0 };
                game += overlooked;
                let lost;
                (foreign, lost) = self.explain((foreign - overlooked).max(0.0), everyone, seen);
                game += lost;
                self.lost_seconds += if lost > LEAST_LOST_CORES * seconds { lost } else { 0.0 };
            } else {
                self.unexplained += foreign;
            }
            seen.sample.foreign_cores = Some(thousandths(foreign / seconds));
            seen.sample.steal_cores = Some(thousandths(machine_use.stolen / seconds));
        } else {
            seen.conditions
                .push(Condition::new(Cause::Unwatched, "/proc/stat does not show how the CPUs are used"));
        }
        seen.sample.game_cores = Some(thousandths(game / seconds));
        newcomers.iter().map(|process| process.pid).collect()
    }

    /// A process that was still being made when its pid was tried is found only by a census.
    fn has_overlooked(&self, everyone: &[Process]) -> bool {
        everyone.iter().any(|process| self.game.has(process.parent) && !self.game.has(process.pid))
    }

    fn game_use(&mut self, newcomers: &[Process]) -> f64 {
        self.game.adopt_from(newcomers);
        for process in newcomers {
            let since_census = self.census.growth_of(process);
            self.sort_in(Process { own_seconds: process.own_seconds - since_census, ..process.clone() });
        }
        self.game.used(&self.processes)
    }

    fn sort_in(&mut self, process: Process) {
        if !self.is_foreign(process.pid) || self.competitors.iter().any(|known| known.pid == process.pid) {
            return;
        }
        if self.rules.companions.iter().any(|program| self.processes.runs(&process, program)) {
            self.excused.push(process);
        } else if self.rules.competitors.iter().any(|name| process.is_named(name)) {
            self.competitors.push(process);
        }
    }

    /// An idle `make` disturbs nothing.
    fn report_competitors(&mut self, seen: &mut Observation) {
        let used = refresh(&mut self.competitors, &self.processes);
        for (process, used) in self.competitors.iter().zip(used).filter(|&(_, used)| used > 0.0) {
            let culprit = Some(self.processes.culprit(process, used));
            seen.conditions
                .push(Condition { culprit, ..Condition::new(Cause::Competitor, "a competing program ran") });
        }
    }

    /// Names the culprits, and returns what is left of `foreign` without the kernel's threads, which
    /// work for the graphics driver and the disks. Also returns what turns out to be the game's.
    fn explain(&mut self, foreign: f64, everyone: Vec<Process>, seen: &mut Observation) -> (f64, f64) {
        let earlier = std::mem::replace(&mut self.census, Census::of(Vec::new()));
        let mut census = Census::of(everyone);
        let mut kernel = 0.0;
        for thread in census.everyone().filter(|process| process.is_kernel) {
            let used = if self.is_foreign(thread.pid) { earlier.growth_of(thread) } else { 0.0 };
            kernel += if self.clock.counts(thread) { used } else { 0.0 };
            self.excused.extend((used >= BUSY_KERNEL_THREAD_SECONDS).then(|| thread.clone()));
        }
        // The last census may be old, and the kernel's time since then belongs to this sample only in part.
        let unexplained = std::mem::take(&mut self.unexplained);
        let share = foreign / (foreign + unexplained).max(f64::EPSILON);
        let not_the_kernels = (foreign - kernel * share).max(0.0);
        let is_foreign = |process: &Process| !process.is_kernel && self.is_foreign(process.pid);
        // Where the game's children vanish with their time, only what others are seen to use is foreign.
        let foreign = match self.game.loses_time {
            true => (census.use_since(&earlier, is_foreign) - unexplained).clamp(0.0, not_the_kernels),
            false => not_the_kernels,
        };
        seen.cpu_users = census.blame(&earlier, is_foreign, foreign, &self.processes);
        self.census = census;
        (foreign, not_the_kernels - foreign)
    }
}

/// The processes that may have started since `newest_pid` was given out, which it moves on.
fn newcomers(newest_pid: &mut Option<i32>, processes: &Processes) -> Vec<Process> {
    let newest = processes.newest_pid();
    match std::mem::replace(newest_pid, newest).zip(newest) {
        Some((before, now)) if (0..=MAX_PIDS_TRIED).contains(&(now - before)) => {
            (before + 1..=now).filter_map(|pid| processes.get(pid)).collect()
        }
        _ => processes.all(),
    }
}

/// Drops those that have ended, and returns what each of the others has used since it was last read.
fn refresh(followed: &mut Vec<Process>, processes: &Processes) -> Vec<f64> {
    let mut used = Vec::new();
    followed.retain_mut(|process| {
        let now = processes.again(process);
        now.map(|now| used.push(now.own_seconds - std::mem::replace(process, now.clone()).own_seconds))
            .is_some()
    });
    used
}
