//! Probes, fingerprints and watches this machine. A probe that fails gives an unknown, never a guess.
//!
//! All that is Linux's lies in `linux`. Another system needs a module beside it that exports the same names.

mod calibration;
mod linux;
mod nvidia_smi;
mod readiness;
mod text;

pub use calibration::{CALIBRATE_COMMAND, Calibrated, run_workload};
pub use linux::*;
pub use readiness::disk_failure;
