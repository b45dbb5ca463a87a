//! Tells a git that works from one whose remote has fallen silent. It goes by the kernel's counts, since git has long
//! steps during which it prints nothing.

use std::time::{Duration, Instant};

use crate::{Process, Processes, tree};

/// A remote that is busy packing still sends a few bytes every five seconds.
pub const REMOTE_SILENCE: Duration = Duration::from_secs(30);
/// Git's polling of a silent socket takes far less, even in the whole time of [`REMOTE_SILENCE`].
const NOTABLE_CPU_SECONDS: f64 = 0.1;

/// What some processes have done so far.
#[derive(Default, Clone, Copy)]
pub struct Work {
    bytes: u64,
    cpu_seconds: f64,
}

/// The last time that they were seen to do anything.
pub struct Progress(Work, Instant);

impl Work {
    pub fn of_group(group: i32) -> Self {
        Self::of(Processes::below("/").all().into_iter().filter(|process| process.group == group))
    }

    pub fn of_our_descendants() -> Self {
        Self::of(tree::descendants(std::process::id()))
    }

    fn of(processes: impl IntoIterator<Item = Process>) -> Self {
        let mut work = Self::default();
        for process in processes {
            let counts = std::fs::read_to_string(format!("/proc/{}/io", process.pid)).unwrap_or_default();
            // The first two lines count the bytes that were read and written.
            let bytes = counts.lines().take(2).filter_map(|line| line.split(' ').nth(1)?.parse::<u64>().ok());
            work.bytes += bytes.sum::<u64>();
            work.cpu_seconds += process.own_seconds;
        }
        work
    }

    /// A helper that ends takes its counts with it, and that is progress too.
    pub fn is_ahead_of(self, earlier: Self, least_bytes: u64) -> bool {
        self.bytes.abs_diff(earlier.bytes) >= least_bytes
            || (self.cpu_seconds - earlier.cpu_seconds).abs() >= NOTABLE_CPU_SECONDS
    }
}

impl Progress {
    pub fn begin() -> Self {
        Self(Work::default(), Instant::now())
    }

    pub fn has_stalled(&mut self, now: Work) -> bool {
        if now.is_ahead_of(self.0, 1) {
            *self = Self(now, Instant::now());
        }
        self.1.elapsed() > REMOTE_SILENCE
    }
}
