//! The memory that a process has in RAM, from counters that cost the same whatever its size.

use crate::{KernelFile, Processes};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Resident {
    /// Its heap and stacks. A forked child shares them until one of the two writes.
    pub anonymous_mib: f64,
    /// Files and shared memory, which any process can map too.
    pub mapped_mib: f64,
    /// The part of that which is files.
    pub file_mib: f64,
    /// The most that it has ever had in all.
    pub peak_mib: f64,
}

impl Resident {
    /// Nothing for a process that has ended.
    pub fn of(processes: &Processes, pid: i32) -> Option<Self> {
        let status = KernelFile::open(processes.path(pid, "status"))?.text()?;
        let mib = |label: &str| {
            let (kib, _) = status.split_once(label)?.1.split_once("kB")?;
            Some(kib.trim().parse::<f64>().ok()? / 1024.0)
        };
        let file_mib = mib("\nRssFile:")?;
        Some(Self {
            anonymous_mib: mib("\nRssAnon:")?,
            mapped_mib: file_mib + mib("\nRssShmem:")?,
            file_mib,
            peak_mib: mib("\nVmHWM:")?,
        })
    }

    pub fn mib(&self) -> f64 {
        self.anonymous_mib + self.mapped_mib
    }
}
