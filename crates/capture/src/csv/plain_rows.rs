//! The bulk of a long MangoHud log, on several threads, for as long as its rows are just as MangoHud writes
//! them. Whatever else comes is put back for the ordinary reader, which can say what is wrong with it.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use pacegate_frames::mutex::lock;

use super::plain_block::{Layout, WINDOW};
use crate::text::Text;
use crate::{Result, check_frame_count};

/// Small enough to stay in a core's cache between reading and parsing.
const BLOCK_BYTES: usize = 384 << 10;
/// Reading takes turns, so more would only wait.
const MAX_THREADS: usize = 4;

struct Input<'t, 'a> {
    text: &'t mut Text<'a>,
    blocks: usize,
}

struct Output<'c> {
    frametimes: &'c mut Vec<f64>,
    elapsed_ns: &'c mut f64,
    blocks: usize,
    /// The first block that was not plain, and those taken after it.
    refused: Option<Vec<u8>>,
}

/// `elapsed_ns` is the latest row's, before and after.
pub(super) fn read(
    text: &mut Text,
    layout: Layout,
    frametimes: &mut Vec<f64>,
    elapsed_ns: &mut f64,
) -> Result<()> {
    let rows_before = frametimes.len();
    let input = Mutex::new(Input { text, blocks: 0 });
    let output = Mutex::new(Output { frametimes, elapsed_ns, blocks: 0, refused: None });
    let turn = Condvar::new();
    let work = || -> Result<()> {
        let (mut buffer, mut parsed) = (vec![0; BLOCK_BYTES + WINDOW], Vec::new());
        loop {
            let (place, length) = {
                let mut input = lock(&input);
                let length = input.text.take_block(&mut buffer[..BLOCK_BYTES])?;
                input.blocks += 1;
                (input.blocks - 1, length)
            };
            let clock = layout.parse(&buffer, length, &mut parsed);
            let waited = turn.wait_while(lock(&output), |output| output.blocks < place);
            let mut output = waited.unwrap_or_else(PoisonError::into_inner);
            output.add(&buffer[..length], clock, &parsed);
            turn.notify_all();
            check_frame_count(output.frametimes.len())?;
            if output.refused.is_some() {
                return Ok(());
            }
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let joined = others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        joined.fold(work(), Result::and)
    })?;
    let (mut input, output) = (lock(&input), lock(&output));
    input.text.lines += output.frametimes.len() - rows_before;
    input.text.put_back(output.refused.as_deref().unwrap_or_default());
    Ok(())
}

impl Output<'_> {
    fn add(&mut self, block: &[u8], clock: Option<(f64, f64)>, frametimes: &[f64]) {
        self.blocks += 1;
        match clock {
            Some((first, last)) if self.refused.is_none() && *self.elapsed_ns <= first && first <= last => {
                self.frametimes.extend_from_slice(frametimes);
                *self.elapsed_ns = last;
            }
            _ => self.refused.get_or_insert_default().extend_from_slice(block),
        }
    }
}
