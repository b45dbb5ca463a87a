//! Processes, as `/proc` shows them. One that exits while it is being read is simply not found.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pacegate_frames::text::excerpt;
use pacegate_hardware::timeline::{Culprit, thousandths};
use procfs_core::FromRead;
use procfs_core::process::{Stat, StatFlags};
use rustix::process::Signal;

use crate::Machine;
use crate::kernel_file::KernelFile;

/// The kernel cuts a process's name to this many bytes.
const NAME_BYTES: usize = 15;

const MAX_KEPT_OPEN: usize = 128;

pub(crate) struct Processes {
    folder: PathBuf,
    loadavg: Option<KernelFile>,
    kept_open: RefCell<HashMap<i32, KernelFile>>,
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
    /// The kernel then reaps its children, and credits their time to nobody.
    pub ignores_children: bool,
    pub is_kernel: bool,
    pub last_cpu: usize,
}

impl Processes {
    pub(crate) fn of(machine: &Machine) -> Self {
        let folder = machine.root.join("proc");
        Self { loadavg: KernelFile::open(folder.join("loadavg")), folder, kept_open: RefCell::default() }
    }

    pub(crate) fn path(&self, pid: i32, name: &str) -> PathBuf {
        self.folder.join(format!("{pid}/{name}"))
    }

    pub(crate) fn get(&self, pid: i32) -> Option<Process> {
        Process::read(&KernelFile::open(self.path(pid, "stat"))?)
    }

    /// For a process that is read in every sample. Nothing once it has gone.
    pub(crate) fn again(&self, earlier: &Process) -> Option<Process> {
        let mut kept = self.kept_open.borrow_mut();
        let file = kept.remove(&earlier.pid).or_else(|| KernelFile::open(self.path(earlier.pid, "stat")))?;
        let now = Process::read(&file).filter(|now| now.is_same_as(earlier))?;
        if kept.len() < MAX_KEPT_OPEN {
            kept.insert(earlier.pid, file);
        }
        Some(now)
    }

    /// The one reading whose cost grows with the number of processes.
    pub(crate) fn all(&self) -> Vec<Process> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| self.get(entry.file_name().to_str()?.parse().ok()?)).collect()
    }

    /// The pid that the kernel gave out last.
    pub(crate) fn newest_pid(&self) -> Option<i32> {
        self.loadavg.as_ref()?.text()?.split_whitespace().nth(4)?.parse().ok()
    }

    /// Only root may ask this of another user's process.
    pub(crate) fn executable(&self, pid: i32) -> Option<String> {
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
    /// Nothing for a thread's id, which `/proc` answers to as well.
    fn read(file: &KernelFile) -> Option<Self> {
        let stat = Stat::from_read(file.text()?.as_bytes()).ok()?;
        (stat.exit_signal != Some(-1)).then(|| Self {
            pid: stat.pid,
            parent: stat.ppid,
            name: excerpt(&stat.comm, 64),
            started: stat.starttime,
            own_seconds: seconds(stat.utime as f64 + stat.stime as f64),
            reaped_seconds: seconds(stat.cutime as f64 + stat.cstime as f64),
            ignores_children: stat.sigignore >> (Signal::CHILD.as_raw() - 1) & 1 == 1,
            last_cpu: stat.processor.unwrap_or(0) as usize,
            is_kernel: stat.flags & StatFlags::PF_KTHREAD.bits() != 0,
        })
    }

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
