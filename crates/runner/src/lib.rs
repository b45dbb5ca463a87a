//! Carries out a resolved plan on this machine: check out, build, launch, collect.

mod build;
mod capture_file;
mod checkout;
mod confinement;
mod desk;
mod display;
mod evidence;
mod game;
mod handover;
mod incremental;
mod job;
mod launch;
mod lock;
mod manifest;
mod matrix;
mod quiet;
mod recording;
mod secrets;
mod shell;
pub mod standard_of_iron;
mod supervisor;
mod tools;

pub use checkout::Checkout;
pub use confinement::{Confinement, INIT_COMMAND, Policy, Sandbox, UNSHARE_COMMAND, init, unshare};
pub use desk::DeskRecording;
pub use display::Display;
pub use evidence::{Evidence, JOB_LOG, sha256_of, write_json};
pub use handover::Handover;
pub use job::{Job, Observer, Provided, Source, Stage};
pub use lock::MachineLock;
pub use quiet::{Quiet, Settling};
pub use recording::Drawer;
pub use secrets::Secrets;
pub use shell::{Cancel, Halt};
pub use supervisor::{SUPERVISE_COMMAND, supervise};
pub use tools::missing_programs;
