//! One thread's records on their way to the collector. Neither side ever waits for the other.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::record::Words;

pub(crate) struct Ring {
    /// A power of two of them.
    slots: Box<[[AtomicU64; 3]]>,
    written: OwnCacheLine,
    read: OwnCacheLine,
    lost: AtomicU64,
}

#[derive(Default)]
#[repr(align(128))]
struct OwnCacheLine(AtomicUsize);

impl Ring {
    pub(crate) fn new(records: usize) -> Self {
        let slots = (0..records.next_power_of_two()).map(|_| Default::default()).collect();
        Self {
            slots,
            written: OwnCacheLine::default(),
            read: OwnCacheLine::default(),
            lost: AtomicU64::new(0),
        }
    }

    /// All of them or none, which counts as one loss. Only the ring's own thread may call it.
    #[inline]
    pub(crate) fn push<const N: usize>(&self, records: [Words; N]) {
        let written = self.written.0.load(Relaxed);
        if written.wrapping_sub(self.read.0.load(Acquire)) + N > self.slots.len() {
            self.lost.fetch_add(1, Relaxed);
            return;
        }
        for (index, record) in records.into_iter().enumerate() {
            self.slot(written.wrapping_add(index))
                .iter()
                .zip(record)
                .for_each(|(slot, word)| slot.store(word, Relaxed));
        }
        self.written.0.store(written.wrapping_add(N), Release);
    }

    /// Returns how many were lost since the last call. Only the collector may call it.
    pub(crate) fn drain(&self, mut each: impl FnMut(Words)) -> u64 {
        let (read, written) = (self.read.0.load(Relaxed), self.written.0.load(Acquire));
        for index in 0..written.wrapping_sub(read) {
            each(self.slot(read.wrapping_add(index)).each_ref().map(|word| word.load(Relaxed)));
        }
        self.read.0.store(written, Release);
        self.lost.swap(0, Relaxed)
    }

    #[inline]
    fn slot(&self, place: usize) -> &[AtomicU64; 3] {
        &self.slots[place & (self.slots.len() - 1)]
    }
}
