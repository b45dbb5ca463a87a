//! What the binary's tests and benchmarks share. Start at [`Lab`].
//!
//! It depends on the server, so the crates below that keep their own fixtures.

mod browser;
pub mod build_store;
mod checks;
pub mod figures;
pub mod forest_walk;
pub mod games;
pub mod github;
pub mod gitlab;
pub mod known_usage;
mod lab;
mod process;
mod repo;
mod slack;
pub mod soak;
pub mod soi;
pub mod studio;
mod valve;

pub use browser::Browser;
pub use checks::{answer_of, assert_has, each, eventually, lines, read, scrubbed, test_data};
pub use lab::{Database, Lab, WEBHOOK_SECRET};
pub use process::{Process, Ran, binary, is_alive, is_root, kill, pacegate, supervisor_of};
pub use repo::{CONFIG, Repo, SMOOTH, STUTTERING};
pub use slack::Slack;
pub use valve::Valve;
