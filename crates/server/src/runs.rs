//! Runs and their captures: judging them as they arrive, and answering questions about them later.

pub(crate) mod budgets;
pub(crate) mod captured;
pub(crate) mod comparing;
pub(crate) mod diffs;
pub(crate) mod judging;
mod screenshots;
mod stacks;
pub(crate) mod uploads;
