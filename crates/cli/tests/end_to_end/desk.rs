//! Stories with no server.

mod commands;
pub(crate) mod diffs;
mod faults;
mod field_cases;
mod memory;
mod soi_commands;
mod unmodified;
