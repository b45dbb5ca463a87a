//! Tells a git that works from one whose remote has fallen silent. It goes by the kernel's counts, since git has long
//! steps during which it prints nothing.

use std::time::{Duration, Instant};

use procfs_core::FromRead;
use procfs_core::process::{Io, Stat};

/// A remote that is busy packing still sends a few bytes every five seconds.
pub const REMOTE_SILENCE: Duration = Duration::from_secs(30);
/// Git's polling of a silent socket takes far less, even in the whole time of [`REMOTE_SILENCE`].
const NOTABLE_CPU_TICKS: u64 = 10;

/// What some processes have done so far.
#[derive(Default, Clone, Copy)]
pub struct Work {
    bytes: u64,
    cpu_ticks: u64,
}

/// The last time that they were seen to do anything.
pub struct Progress(Work, Instant);

impl Work {
    pub fn of(is_meant: impl Fn(&Stat) -> bool) -> Self {
        let mut work = Self::default();
        for process in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Some(stat) = Stat::from_file(process.path().join("stat")).ok().filter(&is_meant) {
                work.cpu_ticks += stat.utime + stat.stime;
                work.bytes += Io::from_file(process.path().join("io")).map_or(0, |io| io.rchar + io.wchar);
            }
        }
        work
    }

    /// A helper that ends takes its counts with it, and that is progress too.
    pub fn is_ahead_of(self, earlier: Self, least_bytes: u64) -> bool {
        self.bytes.abs_diff(earlier.bytes) >= least_bytes
            || self.cpu_ticks.abs_diff(earlier.cpu_ticks) >= NOTABLE_CPU_TICKS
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
