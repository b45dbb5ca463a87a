//! The kinds of work.

/// The kind of work that a span is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Category {
    /// None of the others.
    #[default]
    Other,
    /// Game logic.
    Script,
    /// Collision and movement.
    Physics,
    /// Preparing and submitting draws.
    Render,
    /// Work on the GPU.
    Gpu,
    /// Waiting for the display, a lock or another thread.
    Wait,
}

impl Category {
    pub(crate) const ALL: [Self; 6] =
        [Self::Other, Self::Script, Self::Physics, Self::Render, Self::Gpu, Self::Wait];

    /// In the order of their declaration. Any other number is `Other`.
    #[inline]
    pub fn from_bits(bits: u8) -> Self {
        Self::ALL.get(usize::from(bits)).copied().unwrap_or_default()
    }

    /// As a trace spells it.
    pub fn as_str(self) -> &'static str {
        ["other", "script", "physics", "render", "gpu", "wait"][self as usize]
    }
}
