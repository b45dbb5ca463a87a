//! Real processes beside a stand-in game. These tests have a program of their own and take turns, since
//! any other would be contention.

mod desk;
mod disturbances;
mod faults;
mod hunt;
mod service;
mod soi;
#[allow(dead_code, unused_imports, reason = "shared with the other stories")]
#[path = "../support/mod.rs"]
mod support;

use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal, kill_process_group};

/// Judges processes only: a hypervisor or a noisy calibration is not these tests' to control.
const PROFILE: &str = "base = 'software'\nenforce = true\nmax_steal_cores = 1e6\nmax_spread_percent = 1e6\n\
                       max_wake_lateness_ms = 1e6\nmax_presentation_spread_ms = 1e6\nmax_start_celsius = 1e6\n";
const SPIN: &str = "while :; do :; done";

fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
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
}

impl Drop for Intruder {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.0), Signal::KILL).ok();
        self.0.wait().ok();
    }
}
