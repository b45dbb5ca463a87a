//! The few services of glibc and the kernel that we use. System calls are made directly, which leaves the
//! game's `errno` alone and passes by other preloaded libraries.

use core::arch::asm;
use core::ffi::{CStr, c_char, c_int};

unsafe extern "C" {
    pub(super) safe fn abort() -> !;
    fn getenv(name: *const c_char) -> *const c_char;
    safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
}

pub(super) mod number {
    pub(crate) const WRITE: usize = 1;
    pub(crate) const OPEN: usize = 2;
    pub(crate) const CLOSE: usize = 3;
    pub(crate) const MMAP: usize = 9;
    pub(crate) const SCHED_YIELD: usize = 24;
    pub(crate) const MADVISE: usize = 28;
    pub(crate) const GETPID: usize = 39;
    pub(crate) const FLOCK: usize = 73;
    pub(crate) const READLINK: usize = 89;
    pub(crate) const GETTID: usize = 186;
    pub(crate) const CLOCK_NANOSLEEP: usize = 230;
    pub(crate) const EXIT_GROUP: usize = 231;
    pub(crate) const FALLOCATE: usize = 285;
}

const CLOCK_MONOTONIC: c_int = 1;
const CLOCK_THREAD_CPUTIME_ID: c_int = 3;
const CLOCK_MONOTONIC_COARSE: c_int = 6;
const TIMER_ABSTIME: usize = 1;
const EINTR: usize = 4;
const SECOND: u64 = 1_000_000_000;

/// The error is the kernel's number for it.
///
/// # Safety
/// The arguments must suit the call.
pub(super) unsafe fn syscall<const N: usize>(number: usize, given: [usize; N]) -> Result<usize, usize> {
    let argument = |index: usize| given.get(index).copied().unwrap_or(0);
    let result: usize;
    // SAFETY: This is the kernel's calling convention, and the caller vouches for the arguments.
    unsafe {
        asm!(
            "syscall", inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    if result.wrapping_neg().wrapping_sub(1) < 4095 { Err(result.wrapping_neg()) } else { Ok(result) }
}

fn ask(number: usize) -> u32 {
    // SAFETY: It is only used for calls that take no arguments.
    unsafe { syscall(number, []) }.unwrap_or(0) as u32
}

pub(super) fn process_id() -> u32 {
    ask(number::GETPID)
}

pub(super) fn thread_id() -> u32 {
    ask(number::GETTID)
}

pub(super) fn yield_now() {
    ask(number::SCHED_YIELD);
}

/// Tells living threads apart in one instruction. Never 0.
pub(super) fn this_thread() -> usize {
    let block;
    // SAFETY: The x86-64 ABI keeps the address of the thread's control block here.
    unsafe { asm!("mov {}, fs:0", out(reg) block, options(nostack, readonly, pure, preserves_flags)) };
    block
}

fn read_clock(clock: c_int) -> u64 {
    let mut time = [0; 2];
    clock_gettime(clock, &mut time);
    time[0] * SECOND + time[1]
}

pub(super) fn now_ns() -> u64 {
    read_clock(CLOCK_MONOTONIC)
}

/// The time of the kernel's last tick, which is far cheaper to read.
pub(super) fn tick_ns() -> u64 {
    read_clock(CLOCK_MONOTONIC_COARSE)
}

pub(super) fn thread_cpu_ns() -> u64 {
    read_clock(CLOCK_THREAD_CPUTIME_ID)
}

pub(super) fn cycles() -> u64 {
    // SAFETY: Every x86-64 processor has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

pub(super) fn sleep_until(deadline_ns: u64) {
    let deadline = [deadline_ns / SECOND, deadline_ns % SECOND];
    let arguments = [CLOCK_MONOTONIC as usize, TIMER_ABSTIME, deadline.as_ptr() as usize];
    // SAFETY: `deadline` is laid out as a `timespec`.
    while unsafe { syscall(number::CLOCK_NANOSLEEP, arguments) } == Err(EINTR) {}
}

pub(super) fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: `getenv` gives null or a string, and glibc never frees one.
    unsafe { string(getenv(name.as_ptr())) }
}

/// # Safety
/// `pointer` must be null, or a string that lasts as long as the result is used.
pub(super) unsafe fn string<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: As the caller promises.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

/// The number that `text` starts with, or 0.
pub(super) fn leading_number(text: &[u8]) -> u64 {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold(0, |number, digit| number * 10 + u64::from(digit - b'0'))
}

/// A C string built on the stack. What does not fit is left out.
pub(super) struct Buffer<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Buffer<N> {
    pub(super) const fn new() -> Self {
        Self { bytes: [0; N], length: 0 }
    }

    pub(super) fn text(&mut self, text: &[u8]) -> &mut Self {
        for (place, &byte) in self.bytes.iter_mut().take(N - 1).skip(self.length).zip(text) {
            *place = byte;
            self.length += 1;
        }
        self
    }

    pub(super) fn number(&mut self, number: u64) -> &mut Self {
        if number >= 10 {
            self.number(number / 10);
        }
        self.text(&[b'0' + (number % 10) as u8])
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub(super) fn address(&self) -> usize {
        self.bytes.as_ptr() as usize
    }
}
