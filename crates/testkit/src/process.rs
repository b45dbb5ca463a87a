//! Starts the binary and other programs, and looks at running ones.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::sync::LazyLock;

use itertools::Itertools;
use serde_json::Value;

use crate::checks::{read, scrubbed};

pub(crate) const LOCK_FILE: &str = "machine.lock";

/// The path of `pacegate`. Cargo tells it only to that package, whose tests and benchmarks lie in `deps/` beside it.
pub fn binary() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        std::env::current_exe().unwrap().parent().unwrap().with_file_name("pacegate").display().to_string()
    });
    &PATH
}

pub(crate) fn target_folder() -> PathBuf {
    Path::new(binary()).ancestors().nth(2).unwrap().to_owned()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The binary, with no display and a machine lock of its own, in `folder`. Other tests run beside it.
pub fn pacegate(binary: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new(binary.as_ref());
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(folder);
    command.env("PACEGATE_ALLOW_DISTURBANCE", "1");
    command.env("HOME", folder).env("PACEGATE_LOCK", folder.join(LOCK_FILE));
    command
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: status.code().unwrap(), stdout: text(stdout), stderr: text(stderr) }
    }

    /// Runs a command that must succeed, and returns its output.
    #[track_caller]
    pub fn succeeded(command: &mut Command) -> String {
        let ran = Self::of(command);
        assert_eq!(ran.code, 0, "{command:?}: {}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("not JSON: {}{}", self.stdout, self.stderr))
    }

    /// A refused command's whole error, for a snapshot. The progress before it depends on timing.
    #[track_caller]
    pub fn refusal(&self) -> String {
        assert_eq!(self.code, 2, "{}{}", self.stdout, self.stderr);
        scrubbed(&self.stderr.lines().skip_while(|line| !line.starts_with("error: ")).join("\n"))
    }
}

/// Killed when dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// A zombie has ended, even if nothing has collected it.
pub fn is_alive(pid: &str) -> bool {
    let stat = read(format!("/proc/{pid}/stat"));
    !stat.is_empty() && !stat.contains(") Z")
}

/// The supervisor that a job's process lies below.
pub fn supervisor_of(pid: &str) -> String {
    let parent = |pid: &String| {
        read(format!("/proc/{pid}/status"))
            .lines()
            .find_map(|it| it.strip_prefix("PPid:\t").map(String::from))
    };
    let mut ancestors = std::iter::successors(Some(pid.to_owned()), parent);
    ancestors.find(|pid| read(format!("/proc/{pid}/comm")) == "pace-supervisor\n").unwrap()
}

pub fn kill(pid: &str, signal: rustix::process::Signal) {
    let pid = rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, signal).ok();
}
