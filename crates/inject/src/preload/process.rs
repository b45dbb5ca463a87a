//! The start, forks and end of the process.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::map::GENERATION;
use super::system::{self, number, syscall};
use super::{lookup, ring, settings, work};
use crate::wire::LINE_BUFFER_VARIABLE;

type Handler = Option<extern "C" fn()>;

unsafe extern "C" {
    static stdout: usize;
    safe fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
    safe fn __cxa_at_quick_exit(handler: extern "C" fn(usize, c_int), library: usize) -> c_int;
    safe fn __register_atfork(prepare: Handler, parent: Handler, child: Handler, library: usize) -> c_int;
}

const FULLY_BUFFERED: c_int = 0;
const LINE_BUFFERED: c_int = 1;

static WANTS_LINES: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

/// Settings are read now, since a game may clear its environment.
extern "C" fn start() {
    settings::read();
    if system::variable(LINE_BUFFER_VARIABLE).is_some() {
        WANTS_LINES.store(true, Relaxed);
        // SAFETY: glibc has set up `stdout` before it runs any constructor.
        unsafe { setvbuf(stdout, 0, LINE_BUFFERED, 0) };
    }
    work::start();
    on_exit(exiting, 0);
    __cxa_at_quick_exit(exiting_quickly, 0);
    __register_atfork(None, None, Some(forked), 0);
}

extern "C" fn exiting(code: c_int, _: usize) {
    ring::mark_exit(code);
}

extern "C" fn exiting_quickly(_: usize, code: c_int) {
    ring::mark_exit(code);
}

extern "C" fn forked() {
    GENERATION.fetch_add(1, Relaxed);
    ring::forget();
}

/// Some games leave this way to skip their destructors, and that is no crash.
#[unsafe(no_mangle)]
extern "C" fn _exit(code: c_int) -> ! {
    ring::mark_exit(code);
    loop {
        // SAFETY: This is all that glibc's `_exit` does.
        unsafe { syscall(number::EXIT_GROUP, [code as usize]) }.ok();
    }
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(code: c_int) -> ! {
    _exit(code)
}

/// A log line that waits in a buffer would be timed when it leaves, and not when it was printed.
#[unsafe(no_mangle)]
unsafe extern "C" fn setvbuf(stream: usize, buffer: usize, mode: c_int, size: usize) -> c_int {
    // SAFETY: The arguments are the caller's, and the next `setvbuf` has the same signature.
    unsafe {
        let is_held_back = mode == FULLY_BUFFERED && stream == stdout && WANTS_LINES.load(Relaxed);
        let mode = if is_held_back { LINE_BUFFERED } else { mode };
        lookup::next(c"setvbuf").call([stream, buffer, mode as usize, size]) as c_int
    }
}
