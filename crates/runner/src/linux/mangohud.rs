//! Records a game through MangoHud, whose log we start and stop over its control socket.
//!
//! MangoHud's own `autostart_log` does nothing in a hidden HUD from 0.7.1 on, and before that its
//! `log_duration` ran while the game loaded.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use pacegate_frames::text::excerpt;
use pacegate_hardware::profile::is_software_renderer;
use pacegate_host::{JobUser, monotonic_ns};
use pacegate_plan::plan::PlannedScenario;
use pacegate_plan::run::{Ending, MAX_ARTIFACT_BYTES, RunRecord};
use pacegate_processes::tree;
use tempfile::TempDir;

use super::loading::names_of;
use super::sandbox::Access;
use crate::order::Order;
use crate::recording::pilot::{Drawer, is_called};
use crate::recording::tool::{Recorded, Tool};

/// MangoHud greets a new connection at the game's next frame, so connecting shows that it still draws.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// For the frame in which 0.6.8 writes its whole log.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 4096;

pub(crate) struct Mangohud {
    /// A short, plain path: MangoHud's settings cannot hold a comma, a colon or a long value.
    folder: PathBuf,
    /// Each process adds its pid to this for the name of its socket.
    socket_prefix: String,
    user: JobUser,
    program: Option<String>,
    processes: Vec<Hud>,
    stopping_since: Option<Instant>,
}

struct Hud {
    drawer: Drawer,
    host_pid: u32,
    /// When each greeting came, and its text. It is disconnected once the socket has closed.
    greetings: Option<Receiver<(u64, String)>>,
    /// Dropping it stops the log.
    logging: Option<Sender<()>>,
    greeting: String,
}

impl Mangohud {
    /// The log's first row comes after the next sensor refresh, which can take over a second.
    pub(crate) const LOG_START_SLACK_SECONDS: f64 = 2.0;

    pub(crate) fn set_up(scenario: &PlannedScenario, user: &JobUser, order: &mut Order) -> Result<Self> {
        let folder = user.act(|| TempDir::with_prefix("pacegate-mangohud-"))?.keep();
        let socket_prefix = format!("{}-", folder.file_name().unwrap_or_default().display());
        order.opened.push((folder.clone(), Access::Write));
        // MangoHud would turn a missing program into an exit code that names nothing.
        if user.act(|| which::which_in(&order.command[0], order.env.get("PATH"), &order.cwd)).is_ok() {
            order.command.splice(0..0, ["mangohud".to_owned(), "--dlsym".to_owned()]);
        }
        // A scenario's own settings come first, so that they cannot undo ours.
        let own = order.env.remove("MANGOHUD_CONFIG").filter(|settings| !settings.is_empty());
        let limit = scenario.fps_limit.map(|fps| format!("fps_limit={fps}"));
        let ours =
            format!("no_display,output_folder={},log_interval=0,control={socket_prefix}%p", folder.display());
        let settings: Vec<String> = own.into_iter().chain(limit).chain([ours]).collect();
        order.env.insert("MANGOHUD_CONFIG".to_owned(), settings.join(","));
        let (user, program) = (user.clone(), scenario.program.clone());
        Ok(Self { folder, socket_prefix, user, program, processes: Vec::new(), stopping_since: None })
    }

    /// The processes that have a control socket now.
    fn listeners(&self) -> io::Result<BTreeSet<u32>> {
        let sockets = fs::read("/proc/net/unix")?;
        let pid = |line: &str| line.rsplit_once(&format!("@{}", self.socket_prefix))?.1.parse().ok();
        Ok(String::from_utf8_lossy(&sockets).lines().filter_map(pid).collect())
    }

    fn follow(&mut self, root: u32, pid: u32) {
        let Some(host_pid) = tree::host_pid(root, pid) else { return };
        let [name, started_as] = self.user.act(|| names_of(host_pid));
        let is_wanted = self.program.as_ref().is_none_or(|program| is_called(program, [&name, &started_as]));
        let ((logging, stop), (greet, greetings)) = (mpsc::channel(), mpsc::channel());
        let socket = format!("{}{pid}", self.socket_prefix);
        thread::spawn(move || control(&socket, is_wanted, &stop, &greet));
        let (greetings, logging) = (Some(greetings), Some(logging));
        // A game may make a Vulkan instance, and with it a socket, several times over.
        match self.processes.iter_mut().find(|known| (known.drawer.pid, &known.drawer.name) == (pid, &name)) {
            Some(known) => (known.greetings, known.logging) = (greetings, logging),
            None => {
                let drawer = Drawer { id: self.processes.len(), pid, name, started_as, ..Drawer::default() };
                self.processes.push(Hud { drawer, host_pid, greetings, logging, greeting: String::new() });
            }
        }
    }

    fn greeting_value(greeting: &str, key: &str) -> Option<String> {
        let value = greeting.split_once(&format!(":{key}="))?.1.split(';').next()?;
        Some(excerpt(value.trim(), 120))
    }

