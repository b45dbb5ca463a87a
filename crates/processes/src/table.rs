//! Processes, as `/proc` shows them. One that exits while it is being read is simply not found.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use pacegate_frames::text::excerpt;
use pacegate_hardware::timeline::{ForeignProgram, thousandths};
use rustix::process::Signal;

use crate::kernel_file::KernelFile;

/// The kernel cuts a process's name to this many bytes.
const NAME_BYTES: usize = 15;
const MAX_KEPT_OPEN: usize = 128;
const FORKED_FLAG: i128 = 0x40;
const KERNEL_THREAD_FLAG: i128 = 0x20_0000;

pub struct Processes {
    folder: PathBuf,
    loadavg: Option<KernelFile>,
    kept_open: RefCell<HashMap<i32, KernelFile>>,
}

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub name: String,
    /// Tells it from an earlier holder of its pid.
    pub started: u64,
    /// Of all its threads.
    pub own_seconds: f64,
    /// Of the children that it has waited for, and theirs.
    pub reaped_seconds: f64,
    /// The kernel then reaps its children, and credits their time to nobody.
    pub ignores_children: bool,
    /// Page faults that needed no disk, such as the first write to a page after a fork.
    pub faults: u64,
    /// It has run no program of its own, and so may still share its parent's memory.
    pub is_forked: bool,
    pub is_kernel: bool,
    pub is_zombie: bool,
    pub last_cpu: usize,
}

impl Processes {
    /// `root` is `/`, except in tests.
    pub fn below(root: impl AsRef<Path>) -> Self {
        let folder = root.as_ref().join("proc");
        Self { loadavg: KernelFile::open(folder.join("loadavg")), folder, kept_open: RefCell::default() }
    }

    pub fn path(&self, pid: i32, name: &str) -> PathBuf {
        self.folder.join(format!("{pid}/{name}"))
    }

    pub fn get(&self, pid: i32) -> Option<Process> {
        Process::read(&KernelFile::open(self.path(pid, "stat"))?)
    }

    /// For a process that is read in every sample. Nothing once it has gone.
    pub fn again(&self, earlier: &Process) -> Option<Process> {
        let mut kept = self.kept_open.borrow_mut();
        let file = kept.remove(&earlier.pid).or_else(|| KernelFile::open(self.path(earlier.pid, "stat")))?;
        let now = Process::read(&file).filter(|now| now.is_same_as(earlier))?;
        if kept.len() < MAX_KEPT_OPEN {
            kept.insert(earlier.pid, file);
        }
        Some(now)
    }

    /// Its `own_seconds` to the nanosecond, where `/proc` counts in hundredths of a second.
    pub fn exact_seconds(&self, pid: i32) -> Option<f64> {
        (self.folder == Path::new("/proc")).then_some(())?;
        Some(Duration::from(clock_getcpuclockid(Pid::from_raw(pid)).ok()?.now().ok()?).as_secs_f64())
    }

    /// The one reading whose cost grows with the number of processes.
    pub fn all(&self) -> Vec<Process> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| self.get(entry.file_name().to_str()?.parse().ok()?)).collect()
    }

    /// The pid that the kernel gave out last.
    pub fn newest_pid(&self) -> Option<i32> {
        self.loadavg.as_ref()?.text()?.split_whitespace().nth(4)?.parse().ok()
    }

    /// Only root may ask this of another user's process.
    pub fn executable(&self, pid: i32) -> Option<String> {
        let path = self.path(pid, "exe").read_link().ok()?;
        Some(excerpt(path.to_string_lossy().trim_end_matches(" (deleted)"), 200))
    }

    pub fn runs(&self, process: &Process, program: &str) -> bool {
        let name = Path::new(program).file_name().unwrap_or_default();
        process.is_named(&name.to_string_lossy())
            && self.executable(process.pid).is_some_and(|path| {
                Path::new(program).canonicalize().is_ok_and(|real| real == Path::new(&path))
            })
    }

    pub fn culprit(&self, process: &Process, busy_seconds: f64) -> ForeignProgram {
        // A script's executable is its interpreter, and only its name says what it is.
        let executable = match self.executable(process.pid) {
            Some(path) if process.is_named(path.rsplit('/').next().unwrap_or(&path)) => path,
            Some(path) => format!("{path} as {}", process.name),
            None => process.name.clone(),
        };
        ForeignProgram {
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
        let text = file.text()?;
        // The name comes in brackets, and may hold anything.
        let (pid, (name, rest)) =
            text.split_once(" (").and_then(|(pid, rest)| Some((pid, rest.rsplit_once(')')?)))?;
        let fields: Vec<&str> = rest.split_whitespace().collect();
        // They are numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<i128>().ok();
        let is_thread = field(38)? == -1;
        (!is_thread).then_some(Self {
            pid: pid.parse().ok()?,
            parent: field(4)? as i32,
            group: field(5)? as i32,
            name: excerpt(name, 64),
            started: field(22)? as u64,
            own_seconds: seconds((field(14)? + field(15)?) as f64),
            reaped_seconds: seconds((field(16)? + field(17)?) as f64),
            ignores_children: field(33)? >> (Signal::CHILD.as_raw() - 1) & 1 == 1,
            faults: field(10)? as u64,
            is_forked: field(9)? & FORKED_FLAG != 0,
            is_kernel: field(9)? & KERNEL_THREAD_FLAG != 0,
            is_zombie: fields[0] == "Z",
            last_cpu: field(39)? as usize,
        })
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.as_bytes() == &name.as_bytes()[..name.len().min(NAME_BYTES)]
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }

    pub fn total_seconds(&self) -> f64 {
        self.own_seconds + self.reaped_seconds
    }

    /// As it was when it started.
    pub fn unused(&self) -> Self {
        Self { own_seconds: 0.0, reaped_seconds: 0.0, ..self.clone() }
    }
}

pub fn seconds(ticks: f64) -> f64 {
    ticks / rustix::param::clock_ticks_per_second() as f64
}
