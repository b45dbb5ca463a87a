//! Stories of a lab and GitHub, which is a stateful fake reached over HTTP. All else is real.

mod action;
mod deliveries;
mod dispatches;
mod fake;
mod regressions;
mod reporting;
mod setup;
mod soak;
mod studio;
#[allow(dead_code, unused_imports, reason = "shared with other tests")]
#[path = "../support/mod.rs"]
mod support;
mod triggers;
mod waiting;
