//! Stories of a lab and GitHub, which is a stateful fake reached over HTTP. All else is real.

mod action;
mod branches;
mod deliveries;
mod dispatches;
mod merge_queues;
mod regressions;
mod reporting;
mod setup;
mod supplied;
mod triggers;
mod waiting;
