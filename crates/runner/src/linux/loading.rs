//! While there is no frame yet, tells a game that is loading from one whose frames will never be seen.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use pacegate_frames::text::excerpt;
use pacegate_host::JobUser;
use pacegate_plan::config::CaptureKind;
use pacegate_plan::plan::PlannedScenario;
use pacegate_plan::run::Ending;
use pacegate_processes::Process;
use pacegate_processes::tree::descendants;

use super::inject::LIBRARY_FILE;
use crate::order::Order;
use crate::recording::pilot::{Drawer, is_called, listing};

const SECOND_NS: u64 = 1_000_000_000;
/// A process is given this long without our library, since it may be a launcher on its way to the game.
const UNHOOKED_SECONDS: u64 = 3;
/// A load keeps some core at least a hundredth busy.
const IDLE_SECONDS: u64 = 30;
const IDLE_CORES: f64 = 0.01;
/// For the named `program` to turn up, while another draws.
const OTHER_PROGRAM_SECONDS: u64 = 60;
const GRAPHICS_LIBRARIES: [&str; 4] = ["/libGL.so", "/libGLX.so", "/libEGL.so", "/libvulkan.so"];
const OWN_FILE: &str = r#"have it write its own frame times, with `capture = "file"`"#;

pub(crate) struct Loading {
    user: JobUser,
    program: Option<String>,
    is_injected: bool,
    executable: Option<PathBuf>,
    checked_ns: u64,
    /// When the game's processes were last seen to have done some work, and their CPU time then.
    busy: (u64, f64),
    unhooked_since: BTreeMap<i32, u64>,
    /// The latest process that was found without our library, and why.
    suspect: Option<String>,
}

impl Loading {
    pub(crate) fn new(scenario: &PlannedScenario, user: &JobUser, order: &Order) -> Self {
        Self {
            user: user.clone(),
            program: scenario.program.clone(),
            is_injected: scenario.capture == CaptureKind::Inject,
            executable: user
                .act(|| which::which_in(&order.command[0], order.env.get("PATH"), &order.cwd).ok()),
            checked_ns: 0,
            busy: (0, f64::NEG_INFINITY),
            unhooked_since: BTreeMap::new(),
            suspect: None,
        }
    }

    /// Why to wait no longer, if so. `others` have drawn, and are not the named `program`.
    pub(crate) fn check(
        &mut self,
        root: Option<u32>,
        now_ns: u64,
        has_started: bool,
        others: &[Drawer],
    ) -> Option<String> {
        let root = root?;
        if now_ns < self.checked_ns + SECOND_NS {
            return None;
        }
        self.checked_ns = now_ns;
        let has_lasted = |since_ns: u64, seconds: u64| now_ns >= since_ns + seconds * SECOND_NS;
        let user = self.user.clone();
        let tree = self.tree(root);
        let is_wanted = |process: &&Candidate| {
            self.program.as_ref().is_none_or(|it| is_called(it, [&process.name, &process.started_as]))
        };

        let mut unhooked_since = BTreeMap::new();
        for process in tree.iter().filter(is_wanted).filter(|it| self.is_injected && !it.has_library) {
            let why = format!("`{}` {}", process.name, user.act(|| process.obstacle(root)));
            if process.has_graphics || tree.len() == 1 || self.program.is_some() {
                let since_ns = self.unhooked_since.get(&process.pid).copied().unwrap_or(now_ns);
                if has_lasted(since_ns, UNHOOKED_SECONDS) {
                    return Some(why);
                }
                unhooked_since.insert(process.pid, since_ns);
            }
            self.suspect = Some(why);
        }
        self.unhooked_since = unhooked_since;

        let cpu_seconds: f64 = tree.iter().map(|process| process.cpu_seconds).sum();
        // A game may idle for as long as it likes before the scenario's `start`.
        if !has_started || (cpu_seconds - self.busy.1).abs() > IDLE_CORES * IDLE_SECONDS as f64 {
            self.busy = (now_ns, cpu_seconds);
        }
        let is_absent = !tree.iter().any(|process| is_wanted(&process))
            && others.iter().any(|other| has_lasted(other.first_ns, OTHER_PROGRAM_SECONDS));
        let is_idle = has_lasted(self.busy.0, IDLE_SECONDS);
        (has_started && (is_idle || is_absent)).then(|| {
            self.other_programs(others).unwrap_or_else(|| {
                self.no_frame(&format!(
                    " and has been idle for {IDLE_SECONDS} s (if it only waits that long, give it a `start`)"
                ))
            })
        })
    }

    /// Describes a process that uses graphics without our library, if there is one.
    pub(crate) fn unhooked_graphics(&self, root: Option<u32>) -> Option<String> {
        let root = root?;
        let process =
            self.tree(root).into_iter().find(|it| self.is_injected && it.has_graphics && !it.has_library)?;
        Some(format!("`{}` {}", process.name, self.user.act(|| process.obstacle(root))))
    }

    fn tree(&self, root: u32) -> Vec<Candidate> {
        let living = descendants(root).into_iter().filter(|process| !process.is_zombie);
        self.user.act(|| living.map(Candidate::of).collect())
    }