    /// The largest, since a game that makes its device anew starts another log.
    fn log(folder: &Path) -> Option<PathBuf> {
        let files = fs::read_dir(folder).ok()?.flatten();
        let logs = files.filter(|file| !file.file_name().to_string_lossy().ends_with("_summary.csv"));
        logs.max_by_key(|file| file.metadata().map_or(0, |metadata| metadata.len())).map(|file| file.path())
    }
}

impl Tool for Mangohud {
    fn poll(&mut self, root: u32, start_ns: Option<u64>) -> Result<Vec<Drawer>> {
        for process in &mut self.processes {
            process.hear(start_ns);
        }
        for pid in self.listeners()? {
            let is_followed = self.processes.iter().any(|it| it.drawer.pid == pid && it.greetings.is_some());
            if !is_followed && self.stopping_since.is_none() {
                self.follow(root, pid);
            }
        }
        Ok(self.processes.iter().map(|it| it.drawer.clone()).filter(|drawer| drawer.first_ns > 0).collect())
    }

    fn wind_up(&mut self) -> bool {
        self.processes.iter_mut().for_each(|process| process.logging = None);
        let is_logging = |process: &Hud| {
            let is_wanted = self.program.as_ref().is_none_or(|program| process.drawer.is_called(program));
            is_wanted && process.greetings.is_some() && process.drawer.first_ns > 0
        };
        !self.processes.iter().any(is_logging)
            || self.stopping_since.get_or_insert_with(Instant::now).elapsed() > STOP_PATIENCE
    }

    fn write(&mut self, id: usize, recorded: &Recorded, record: &mut RunRecord) -> Result<()> {
        let Hud { drawer, greeting, .. } = &self.processes[id];
        record.observed.log_started_ns = Some(drawer.first_ns);
        // MangoHud names a card in its own way, so only software can be told from it.
        let device = Self::greeting_value(greeting, "DeviceName");
        record.observed.renderers.extend(device.filter(|name| is_software_renderer(name)));
        if let Some(Ok(log)) = self.user.act(|| Self::log(&self.folder)).map(|log| self.user.open(&log)) {
            io::copy(&mut log.take(MAX_ARTIFACT_BYTES + 1), &mut File::create(recorded.capture)?)?;
        }
        Ok(())
    }

    fn name(&self) -> Result<String, String> {
        let mut versions =
            self.processes.iter().map(|it| Self::greeting_value(&it.greeting, "MangoHudVersion"));
        versions.find_map(|version| version).ok_or("MangoHud saw no frame".to_owned())
    }
}

impl Hud {
    fn hear(&mut self, start_ns: Option<u64>) {
        let drawer = &mut self.drawer;
        while let Some(heard) = self.greetings.as_ref().map(Receiver::try_recv) {
            let Ok((at_ns, greeting)) = heard else {
                self.greetings.take_if(|_| heard == Err(mpsc::TryRecvError::Disconnected));
                break;
            };
            if drawer.first_ns == 0 {
                (drawer.first_ns, self.greeting) = (at_ns, greeting);
            }
            drawer.loaded_ns = drawer.loaded_ns.or(start_ns.filter(|&start| start <= at_ns).map(|_| at_ns));
            drawer.last_ns = at_ns;
        }
        if drawer.ended.is_none() && !tree::exists(self.host_pid) {
            // MangoHud cannot say how a game ended. Its launcher or our supervisor may.
            drawer.ended = Some((monotonic_ns(), Ending::Exited { code: 0 }));
        }
    }
}

/// Keeps one process logging until `stop` is dropped. An error only means that its socket has closed.
fn control(socket: &str, logs: bool, stop: &Receiver<()>, greet: &Sender<(u64, String)>) -> io::Result<()> {
    // The connection is kept until the whole answer is in: writing to a closed one could kill the game.
    let send = |command: &str, is_whole: fn(&str) -> bool| {
        let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket)?)?;
        stream.write_all(command.as_bytes())?;
        let (mut answer, mut stream, mut part) = (String::new(), stream.take(MAX_ANSWER_BYTES), [0; 512]);
        while !is_whole(&answer) {
            match stream.read(&mut part)? {
                0 => return Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
                length => answer += &String::from_utf8_lossy(&part[..length]),
            }
        }
        Ok(answer)
    };
    let mut command = if logs { ":logging=1;" } else { "" };
    loop {
        let greeting = send(command, |answer| answer.contains(":MangoHudVersion=") && answer.ends_with(';'))?;
        greet.send((monotonic_ns(), greeting)).ok();
        command = "";
        if stop.recv_timeout(HEARTBEAT) != Err(RecvTimeoutError::Timeout) {
            break;
        }
    }
    if logs { send(":logging=0;", |answer| answer.contains(":LoggingFinished")).map(drop) } else { Ok(()) }
}

impl Drop for Mangohud {
    fn drop(&mut self) {
        self.user.remove(&self.folder).ok();
    }
}
