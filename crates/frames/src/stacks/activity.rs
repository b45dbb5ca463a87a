//! The kinds of thing that a thread can be doing.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    Computing,
    CompilingShader,
    Uploading,
    /// In the graphics driver, at anything else.
    Driver,
    ReadingFile,
    WritingFile,
    Sleeping,
    /// Page faults and allocation.
    Memory,
    /// Or for the display.
    WaitingForGpu,
    Preempted,
    /// For a lock, or for another thread's work.
    WaitingForThread,
    /// For anything else, such as a socket or a child process.
    Waiting,
}

impl Activity {
    /// Worded to follow "it is".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Computing => "computing",
            Self::CompilingShader => "compiling a shader",
            Self::Uploading => "uploading to the GPU",
            Self::Driver => "working in the graphics driver",
            Self::ReadingFile => "reading a file",
            Self::WritingFile => "writing a file",
            Self::Sleeping => "sleeping",
            Self::Memory => "allocating memory and taking page faults",
            Self::WaitingForGpu => "waiting for the GPU",
            Self::Preempted => "preempted",
            Self::WaitingForThread => "waiting for a lock or a worker",
            Self::Waiting => "waiting",
        }
    }
}