    /// Once the game has ended. Nothing, if its ending says more.
    pub(crate) fn why_no_frames(&mut self, others: &[Drawer], ending: &Ending) -> Option<String> {
        let of_command = self.executable.as_deref().filter(|_| self.is_injected).and_then(|path| {
            let name = excerpt(&path.file_name()?.to_string_lossy(), 80);
            self.user.act(|| obstacle_in_file(path)).map(|obstacle| format!("`{name}` {obstacle}"))
        });
        self.suspect = self.suspect.take().or(of_command);
        match ending {
            Ending::TimedOut { seconds } => {
                self.other_programs(others).or(Some(self.no_frame(&format!(" in {seconds:.0} s"))))
            }
            Ending::Exited { code: 0 } => {
                self.other_programs(others).or(Some(self.no_frame(" before it ended")))
            }
            _ => None,
        }
    }

    fn other_programs(&self, others: &[Drawer]) -> Option<String> {
        let program = self.program.as_ref().filter(|_| !others.is_empty())?;
        Some(format!("no program called `{program}` drew, only {}; correct `program`", listing(others)))
    }

    fn no_frame(&self, when: &str) -> String {
        let advice = match &self.suspect {
            Some(suspect) => suspect.clone(),
            None if self.is_injected => format!("if it draws in some other way, {OWN_FILE}"),
            None => r#"if it does draw, MangoHud did not see it, so try `capture = "inject"`"#.to_owned(),
        };
        format!("it showed no OpenGL or Vulkan frame{when}; {advice}")
    }
}

/// A process that may yet draw.
struct Candidate {
    pid: i32,
    name: String,
    started_as: String,
    cpu_seconds: f64,
    has_library: bool,
    has_graphics: bool,
    /// The kernel keeps a process with raised privileges to itself.
    is_secret: bool,
}

impl Candidate {
    fn of(process: Process) -> Self {
        let pid = process.pid;
        let maps =
            fs::read(format!("/proc/{pid}/maps")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let has = |name: &str| maps.as_ref().is_ok_and(|maps| maps.contains(name));
        let [name, started_as] = names_of(pid as u32);
        Self {
            pid,
            cpu_seconds: process.total_seconds(),
            name: if name.is_empty() { process.name } else { name },
            started_as,
            has_library: has(LIBRARY_FILE),
            has_graphics: GRAPHICS_LIBRARIES.into_iter().any(has),
            is_secret: maps.is_err(),
        }
    }

    /// `init` is in the job's own sandbox, if it has one.
    fn obstacle(&self, init: u32) -> String {
        let mounts = |process: &str| fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
        let root =
            |process: &str| fs::metadata(format!("/proc/{process}/root")).map(|it| (it.dev(), it.ino())).ok();
        let pid = self.pid.to_string();
        let is_beside = |other: &str| mounts(&pid) == mounts(other) && root(&pid) == root(other);
        match obstacle_in_file(Path::new(&format!("/proc/{pid}/exe"))) {
            Some(obstacle) => obstacle,
            None if self.is_secret => PRIVILEGED.to_owned(),
            None if !is_beside("self") && !is_beside(&init.to_string()) => {
                "runs in a sandbox that our library cannot enter; run it outside, or let the sandbox keep the \
                 environment and share /tmp and /dev/shm"
                    .to_owned()
            }
            None => "was started without our LD_PRELOAD; its launcher must keep the environment, and add to that \
                     variable and not replace it"
                .to_owned(),
        }
    }
}

const PRIVILEGED: &str = "runs with raised privileges, so the system loads no library of ours into it; measure a \
                          copy that is not set-uid or set-gid and has no capabilities";

/// A running process's file name, and the name that it was started by.
pub(crate) fn names_of(pid: u32) -> [String; 2] {
    let executable = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let first = String::from_utf8_lossy(arguments.split(|&byte| byte == 0).next().unwrap_or_default());
    [&executable.to_string_lossy(), &first]
        .map(|path| excerpt(path.rsplit(['/', '\\']).next().unwrap_or(path), 200))
}

fn obstacle_in_file(path: &Path) -> Option<String> {
    const SET_ID: u32 = 0o6000;
    const INTERPRETER: u64 = 3;
    let file = File::open(path).ok()?;
    let number = |at: u64, length: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..length], at).ok().map(|()| u64::from_le_bytes(bytes))
    };
    (number(0, 4)? == u64::from(u32::from_le_bytes(*b"\x7fELF"))).then_some(())?;
    if number(4, 1)? == 1 {
        return Some(r#"is a 32-bit program, and our library is 64-bit; use a 64-bit build, or `capture = "mangohud"` with MangoHud's 32-bit package"#.to_owned());
    }
    let (first, size, count) = (number(32, 8)?, number(54, 2)?, number(56, 2)?);
    if !(0..count).any(|index| number(first.saturating_add(index * size), 4) == Some(INTERPRETER)) {
        return Some(format!(
            "is linked statically, so no library can be loaded into it; link it dynamically, or {OWN_FILE}"
        ));
    }
    (file.metadata().ok()?.mode() & SET_ID != 0).then(|| PRIVILEGED.to_owned())
}
