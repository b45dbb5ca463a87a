//! A flight recorder for games. It is cheap enough to leave on, names what ran in each frame, and saves the
//! evidence by itself when a frame spikes. What it writes, `pacegate judge` reads.
//!
//! ```
//! use pacegate_recorder::{Category, Config, Recorder, name, span};
//!
//! let recorder = Recorder::start(Config::new().preset("high"));
//! pacegate_recorder::playable();
//! for _ in 0..3 {
//!     pacegate_recorder::frame();
//!     {
//!         let _span = span!("path search", Category::Script).entity(7);
//!         // The game's work goes here.
//!     }
//!     pacegate_recorder::count(name!("draws"), 120.0);
//! }
//! recorder.finish();
//! ```
//!
//! The free functions work on any thread, and do nothing while no [`Recorder`] runs. Each puts a record of 24
//! bytes into its thread's own ring, which is made on that thread's first call; after that they neither
//! allocate nor wait. One background thread makes frames of the records, and does all the writing. If it falls
//! behind, records are dropped and counted, and the trace says so.
//!
//! | Feature | Effect |
//! |---|---|
//! | `off` | Compiles it all out |
//! | `tracing` | Adds `Layer`, which records the spans of the `tracing` crate |

mod category;
mod clock;
mod collector;
mod config;
mod endpoint;
#[cfg(feature = "tracing")]
mod layer;
mod marks;
mod name;
mod record;
mod recorder;
mod ring;
mod session;
mod span;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use category::Category;
pub use config::{Config, Scene};
#[cfg(feature = "tracing")]
pub use layer::Layer;
pub use marks::*;
pub use name::Name;
pub use recorder::Recorder;
pub use session::Status;
pub use span::Span;

/// False with the `off` feature.
pub const IS_COMPILED_IN: bool = !cfg!(feature = "off");

/// A panic elsewhere is no reason for the recorder to bring the game down.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
