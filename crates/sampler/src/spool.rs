//! Holds a run's spans in a file until its frames are known, so that memory does not grow with its length.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;

use pacegate_frames::stacks::State;

const STATES: [State; 5] =
    [State::Running, State::SystemCall, State::Fault, State::Blocked, State::Preempted];
/// 480 MB, which is some hours of a game that keeps a few cores busy.
const MAX_SPANS: u64 = 20_000_000;
const BUFFER_BYTES: usize = 64 << 10;

/// What a thread did for a stretch of `CLOCK_MONOTONIC`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Span {
    pub thread: u32,
    pub stack: u32,
    pub state: State,
    pub time_ns: Range<u64>,
}

/// With the number of its spans.
pub(crate) struct Spool(BufWriter<File>, u64);

impl Spool {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?), 0))
    }

    pub(crate) fn is_full(&self) -> bool {
        self.1 >= MAX_SPANS
    }

    pub(crate) fn push(&mut self, span: &Span) -> io::Result<()> {
        self.1 += 1;
        let what = u64::from(span.thread) << 32 | u64::from(span.stack) << 3 | span.state as u64;
        self.0.write_all([what, span.time_ns.start, span.time_ns.end].map(u64::to_ne_bytes).as_flattened())
    }

    /// A thread's spans are nearly in order.
    pub(crate) fn spans(&mut self) -> io::Result<impl Iterator<Item = Span>> {
        self.0.rewind()?;
        let mut file = BufReader::with_capacity(BUFFER_BYTES, self.0.get_ref());
        Ok(std::iter::from_fn(move || {
            let mut words = [[0; 8]; 3];
            file.read_exact(words.as_flattened_mut()).ok()?;
            let [what, start, end] = words.map(u64::from_ne_bytes);
            let (thread, stack, state) = ((what >> 32) as u32, what as u32 >> 3, STATES[what as usize & 7]);
            Some(Span { thread, stack, state, time_ns: start..end })
        }))
    }
}
