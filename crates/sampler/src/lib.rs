//! Samples the stacks of a tree of processes from outside, with Linux's perf events. Start at [`Sampler::attach`].
//!
//! It never knows a job or a verdict, and no stack's contents outlive its unwinding.

mod cut;
mod events;
mod frame_thread;
mod governor;
mod modules;
mod processes;
mod record;
mod ring;
mod sampled;
mod sampler;
mod spool;
mod tail_calls;
mod threads;
mod tidy;

pub use cut::Frames;
pub use events::probe;
pub use sampled::Sampled;
pub use sampler::Sampler;

/// The CPU time between two samples of a thread. It shares no beat with common frame rates.
const INTERVAL_NS: u64 = 2_470_000;
