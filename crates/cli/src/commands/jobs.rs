//! The commands that have the lab measure, and follow what comes of it.

pub(crate) mod bisect;
pub(crate) mod compare;
mod describe;
pub(crate) mod job;
pub(crate) mod regression;
pub(crate) mod submit;
mod wait;
