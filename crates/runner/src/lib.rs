//! Carries out a resolved plan on this machine: check out, build, launch, collect. Start at [`Job::run`].
//!
//! It never knows the server or a verdict. What is Linux's lies in `linux`.

mod artifacts;
mod build;
mod cancel;
mod capture_file;
mod cargo_settings;
mod checkout;
mod desk;
mod game;
mod incremental;
mod job;
mod launch;
mod launchable;
mod linux;
mod manifest;
mod matrix;
mod order;
mod outputs;
mod quiet;
mod recording;
mod screenshots;
mod secrets;
mod shell;
pub mod standard_of_iron;
mod steps;
mod tools;

pub use artifacts::{ArtifactFolder, JOB_LOG, sha256_of, write_json};
pub use cancel::{Cancel, Halt};
pub use checkout::Checkout;
pub use desk::DeskRecording;
pub use job::{Fetched, Job, JobSource, Observer, Provided, Stage};
pub use linux::*;
pub use order::{Order, own_environment};
pub use outputs::{BuildStore, Made};
pub use pacegate_symbols::Search;
pub use quiet::{Quiet, Settling};
pub use recording::Drawer;
pub use secrets::Secrets;
pub use shell::Shell;
pub use tools::missing_programs;
