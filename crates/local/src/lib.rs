//! What a developer runs at a desk, with no database: the viewer, and the tools for AI agents.

mod desk;
pub mod files;
mod game;
pub mod mcp;
mod source;
pub mod viewer;

pub use desk::{Desk, Reading};
pub use source::Source;
