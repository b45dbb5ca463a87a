//! The memory through which the kernel hands over one CPU's records.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;

const HEAD: usize = std::mem::offset_of!(perf_event_mmap_page, data_head);
const TAIL: usize = std::mem::offset_of!(perf_event_mmap_page, data_tail);

pub(crate) struct Ring {
    event: OwnedFd,
    /// A page of counters, and then `bytes` of records.
    memory: MmapRaw,
    bytes: usize,
    tail: u64,
    /// The next record, if it runs over the ring's end.
    joined: Vec<u8>,
}

impl Ring {
    pub(crate) fn map(event: OwnedFd, bytes: usize) -> io::Result<Self> {
        let memory = MmapOptions::new().len(rustix::param::page_size() + bytes).map_raw(&event)?;
        Ok(Self { event, memory, bytes, tail: 0, joined: Vec::new() })
    }

    /// The oldest record, with its header.
    pub(crate) fn peek(&mut self) -> Option<&[u8]> {
        if self.counter(HEAD).load(Ordering::Acquire) == self.tail {
            return None;
        }
        let (start, length) = (self.tail as usize % self.bytes, self.next_length());
        if start + length <= self.bytes {
            return Some(self.data(start, length));
        }
        if self.joined.is_empty() {
            let first = self.bytes - start;
            self.joined = [self.data(start, first), self.data(0, length - first)].concat();
        }
        Some(&self.joined)
    }

    /// Gives the room of the record that [`Self::peek`] returned back to the kernel.
    pub(crate) fn pop(&mut self) {
        self.tail += self.next_length() as u64;
        self.joined.clear();
        self.counter(TAIL).store(self.tail, Ordering::Release);
    }

    /// Records are whole words long, so a header never runs over the end.
    fn next_length(&self) -> usize {
        let header = self.data(self.tail as usize % self.bytes, 8);
        u16::from_ne_bytes([header[6], header[7]]).into()
    }

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both counters are aligned words of the first page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.memory.as_mut_ptr().add(offset).cast()) }
    }

    fn data(&self, start: usize, length: usize) -> &[u8] {
        assert!(start + length <= self.bytes);
        let start = self.memory.len() - self.bytes + start;
        // SAFETY: it lies in the mapping, and between the tail and the head, where the kernel does not write.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().add(start), length) }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}
