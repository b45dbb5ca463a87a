//! What we know about the game's objects, by handle, in memory of a fixed size.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::system;

/// How far from its hash a key may lie.
const REACH: usize = 32;

/// Lookups take no lock. The graphics APIs let only one thread change an object at a time, and the same
/// rule guards its value here. When there is no room, the oldest entry in reach gives way.
pub(super) struct Map<T, const N: usize> {
    entries: [Entry<T>; N],
    inserted: AtomicUsize,
    lock: Lock,
}

#[repr(C)]
struct Entry<T> {
    /// 0 when the entry is free.
    key: AtomicUsize,
    born: AtomicUsize,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: Values are only reached through `get`, whose callers keep to one writer for each key.
unsafe impl<T, const N: usize> Sync for Map<T, N> {}

impl<T, const N: usize> Map<T, N> {
    /// All zeros, so a page of it costs nothing until it is used.
    pub(super) const fn new() -> Self {
        // SAFETY: Zeros are valid for atomics and for `MaybeUninit`.
        unsafe { core::mem::zeroed() }
    }

    fn in_reach(&self, key: usize) -> impl Iterator<Item = &Entry<T>> {
        let home = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        (0..REACH.min(N)).map(move |step| &self.entries[(home + step) % N])
    }

    fn entry(&self, key: usize) -> Option<&Entry<T>> {
        self.in_reach(key).find(|entry| entry.key.load(Acquire) == key).filter(|_| key != 0)
    }

    /// # Safety
    /// While the result is in use, no other thread may write to the value of `key`.
    #[expect(clippy::mut_from_ref)]
    pub(super) unsafe fn get(&self, key: usize) -> Option<&mut T> {
        // SAFETY: A key is set only after its value, and the caller promises the rest.
        self.entry(key).map(|entry| unsafe { (*entry.value.get()).assume_init_mut() })
    }

    pub(super) fn insert(&self, key: usize, value: T) {
        self.lock.hold(|| {
            let age = |entry: &&Entry<T>| entry.born.load(Relaxed);
            let free = || self.in_reach(key).find(|entry| entry.key.load(Relaxed) == 0);
            let Some(entry) = self.entry(key).or_else(free).or_else(|| self.in_reach(key).min_by_key(age))
            else {
                return;
            };
            entry.key.store(0, Relaxed);
            // SAFETY: The lock keeps other inserts out, and lookups skip an entry that has no key.
            unsafe { (*entry.value.get()).write(value) };
            entry.born.store(self.inserted.fetch_add(1, Relaxed), Relaxed);
            entry.key.store(key, Release);
        });
    }

    pub(super) fn remove(&self, key: usize) {
        if let Some(entry) = self.entry(key) {
            entry.key.store(0, Release);
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().map(|entry| entry.key.load(Acquire)).filter(|&key| key != 0)
    }
}

/// For a few instructions' work on a rare path.
pub(super) struct Lock {
    /// The generation of the process that holds it, or 0. So a child is not stuck with its parent's.
    holder: AtomicUsize,
}

/// Goes up in the child of each `fork`.
pub(super) static GENERATION: AtomicUsize = AtomicUsize::new(1);

impl Lock {
    pub(super) const fn new() -> Self {
        Self { holder: AtomicUsize::new(0) }
    }

    pub(super) fn hold<R>(&self, work: impl FnOnce() -> R) -> R {
        let ours = GENERATION.load(Relaxed);
        while self.holder.swap(ours, Acquire) == ours {
            system::yield_now();
        }
        let result = work();
        self.holder.store(0, Release);
        result
    }
}
