//! Writes records to this process's ring. The memory is a shared file's, so a crash loses none of them.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, fence};

use super::map::Lock;
use super::settings;
use super::system::{self, Buffer, number, syscall};
use crate::wire::{FILE_BYTES, Record, SLOT_WORDS, SLOTS, Text, Topic, header};

#[repr(C)]
struct Ring {
    header: [AtomicU64; SLOT_WORDS],
    slots: [[AtomicU64; SLOT_WORDS]; SLOTS],
}

static RING: AtomicPtr<Ring> = AtomicPtr::new(null_mut());
/// The process that tried to open the ring, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);
static OPENING: Lock = Lock::new();
static STEPPED_ASIDE: AtomicBool = AtomicBool::new(false);

fn mapped() -> Option<&'static Ring> {
    // SAFETY: The pointer is null, or a mapping of the right size that is never unmapped.
    unsafe { RING.load(Acquire).as_ref() }
}

/// Whether we are measuring. The first call makes the ring, so a process that never draws has none.
pub(super) fn is_open() -> bool {
    if OWNER.load(Acquire) == 0 {
        open();
    }
    mapped().is_some() && !STEPPED_ASIDE.load(Relaxed)
}

pub(super) fn write(record: &Record) {
    if let Some(ring) = is_open().then(mapped).flatten() {
        ring.write(record);
    }
}

pub(super) fn state(topic: Topic, window: usize, text: &[u8]) {
    write(&Record::Fact { topic, window: window as u64, text: Text::new(text) });
}

/// Stops measuring, and leaves the game to run on.
#[cold]
pub(super) fn step_aside(reason: &str) {
    state(Topic::Fault, 0, reason.as_bytes());
    STEPPED_ASIDE.store(true, Relaxed);
}

pub(super) fn mark_exit(code: i32) {
    // The child of a `vfork` shares our memory, and its exit is not ours.
    if let Some(ring) = mapped().filter(|_| OWNER.load(Relaxed) == system::process_id()) {
        ring.header[header::EXIT_CODE].store(u64::from(code as u8), Relaxed);
        ring.header[header::EXITED_NS].store(system::now_ns(), Release);
    }
}

/// A forked child does not have its parent's mapping, and makes its own if it draws.
pub(super) fn forget() {
    RING.store(null_mut(), Relaxed);
    OWNER.store(0, Release);
}

impl Ring {
    fn write(&self, record: &Record) {
        let index = self.header[header::WRITTEN].fetch_add(1, Relaxed);
        let [sequence, words @ ..] = &self.slots[index as usize % SLOTS];
        sequence.store(0, Relaxed);
        fence(Release);
        for (place, word) in words.iter().zip(record.encode()) {
            place.store(word, Relaxed);
        }
        sequence.store(index + 1, Release);
    }
}

#[cold]
fn open() {
    OPENING.hold(|| {
        if OWNER.load(Relaxed) != 0 {
            return;
        }
        let pid = system::process_id();
        if let Some(folder) = settings::folder() {
            let mut path = Buffer::<512>::new();
            path.text(folder)
                .text(b"/")
                .number(pid.into())
                .text(b"-")
                .number(system::now_ns())
                .text(b".ring");
            match map_file(&path) {
                Ok(ring) => RING.store(ring, Release),
                Err(error) => complain(&path, error),
            }
        }
        if let Some(ring) = mapped() {
            settings::names(|topic, name| {
                ring.write(&Record::Fact { topic, window: 0, text: Text::new(name) })
            });
        }
        OWNER.store(pid, Release);
    });
}

fn map_file(path: &Buffer<512>) -> Result<*mut Ring, usize> {
    const CREATE_NEW: usize = 0o2 | 0o100 | 0o200 | 0o200_0000; // O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC
    const LOCK_SH: usize = 1;
    const READ_AND_WRITE: usize = 3;
    const SHARED_AND_POPULATED: usize = 0x1 | 0x8000;
    const MADV_DONTFORK: usize = 10;
    // SAFETY: The path is a C string, and the other arguments are plain numbers.
    unsafe {
        let file = syscall(number::OPEN, [path.address(), CREATE_NEW, 0o600])?;
        // Space is claimed now, or a full disk would later kill the game with SIGBUS.
        let address = syscall(number::FLOCK, [file, LOCK_SH])
            .and_then(|_| syscall(number::FALLOCATE, [file, 0, 0, FILE_BYTES]))
            .and_then(|_| {
                syscall(number::MMAP, [0, FILE_BYTES, READ_AND_WRITE, SHARED_AND_POPULATED, file, 0])
            });
        syscall(number::CLOSE, [file]).ok();
        syscall(number::MADVISE, [address?, FILE_BYTES, MADV_DONTFORK])?;
        Ok(address? as *mut Ring)
    }
}

/// Without a ring, the game's log is the only place to say anything.
fn complain(path: &Buffer<512>, error: usize) {
    let mut line = Buffer::<600>::new();
    line.text(b"pacegate: cannot make ")
        .text(path.bytes())
        .text(b": error ")
        .number(error as u64)
        .text(b"\n");
    // SAFETY: The buffer holds that many bytes.
    unsafe { syscall(number::WRITE, [2, line.address(), line.bytes().len()]) }.ok();
}
