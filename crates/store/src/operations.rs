//! Looking after the lab: its alerts, its gauges and its space.

pub mod alerts;
pub mod deletion;
pub mod gauges;
pub mod retention;
pub mod storage;
