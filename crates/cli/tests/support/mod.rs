//! What the stories share.

mod browser;
pub(crate) mod forest_walk;
pub(crate) mod games;
mod lab;
mod repo;
mod slack;
pub(crate) mod soi;

use std::path::Path;
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};

pub(crate) use browser::Browser;
pub(crate) use lab::{Lab, WEBHOOK_SECRET};
pub(crate) use repo::{CONFIG, Repo, SMOOTH, STUTTERING};
use serde_json::Value;
#[allow(unused_imports, reason = "not every test program has a use for it")]
pub(crate) use slack::Slack;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_pacegate");

/// The binary, with no display and a machine lock of its own, in `folder`. Other tests run beside it.
pub(crate) fn pacegate(binary: impl AsRef<Path>, folder: &Path) -> Command {
    let mut command = Command::new(binary.as_ref());
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(folder);
    command.env("PACEGATE_ALLOW_DISTURBANCE", "1");
    command.env("HOME", folder).env("PACEGATE_LOCK", folder.join("machine.lock"));
    command
}

pub(crate) struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: status.code().unwrap(), stdout: text(stdout), stderr: text(stderr) }
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("not JSON: {}{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub(crate) fn refused_with(&self, message: &str) {
        assert_eq!(self.code, 2, "{}{}", self.stdout, self.stderr);
        assert_has(&self.stderr, message);
    }
}

/// Killed when dropped.
pub(crate) struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// Waits for a condition. The limit only keeps a broken build from hanging for ever.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(180), "gave up waiting for {what}");
        std::thread::sleep(
            (started.elapsed() / 5).clamp(Duration::from_millis(50), Duration::from_millis(400)),
        );
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// One field of each object in an array.
pub(crate) fn each(array: &Value, field: &str) -> Value {
    array.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

pub(crate) fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// A zombie has ended, even if nothing has collected it.
pub(crate) fn is_alive(pid: &str) -> bool {
    let stat = read(format!("/proc/{pid}/stat"));
    !stat.is_empty() && !stat.contains(") Z")
}

/// The supervisor that a job's process lies below.
pub(crate) fn supervisor_of(pid: &str) -> String {
    let parent = |pid: &String| {
        read(format!("/proc/{pid}/status"))
            .lines()
            .find_map(|it| it.strip_prefix("PPid:\t").map(String::from))
    };
    let mut ancestors = std::iter::successors(Some(pid.to_owned()), parent);
    ancestors.find(|pid| read(format!("/proc/{pid}/comm")) == "pace-supervisor\n").unwrap()
}

pub(crate) fn kill(pid: &str, signal: rustix::process::Signal) {
    let pid = rustix::process::Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, signal).ok();
}
