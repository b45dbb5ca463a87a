//! Probes, fingerprints and watches this machine. A probe that fails gives an unknown, never a guess.

mod calibration;
pub mod capabilities;
mod command;
mod hush;
mod job_user;
mod kernel_file;
mod machine;
mod nvidia_smi;
mod probes;
mod processes;
pub mod progress;
mod readiness;
mod session;
#[cfg(test)]
mod testing;
mod watch;
mod x11;

pub use calibration::{CALIBRATE_COMMAND, Calibrated, run_workload};
pub use hush::{Chore, Hush, open_lock_file};
pub use job_user::JobUser;
pub use machine::Machine;
pub use readiness::{disk_failure, free_mib, load_average};
pub use session::Session;
pub use watch::{Watch, monotonic_ns};

pub fn host_name() -> Option<String> {
    sysinfo::System::host_name().ok()
}
