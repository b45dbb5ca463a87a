//! GPU time in one OpenGL context: a timestamp before a frame's first work, and one before its swap.
//! Timestamps, unlike elapsed-time queries, cannot clash with the game's own.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

use crate::preload::function::Function;
use crate::preload::{ring, system, work};
use crate::wire::{GpuWork, Record};

pub(super) const QUERY_RESULT: usize = 0x8866;
const QUERY_RESULT_AVAILABLE: usize = 0x8867;
const QUERY_COUNTER_BITS: usize = 0x8864;
const TIMESTAMP: usize = 0x8e28;
const QUERY_BUFFER: usize = 0x9192;
const QUERY_BUFFER_BINDING: usize = 0x9193;
const EXTENSIONS: usize = 0x1f03;
/// Frames whose times can be outstanding. Past that, a frame goes untimed.
const FRAMES: usize = 16;

pub(super) struct Timer {
    query_counter: Function,
    get_result: Function,
    /// `glGetIntegerv` and `glBindBuffer`, where results can be sent to a buffer.
    query_buffer: Option<(Function, Function)>,
    queries: [[u32; 2]; FRAMES],
    batches: [u64; FRAMES],
    /// How many frames have been timed, and how many of those read.
    stopped: usize,
    read: usize,
    is_running: bool,
}

impl Timer {
    /// Nothing where there are no timestamps. No call here may raise an error that the game would see.
    pub(super) fn new(
        find: impl Fn(&CStr) -> Function,
        version: &[u8],
        string: impl Fn(usize) -> &'static [u8],
    ) -> Option<Self> {
        let has = |name: &[u8]| string(EXTENSIONS).split(|&byte| byte == b' ').any(|it| it == name);
        let is_es = version.starts_with(b"OpenGL ES");
        let mut numbers = version.split(|&byte| byte == b'.').map(system::leading_number);
        let version = (numbers.next()?, numbers.next()?);
        let is_supported = match is_es {
            true => has(b"GL_EXT_disjoint_timer_query"),
            false => version >= (3, 3) || (version < (3, 1) && has(b"GL_ARB_timer_query")),
        };
        let function = |core: &CStr, es: &CStr| find(if is_es { es } else { core });
        let (mut bits, mut queries) = (0_i32, [[0; 2]; FRAMES]);
        if is_supported {
            let get_query = function(c"glGetQueryiv", c"glGetQueryivEXT");
            // SAFETY: The answer is one integer.
            unsafe { get_query.call([TIMESTAMP, QUERY_COUNTER_BITS, &raw mut bits as usize]) };
        }
        if bits == 0 {
            return None;
        }
        // SAFETY: The array has room for that many names.
        unsafe {
            function(c"glGenQueries", c"glGenQueriesEXT").call([2 * FRAMES, &raw mut queries as usize])
        };
        Some(Self {
            query_counter: function(c"glQueryCounter", c"glQueryCounterEXT"),
            get_result: function(c"glGetQueryObjectui64v", c"glGetQueryObjectui64vEXT"),
            query_buffer: (version >= (4, 4)).then(|| (find(c"glGetIntegerv"), find(c"glBindBuffer"))),
            queries,
            batches: [0; FRAMES],
            stopped: 0,
            read: 0,
            is_running: false,
        })
    }

    pub(super) fn start(&mut self) {
        if !self.is_running && self.stopped - self.read < FRAMES {
            self.is_running = true;
            self.stamp(self.queries[self.stopped % FRAMES][0]);
        }
    }

    pub(super) fn stop(&mut self) {
        if self.is_running {
            self.is_running = false;
            self.stamp(self.queries[self.stopped % FRAMES][1]);
            self.batches[self.stopped % FRAMES] = work::BATCHES.fetch_add(1, Relaxed);
            self.stopped += 1;
        }
    }

    /// Records the earlier frames that the GPU has finished, and waits for none.
    pub(super) fn collect(&mut self) {
        let mut bound = 0_u32;
        let (get_integer, bind_buffer) = self.query_buffer.unwrap_or_default();
        // With a buffer bound, our pointers would be taken for offsets into it.
        // SAFETY: The answer is one integer.
        unsafe { get_integer.call([QUERY_BUFFER_BINDING, &raw mut bound as usize]) };
        // SAFETY: Both are plain numbers.
        let bind = |buffer: u32| unsafe { bind_buffer.call([QUERY_BUFFER, buffer as usize]) };
        (bound != 0).then(|| bind(0));
        while self.read + 1 < self.stopped {
            let [first, last] = self.queries[self.read % FRAMES];
            if self.ask(last, QUERY_RESULT_AVAILABLE) == 0 {
                break;
            }
            let (began_ns, ended_ns) = (self.ask(first, QUERY_RESULT), self.ask(last, QUERY_RESULT));
            ring::write(&Record::Gpu(GpuWork {
                batch: self.batches[self.read % FRAMES],
                began_ns,
                ended_ns,
            }));
            self.read += 1;
        }
        (bound != 0).then(|| bind(bound));
    }

    fn stamp(&self, query: u32) {
        // SAFETY: Both are plain numbers.
        unsafe { self.query_counter.call([query as usize, TIMESTAMP]) };
    }

    fn ask(&self, query: u32, what: usize) -> u64 {
        let mut answer = 0;
        // SAFETY: The answer is one 64-bit integer.
        unsafe { self.get_result.call([query as usize, what, &raw mut answer as usize]) };
        answer
    }
}
