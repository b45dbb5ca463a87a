//! What a job needs of Linux. The rest of the crate uses only the names that are exported here, so another
//! system needs a module beside this one that exports the same.

mod confinement;
mod display;
mod handover;
mod inject;
mod loading;
mod lock;
mod mangohud;
mod sampling;
mod sandbox;
mod supervisor;
mod tree;

pub use confinement::{Confinement, Policy};
pub use display::Display;
pub use handover::Handover;
pub(crate) use handover::{copy_repository, make_readable, publish};
pub(crate) use inject::Injection;
pub(crate) use loading::Loading;
pub use lock::MachineLock;
pub(crate) use mangohud::Mangohud;
/// Writes out all that is waiting for a file's disk.
pub(crate) use rustix::fs::syncfs as flush_disk_of;
pub(crate) use sampling::{Account, Closing, Sampler};
pub use sampling::{Effort, SAMPLE_COMMAND, probe_sampling, sample};
pub(crate) use sandbox::{Access, COMPLAINT_BYTES};
pub use sandbox::{INIT_COMMAND, Sandbox, UNSHARE_COMMAND, init, unshare};
pub(crate) use supervisor::{News, Supervised};
pub use supervisor::{SUPERVISE_COMMAND, supervise};
