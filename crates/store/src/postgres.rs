//! What is done with Postgres's own programs: the private cluster, and backups.

pub mod backup;
pub mod cluster;
pub mod programs;
