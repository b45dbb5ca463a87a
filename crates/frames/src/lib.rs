//! Captures in memory, the table of metrics, budgets and the gate.
//!
//! It never knows a file, a clock, SQL, HTTP or where a capture came from.

pub mod budget;
pub mod capture;
pub mod category;
pub mod choices;
pub mod detail;
pub mod envelope;
pub mod gate;
pub mod measurements;
pub mod metric;
pub mod mutex;
pub mod outcome;
pub mod reason;
pub mod reported;
pub mod require;
pub mod sampling;
pub mod screenshot_note;
pub mod stacks;
pub mod statistics;
pub mod text;
pub mod validation;
