//! Says what owns a capture's time, and what changed between runs. The command line, the pages, the API and the tools for AI agents all
//! get their numbers here. Nothing here touches a file, a clock, SQL or HTTP.

pub mod bisect;
mod blame;
pub mod calls;
pub mod changes;
pub mod diff;
mod explain;
mod explanation;
mod figures;
mod loaded;
mod range;
pub mod shift;
pub mod suggest;
mod trace;
mod traits;
pub mod view;

pub use blame::{Blame, BlameQuery, BlameRow, By, blame};
pub use explain::explain;
pub use explanation::{Explanation, Finding, FindingId, Pointer, SourcePlace, StackEvidence};
pub use figures::ms;
pub use loaded::{CachedFindings, CaptureCache, LoadedCapture};
pub use range::FrameRange;
pub use trace::{Setting, Trace, Track};
pub use traits::{Traits, rank};

/// Raised whenever the same capture could get another explanation or view, so that stored ones are made again.
pub const ANALYSIS_VERSION: i32 = 6;
