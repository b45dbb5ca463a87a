//! Gives sampled addresses their functions, files and lines.
//!
//! It never knows a job, a frame or the server.

use std::fs::File;
use std::path::{Path, PathBuf};

use pacegate_frames::stacks::Stacks;
use serde::{Deserialize, Serialize};

/// Where to look for a module's debug information, beside the places that the module itself names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Search {
    /// Any file below them that has the module's build id will do.
    pub folders: Vec<PathBuf>,
    /// The addresses of debuginfod servers.
    pub debuginfod: Vec<String>,
}

/// A module's file, as the game loaded it.
pub struct Loaded<'a> {
    pub file: &'a File,
    /// As the game saw it.
    pub path: &'a Path,
    /// Opens a regular file as the game would see it.
    pub open: &'a dyn Fn(&Path) -> Option<File>,
}

/// Replaces the calls of each of the module's locations.
pub fn name_module(_stacks: &mut Stacks, _module: u32, _loaded: &Loaded, _search: &Search) {}

/// The same for generated code, from its process's perf map and jitdump files.
pub fn name_generated(_stacks: &mut Stacks, _module: u32, _files: &[File]) {}
