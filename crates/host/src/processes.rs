//! Processes, as `/proc` shows them. One that exits while it is being read is simply not found.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pacegate_core::text::excerpt;
use pacegate_core::timeline::{Culprit, thousandths};
use procfs_core::FromRead;
use procfs_core::process::{Stat, StatFlags};

use crate::Machine;

/// The kernel cuts a process's name to this many bytes.
const NAME_BYTES: usize = 15;

#[derive(Debug, Clone)]
pub(crate) struct Processes {
    folder: PathBuf,
}

#[derive(Debug, Clone)]
pub(crate) struct Process {
    pub pid: i32,
    pub parent: i32,
    pub name: String,
    /// Tells it from an earlier holder of its pid.
    pub started: u64,
    /// Of all its threads.
    pub own_seconds: f64,
    /// Of the children that it has waited for, and theirs.
    pub reaped_seconds: f64,
    pub is_kernel: bool,
}

impl Processes {
    pub(crate) fn of(machine: &Machine) -> Self {
        Self { folder: machine.root.join("proc") }
    }

    pub(crate) fn path(&self, pid: i32, name: &str) -> PathBuf {
        self.folder.join(format!("{pid}/{name}"))
    }

    /// Nothing for a thread's id, which `/proc` answers to as well.
    pub(crate) fn get(&self, pid: i32) -> Option<Process> {
        let stat = Stat::from_read(fs::File::open(self.path(pid, "stat")).ok()?).ok()?;
        (stat.exit_signal != Some(-1)).then(|| Process {
            pid,
            parent: stat.ppid,
            name: excerpt(&stat.comm, 64),
            started: stat.starttime,
            own_seconds: seconds((stat.utime + stat.stime) as f64),
            reaped_seconds: seconds((stat.cutime + stat.cstime) as f64),
            is_kernel: stat.flags & StatFlags::PF_KTHREAD.bits() != 0,
        })
    }

    /// The one reading whose cost grows with the number of processes.
    pub(crate) fn all(&self) -> Vec<Process> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| self.get(entry.file_name().to_str()?.parse().ok()?)).collect()
    }

    /// The pid that the kernel gave out last.
    pub(crate) fn newest_pid(&self) -> Option<i32> {
        fs::read_to_string(self.folder.join("loadavg")).ok()?.split_whitespace().nth(4)?.parse().ok()
    }

    /// Only root may ask this of another user's process.
    fn executable(&self, pid: i32) -> Option<String> {
        let path = self.path(pid, "exe").read_link().ok()?;
        Some(excerpt(path.to_string_lossy().trim_end_matches(" (deleted)"), 200))
    }

    pub(crate) fn runs(&self, process: &Process, program: &str) -> bool {
        let name = Path::new(program).file_name().unwrap_or_default();
        process.is_named(&name.to_string_lossy())
            && self.executable(process.pid).is_some_and(|path| {
                Path::new(program).canonicalize().is_ok_and(|real| real == Path::new(&path))
            })
    }

    pub(crate) fn culprit(&self, process: &Process, busy_seconds: f64) -> Culprit {
        // A script's executable is its interpreter, and only its name says what it is.
        let executable = match self.executable(process.pid) {
            Some(path) if process.is_named(path.rsplit('/').next().unwrap_or(&path)) => path,
            Some(path) => format!("{path} as {}", process.name),
            None => process.name.clone(),
        };
        Culprit {
            pid: process.pid,
            executable,
            uid: self.path(process.pid, "").metadata().ok().map(|folder| folder.uid()),
            busy_seconds: thousandths(busy_seconds),
            through_children: false,
            child: None,
        }
    }
}

impl Process {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name.as_bytes() == &name.as_bytes()[..name.len().min(NAME_BYTES)]
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }

    pub(crate) fn total_seconds(&self) -> f64 {
        self.own_seconds + self.reaped_seconds
    }

    /// As it was when it started.
    pub(crate) fn unused(&self) -> Self {
        Self { own_seconds: 0.0, reaped_seconds: 0.0, ..self.clone() }
    }
}

pub(crate) fn seconds(ticks: f64) -> f64 {
    ticks / rustix::param::clock_ticks_per_second() as f64
}
