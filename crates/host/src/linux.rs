//! A Linux machine, as `/proc`, `/sys`, the display server and the drivers' tools show it.

pub mod capabilities;
mod command;
mod job_user;
mod machine;
mod probes;
mod session;
mod system;
#[cfg(test)]
mod testing;
mod thumbnail;
mod watch;
mod x11;

pub use job_user::JobUser;
pub use machine::Machine;
pub use session::Session;
pub use system::{OWN_PROGRAM, free_mib, host_name, load_average, monotonic_ns};
pub use thumbnail::{NoThumbnail, Thumbnail};
pub use watch::Watch;
