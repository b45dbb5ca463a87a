//! Spreads work over threads that the caller's thread starts, and which so have its rights to files.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::Result;

/// More would only take memory, since the disk or the network is the limit by then.
const THREADS: usize = 4;

/// Keeps the order, and stops at the first error. Each thread has a buffer for `work` to use.
pub(crate) fn map<'a, T: Sync, U: Send>(
    items: &'a [T],
    work: impl Fn(&'a T, &mut Vec<u8>) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let next = AtomicUsize::new(0);
    let take_turns = || -> Result<Vec<(usize, U)>> {
        let (mut done, mut buffer) = (Vec::new(), Vec::new());
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return Ok(done) };
            let result = work(item, &mut buffer).inspect_err(|_| next.store(items.len(), Ordering::Relaxed));
            done.push((index, result?));
        }
    };
    let mut done = thread::scope(|scope| {
        let threads = Vec::from_iter((1..THREADS.min(items.len())).map(|_| scope.spawn(take_turns)));
        threads.into_iter().fold(take_turns(), |all, thread| {
            let more = thread.join().unwrap_or_else(|panic| resume_unwind(panic));
            let mut all = all?;
            all.extend(more?);
            Ok(all)
        })
    })?;
    done.sort_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
