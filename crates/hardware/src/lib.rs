//! What a host is, what it must be, and what it did during a run.
//!
//! These are values and rules only. `pacegate-host` is what reads them from a machine.

pub mod calibration;
pub mod fingerprint;
pub mod needs;
pub mod profile;
pub mod timeline;
