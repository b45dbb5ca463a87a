//! The CPU time and memory of one process below a command, while a game plays and after it.

use std::process::{Command, Stdio};
use std::time::Duration;

use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use pacegate_testkit::is_alive;
use procfs_core::FromRead;
use procfs_core::process::{Stat, Status};

/// What a process uses after the last look is missed, so it may have used up to this much more.
const LOOK: Duration = Duration::from_millis(2);
const SEARCH: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Used {
    /// Until the game ended.
    pub playing_ms: f64,
    /// With that of the children that it waited for.
    pub total_ms: f64,
    pub peak_mib: f64,
}

/// Runs a command to its end. `tool` and `game` are the names of two of its processes. If it launches the game
/// again, that launch counts too.
pub(crate) fn watch(command: &mut Command, tool: &str, game: &str) -> Used {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let (root, mut used) = (child.id() as i32, Used::default());
    while child.try_wait().unwrap().is_none() {
        if let Some((tool, game)) = find_below(root, tool).zip(find_below(root, game)) {
            follow(tool, game, &mut used);
        }
        std::thread::sleep(SEARCH);
    }
    assert!(used.playing_ms > 0.0, "{command:?} ended before {tool} and {game} both ran");
    used
}

fn follow(tool: i32, game: i32, used: &mut Used) {
    let Used { playing_ms, total_ms, .. } = *used;
    while let Some(ms) = cpu_ms(tool) {
        used.total_ms = total_ms + ms;
        if is_alive(&game.to_string()) {
            used.playing_ms = playing_ms + ms;
        }
        // A process that has ended has no memory, even before it is collected.
        let Ok(Status { vmhwm: Some(peak_kib), .. }) = Status::from_file(format!("/proc/{tool}/status"))
        else {
            return;
        };
        used.peak_mib = used.peak_mib.max(peak_kib as f64 / 1024.0);
        std::thread::sleep(LOOK);
    }
}

/// The CPU time of a whole command that must succeed.
pub(crate) fn whole_ms(command: &mut Command) -> f64 {
    let reaped = || reaped_ms(&stat(std::process::id() as i32).unwrap());
    let before = reaped();
    assert!(command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success(), "{command:?}");
    reaped() - before
}

fn cpu_ms(pid: i32) -> Option<f64> {
    let own = Duration::from(clock_getcpuclockid(Pid::from_raw(pid)).ok()?.now().ok()?);
    Some(own.as_secs_f64() * 1000.0 + reaped_ms(&stat(pid)?))
}

fn reaped_ms(stat: &Stat) -> f64 {
    (stat.cutime + stat.cstime) as f64 * 1000.0 / rustix::param::clock_ticks_per_second() as f64
}

fn find_below(root: i32, name: &str) -> Option<i32> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let all = entries.filter_map(|entry| stat(entry.file_name().to_str()?.parse().ok()?));
    let is_below = |pid: &i32| std::iter::successors(stat(*pid), |it| stat(it.ppid)).any(|it| it.pid == root);
    all.filter(|it| it.comm == name && it.state != 'Z').map(|it| it.pid).find(is_below)
}

fn stat(pid: i32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}
