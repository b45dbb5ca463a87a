//! How work is stopped from outside.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A switch that another thread or a signal handler can throw.
#[derive(Debug, Clone, Default)]
pub struct Cancel(pub Arc<AtomicBool>);

/// The error of work that stopped through no fault of the commit.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Halt {
    #[error("cancelled")]
    Cancelled,
    /// The host broke down, changed or no longer qualifies.
    #[error("{0}")]
    Interrupted(String),
    /// The host would not stay quiet.
    #[error("the host stayed disturbed: {0}")]
    Disturbed(String),
}

impl Cancel {
    pub fn trigger(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn check(&self) -> Result<(), Halt> {
        if self.0.load(Ordering::SeqCst) { Err(Halt::Cancelled) } else { Ok(()) }
    }
}
