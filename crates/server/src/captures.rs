//! The memory that all reading of captures shares.

#[derive(Default)]
pub(crate) struct Captures {}
