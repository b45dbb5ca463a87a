//! Linux's table of processes. This is the one walk of `/proc`, for the watch, the supervisor and the server's git.

mod kernel_file;
mod progress;
mod resident;
mod sharing;
mod table;
pub mod tree;

pub use kernel_file::KernelFile;
pub use progress::{Progress, REMOTE_SILENCE, Work};
pub use resident::Resident;
pub use sharing::{PageSample, Repeated};
pub use table::{Process, Processes, seconds};
