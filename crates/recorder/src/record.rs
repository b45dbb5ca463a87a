//! What goes through a ring.

use crate::clock::Clock;
use crate::{Category, Name};

pub(crate) type Words = [u64; 3];
const _: () = assert!(size_of::<Words>() == 24);

/// Some minutes, in ticks.
const MAX_EXTRA: u64 = (1 << 40) - 1;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Record {
    pub kind: Kind,
    pub category: Category,
    pub name: Name,
    /// Since the recorder's start. For a span, its end. In a ring, this and a span's times are still in ticks.
    pub at_ns: u64,
    pub value: u64,
    pub extra: u64,
}

/// Where nothing else is said, `value` is the bits of a float.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// `value` is its length, and `extra` its self time.
    Span,
    /// Of the span that follows. `at_ns` and `value` are its arguments, and `extra` is its entity plus 1.
    Detail,
    /// A frame's start. `value` is the thread's CPU time so far, or 0, and `extra` is the frame's number.
    Frame,
    Event,
    /// `extra` is its entity plus 1.
    Count,
    Input,
    Upload,
    AssetWork,
    Playable,
    /// `value` is the hash.
    StateHash,
    /// `value` is its length, and `extra` its frame's number.
    GpuPass,
    RecordForPlayer,
}

const KINDS: [Kind; 12] = [
    Kind::Span,
    Kind::Detail,
    Kind::Frame,
    Kind::Event,
    Kind::Count,
    Kind::Input,
    Kind::Upload,
    Kind::AssetWork,
    Kind::Playable,
    Kind::StateHash,
    Kind::GpuPass,
    Kind::RecordForPlayer,
];

impl Record {
    #[inline]
    pub(crate) fn new(kind: Kind, name: Name, at_ns: u64, value: u64, extra: u64) -> Self {
        Self { kind, category: Category::Other, name, at_ns, value, extra }
    }

    #[inline]
    pub(crate) fn pack(self) -> Words {
        let small = self.kind as u64 | (self.category as u64) << 4 | u64::from(self.name.0) << 8;
        [self.at_ns, self.value, small | self.extra.min(MAX_EXTRA) << 24]
    }

    pub(crate) fn unpack([at, value, rest]: Words, clock: &Clock) -> Self {
        let (kind, category) = (KINDS[(rest & 0xf) as usize], Category::from_bits((rest >> 4) as u8 & 0xf));
        let [at_ns, value, extra] = match (kind, rest >> 24) {
            (Kind::Span, own) => [at, value, own].map(|ticks| clock.to_ns(ticks)),
            (Kind::Detail, entity) => [at, value, entity],
            (_, extra) => [clock.to_ns(at), value, extra],
        };
        Self { kind, category, name: Name((rest >> 8) as u16), at_ns, value, extra }
    }

    pub(crate) fn number(&self) -> f64 {
        f64::from_bits(self.value)
    }

    pub(crate) fn entity(&self) -> Option<u64> {
        self.extra.checked_sub(1)
    }
}
