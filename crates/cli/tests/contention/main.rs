//! Real processes beside a stand-in game. These tests have a program of their own, since any other test would be
//! contention. Those that ask who used the CPUs take turns, and need a machine that is otherwise quiet.

mod desk;
mod disturbances;
mod service;
mod soi;
mod stacks;

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use pacegate_testkit::{Ran, eventually, read};
use rustix::process::{Pid, Signal, kill_process_group};

/// Judges processes only: a hypervisor or a noisy calibration is not these tests' to control.
const PROFILE: &str = "base = 'software'\nenforce = true\nmax_steal_cores = 1e6\nmax_spread_percent = 1e6\n\
                       max_wake_lateness_ms = 1e6\nmax_presentation_spread_ms = 1e6\nmax_start_celsius = 1e6\n";
/// With this too, only a competitor that the test has named can disturb a run, whatever else the machine is doing.
const BLIND: &str = "max_foreign_cores = 1e6\n";
const SPIN: &str = "while :; do :; done";

static MACHINE: RwLock<()> = RwLock::new(());

fn alone() -> RwLockWriteGuard<'static, ()> {
    MACHINE.write().unwrap_or_else(PoisonError::into_inner)
}

fn beside_others() -> RwLockReadGuard<'static, ()> {
    MACHINE.read().unwrap_or_else(PoisonError::into_inner)
}

fn copy_program(from: &str, to: &Path) {
    // A child copies, so that we hold no writable handle when the copy is run.
    assert_eq!(Ran::of(Command::new("cp").arg(from).arg(to)).code, 0);
}

/// A process group that is killed when dropped.
struct Intruder(std::process::Child);

impl Intruder {
    fn start(command: &mut Command) -> Self {
        use std::os::unix::process::CommandExt;
        Self(command.stdin(Stdio::null()).process_group(0).spawn().unwrap())
    }

    fn shell(script: &str) -> Self {
        Self::start(Command::new("sh").args(["-c", script]))
    }

    /// A copy of the shell, which goes by that file's name.
    fn shell_as(file: &Path, script: &str) -> Self {
        copy_program("/bin/sh", file);
        Self::start(Command::new(file).args(["-c", script]))
    }

    /// Returns once it has used this much more CPU time.
    fn work_for(&self, seconds: f64) {
        let used = || {
            let stat = read(format!("/proc/{}/stat", self.0.id()));
            let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
            times.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
        };
        let before = used();
        eventually("the intruder's work", || (used() >= before + seconds).then_some(()));
    }
}

impl Drop for Intruder {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.0), Signal::KILL).ok();
        self.0.wait().ok();
    }
}
