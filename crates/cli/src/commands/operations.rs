//! The commands for the lab's operators: access, hosts and storage.

pub(crate) mod access;
pub(crate) mod host;
pub(crate) mod storage;
