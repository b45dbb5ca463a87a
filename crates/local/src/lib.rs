//! What a developer runs at a desk, with no database: the viewer, diffs, and the tools for AI agents.

pub mod config;
mod desk;
mod diff;
pub mod files;
mod game;
pub mod mcp;
pub mod measured;
mod replay;
mod screenshots;
mod source;
pub mod viewer;

pub use desk::{Desk, Reading};
pub use replay::Replay;
pub use source::Source;
