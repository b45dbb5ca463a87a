//! The commands that read captures.

pub(crate) mod changes;
pub(crate) mod convert;
pub(crate) mod diff;
pub(crate) mod explain;
pub(crate) mod files;
pub(crate) mod judge;
pub(crate) mod upload;
pub(crate) mod view;
