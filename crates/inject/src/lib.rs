//! Measures an unmodified game from inside it, as a Vulkan layer and a GLX and EGL preload.
//!
//! The library only writes [`wire`] records to shared memory. It knows nothing of frames, scenarios or
//! verdicts: the runner makes a trace of the records. As a dependency, this crate is the wire format and
//! the library's bytes. `build.rs` compiles the hooks, under `cfg(preload)`.

#![no_std]

#[cfg(preload)]
mod preload;
pub mod wire;

/// The shared library. Empty on a platform that it does not support.
#[cfg(not(preload))]
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libpacegate_inject.so"));
